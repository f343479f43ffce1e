#include "tools/sim/driver/tokens.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPOUND " if elif else while for with try except finally def class async "

bool token_is(const struct token *token, const char *words)
{
    size_t length = strlen(token->text);
    for (const char *at = words; length && (at = strstr(at + 1, token->text));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool is_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c & 0x80;
}

bool token_is_name(const struct token *token)
{
    return is_letter(*token->text) && !isdigit((unsigned char)*token->text) &&
           !token_is(token, COMPOUND "and or not in is return yield assert lambda ");
}

const struct token *token_bracket(const struct token *token)
{
    int depth = token->depth;
    while (depth > 0 && token->depth >= depth)
        token--;
    return depth > 0 ? token : NULL;
}

static size_t string_length(const char *text)
{
    size_t quotes = text[1] == *text && text[2] == *text ? 3 : 1, length = quotes;
    while (text[length] && strncmp(text + length, text, quotes) != 0)
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return text[length] ? length + quotes : length;
}

static size_t token_length(const char *text)
{
    size_t length = 0;
    if (strchr("'\"", *text))
        return string_length(text);
    if (*text == '#')
        return strcspn(text, "\n");
    if (*text == '\\')
        return text[1] ? strspn(text + 1, "\r") + 1 + (text[1] == '\n') : 1;
    while (is_letter(text[length]))
        length++;
    if (length || !strchr("+-*/%<>=!|&^:", *text))
        return length ?: 1;
    length = text[1] == *text && *text != ':' ? 2 : 1;
    return length + (text[length] == '=');
}

/* `tokens` has room for one a letter, and three more. */
static void split(const char *text, struct token *tokens)
{
    struct token next = {.line = 1}, *end = tokens + 1;
    for (const char *at = text; *at;) {
        size_t length = token_length(at);
        if (at == text || (at[-1] == '\n' && !*end[-1].text))
            next.indent = (int)strspn(at, " \t");
        bool opens_block = *at == ':' && length == 1 && !next.depth && *end[-1].text &&
                           token_is(statement_start(end - 1), COMPOUND);
        if (opens_block || (!next.depth && strchr(";\n", *at))) {
            if (*end[-1].text)
                *end++ = next;
            next.indent += opens_block;
        } else if (!isspace((unsigned char)*at) && !strchr("#\\", *at)) {
            next.depth -= next.depth && strchr(")]}", *at);
            *end = next;
            memcpy(end++->text, at, length < sizeof(next.text) ? length : sizeof(next.text) - 1);
            next.depth += !!strchr("([{", *at);
        }
        for (; length; length--)
            next.line += *at++ == '\n';
    }
    end += *end[-1].text != '\0';
    end->indent = -1;
}

struct token *tokens_read(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&text, &capacity, '\0', file);
    struct token *tokens = size > 0 ? calloc((size_t)size + 3, sizeof(*tokens)) : NULL;
    if (tokens)
        split(text, tokens);
    free(text);
    fclose(file);
    return tokens;
}
