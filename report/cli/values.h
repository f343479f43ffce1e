/* The values of the flags that choose a part of a run. Messages leave out the flag's name. */
#pragma once

#include <stdint.h>

#include "report/base/error.h"
#include "report/base/gpus.h"
#include "report/cli/command.h"

/* A whole number from 0, such as a device's index. */
bool parse_index(const char *text, int *index, struct error *error);

/* `3`, `3-5`, `3-` (to the end) or `-5` (from the start). */
bool parse_steps(const char *text, uint32_t *first, uint32_t *last, struct error *error);

/* Seconds, or a number with a unit (`250ms`, `1.5 min`), or several (`1h30m`). */
bool parse_duration(const char *text, uint64_t *nanoseconds, struct error *error);

/* A GPU's name, or the size of its memory, into a struct target. */
FLAG_READER(read_target);
