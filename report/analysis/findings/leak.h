/* A leak: the growths that have one cause. */
#pragma once

#include "report/analysis/findings/growth.h"

struct leak {
    struct growth largest;
    struct growth sum; /* the largest, with the others' bytes and rates added */
    bool holds_graph;  /* all that forward passes saved for backward, and not just a result */
};

/* Whether an endless leak would cost much of the GPU in a long job. */
bool leak_is_fast(const struct leak *leak, const struct context *context);

/* Adds the finding. */
void leak_report(const struct leak *leak, const struct context *context);

/* How many more steps the GPU has room for, or 0 where that is unknown. */
uint64_t leak_steps_left(const struct leak *leak, const struct context *context);
