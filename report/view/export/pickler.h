/* Writes Python's pickle format, protocol 4, with data opcodes only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "report/base/intern.h"

struct pickler {
    FILE *out;
    struct intern_table memo;
};

struct pickler pickler_begin(FILE *out);
/* After the one outermost value. */
void pickler_end(struct pickler *pickler);

void pickle_number(struct pickler *pickler, uint64_t number);
void pickle_bool(struct pickler *pickler, bool truth);
/* Any bytes. Each distinct text is written once, and referred to afterwards. */
void pickle_text(struct pickler *pickler, const char *text);

/* A dictionary's keys and values, or a list's items, go between its opening and its closing. */
void pickle_open_dictionary(struct pickler *pickler);
void pickle_close_dictionary(struct pickler *pickler);
void pickle_open_list(struct pickler *pickler);
void pickle_close_list(struct pickler *pickler);

/* For a value that comes up again and again. The caller names it by a kind and a number.
 * pickle_recall() refers to it and returns true, if it was written before. If not, the caller
 * writes it and calls pickle_remember(). */
bool pickle_recall(struct pickler *pickler, uint8_t kind, uint32_t number);
void pickle_remember(struct pickler *pickler, uint8_t kind, uint32_t number);
