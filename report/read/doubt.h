/* The places where a value that the simulated GPU did not know may have changed an allocation. */
#pragma once

#include <stdbool.h>

#include "preload/format.h"
#include "report/base/memory.h"

struct doubt {
    char *file; /* "" where no Python code was running */
    uint32_t line;
    enum trace_direction direction;
    char *what; /* a sentence, without its capital and full stop */
};

/* Owns its texts, and holds each doubt once. Those that may hide a need for memory come first. */
typedef ARRAY(struct doubt) doubt_list;

void doubts_add(doubt_list *doubts, const char *file, uint32_t line, enum trace_direction direction,
                const char *what);
void doubts_merge(doubt_list *doubts, const doubt_list *others);
/* Whether no earlier one says the same, of whatever line. */
bool doubt_is_first_of_kind(const doubt_list *doubts, const struct doubt *doubt);
bool doubts_may_hide_need(const doubt_list *doubts);
void doubts_free(doubt_list *doubts);
