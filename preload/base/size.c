#include "preload/base/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/base/locale.h"

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

/* Bytes in the unit that `text` spells, or 0. */
static long double unit_bytes(const char *text)
{
    static const char prefixes[] = "kmgtp";
    size_t length = strcspn(text, BLANKS);
    if (text[length + strspn(text + length, BLANKS)])
        return 0;
    if (length == 0 || (length == 1 && tolower((unsigned char)text[0]) == 'b'))
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)text[0]));
    if (!prefix)
        return 0;
    bool decimal = length == 2 && tolower((unsigned char)text[1]) == 'b';
    if (!decimal && (length > 3 || strncasecmp(text + 1, "ib", length - 1) != 0))
        return 0;
    long double unit = 1;
    for (const char *power = prefixes; power <= prefix; power++)
        unit *= decimal ? 1000 : 1024;
    return unit;
}

bool size_read(const char *text, uint64_t *bytes, char *complaint, size_t complaint_size)
{
    PLAIN_LOCALE();
    const char *number = text + strspn(text, BLANKS);
    char *end = NULL;
    long double value = strtold(number, &end);
    size_t length = (size_t)(end - number);
    long double unit = unit_bytes(end + strspn(end, BLANKS));
    if (length == 0 || *number == '-' || strspn(number, DIGITS ".eE+") < length || unit == 0) {
        snprintf(complaint, complaint_size,
                 "'%s' is not a size; write it as 10GiB, 512M, 1.5GB or plain bytes", text);
        return false;
    }
    value = value * unit + 0.5L;
    if (value >= 0x1p63L) {
        snprintf(complaint, complaint_size, "the size '%s' is too large", text);
        return false;
    }
    *bytes = (uint64_t)value;
    return true;
}

struct size_text size_format(uint64_t bytes)
{
    PLAIN_LOCALE();
    struct size_text size;
    if (bytes >= GIB)
        snprintf(size.text, sizeof size.text, "%.2f GiB", (double)bytes / GIB);
    else if (bytes >= MIB / 10)
        snprintf(size.text, sizeof size.text, "%.1f MiB", (double)bytes / MIB);
    else if (bytes >= KIB)
        snprintf(size.text, sizeof size.text, "%.1f KiB", (double)bytes / KIB);
    else
        snprintf(size.text, sizeof size.text, "%" PRIu64 " B", bytes);
    return size;
}
