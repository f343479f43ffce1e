#include "preload/base/shell.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

void append_shell_word(char *text, size_t size, const char *word)
{
    const char *quote = *word && !word[strspn(word, PLAIN_LETTERS)] ? "" : "'";
    size_t length = strlen(text);
    length += (size_t)snprintf(text + length, size - length, "%s", quote);
    for (; *word && length < size; word++)
        length += (size_t)(*word == '\'' ? snprintf(text + length, size - length, "'\\''")
                                         : snprintf(text + length, size - length, "%c", *word));
    if (length < size)
        snprintf(text + length, size - length, "%s", quote);
}

const char *take_shell_word(const char *text, char *word)
{
    for (bool is_quoted = false; *text && (is_quoted || *text != ' '); text++) {
        if (*text == '\'')
            is_quoted = !is_quoted;
        else
            *word++ = *text == '\\' && !is_quoted && text[1] ? *++text : *text;
    }
    *word = '\0';
    return text + strspn(text, " ");
}
