#include "report/base/utf8.h"

#include <stdbool.h>
#include <string.h>

#include "report/base/memory.h"

#define REPLACEMENT "\xef\xbf\xbd"

size_t utf8_decode(const char *text, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return length;
}

char *utf8_repair(const char *text)
{
    char *copy = xcalloc(strlen(text) + 1, strlen(REPLACEMENT));
    for (char *to = copy; *text;) {
        uint32_t character = 0;
        size_t length = utf8_decode(text, &character);
        to = length ? mempcpy(to, text, length) : stpcpy(to, REPLACEMENT);
        text += length ?: 1;
    }
    return copy;
}

char *utf8_printable(const char *text)
{
    char *copy = utf8_repair(text);
    char *to = copy;
    for (const unsigned char *at = (const unsigned char *)copy; *at; at++) {
        bool is_c1 = at[0] == 0xc2 && at[1] < 0xa0;
        at += is_c1;
        *to++ = (char)(is_c1 || *at < ' ' || *at == 0x7f ? ' ' : *at);
    }
    *to = '\0';
    return copy;
}
