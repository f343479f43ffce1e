/* Which names announce a secret, and which values are secrets by their look. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ASCII_DIGITS "0123456789"
#define ASCII_SMALL "abcdefghijklmnopqrstuvwxyz"
#define ASCII_CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ASCII_ALPHANUMERIC ASCII_DIGITS ASCII_SMALL ASCII_CAPITALS
#define NAME_LETTERS ASCII_ALPHANUMERIC "_.-"

struct piece {
    const char *start;
    size_t length;
};

/* `name` is such as `--hf-token`, `db.password`, `apiKey` or `WANDB_API_KEY`. */
bool is_secret(struct piece name, struct piece value);
/* As a generated key does, and no word or path. */
bool looks_random(struct piece value);
/* Of the token with a well-known prefix that `text` starts with, or 0. */
size_t known_token_length(const char *text);
