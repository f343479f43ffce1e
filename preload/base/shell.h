/* Words as a shell needs them typed. */
#pragma once

#include <stddef.h>

/* Appends a word, quoted if need be, as far as it fits. */
void append_shell_word(char *text, size_t size, const char *word);

/* Undoes that for the first word of `text`. `word` has room for all of it. Returns the rest. */
const char *take_shell_word(const char *text, char *word);
