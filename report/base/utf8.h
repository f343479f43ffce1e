/* Users' text is any bytes. These find the characters in it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The length of the well-formed character that starts `text`, or 0 if there is none. */
size_t utf8_decode(const char *text, uint32_t *character);

/* A copy, to be freed, in which each byte that is not UTF-8 has become U+FFFD. */
char *utf8_repair(const char *text);
/* The same, and each control character (C0, DEL and C1) has become a space. */
char *utf8_printable(const char *text);
