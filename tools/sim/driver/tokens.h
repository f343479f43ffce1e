/* A Python file as a row of words and signs, in statements. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct token {
    char text[48]; /* cut to fit. "" ends a statement, and so does the colon of an `if` or `for` */
    uint32_t line;
    int indent; /* of its statement */
    int depth;  /* in brackets, which themselves count as outside */
};

/* Starts and ends with the end of a statement, of which the last has an indent of -1. NULL where
 * the file can't be read. Free it. */
struct token *tokens_read(const char *path);

/* Whether the token is one of these words, each of which has a space on both sides. */
bool token_is(const struct token *token, const char *words);
bool token_is_name(const struct token *token);

static inline const struct token *statement_start(const struct token *token)
{
    while (*token[-1].text)
        token--;
    return token;
}

static inline const struct token *statement_end(const struct token *token)
{
    while (*token->text)
        token++;
    return token;
}

/* The innermost bracket that is open at this token, or NULL. */
const struct token *token_bracket(const struct token *token);
