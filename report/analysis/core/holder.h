/* What refers to some memory, ready to show. */
#pragma once

#include "report/analysis/core/location.h"

struct holder {
    /* "meter.history", or in brackets what has no variable: "(held in C++)". NULL for none. */
    const char *path;
    const struct listed_holder *listed;
    struct code_line scope; /* the function whose local it is; it has no line */
    uint64_t bytes, tensors;
    uint64_t will_reach; /* once it has as many entries as its bound allows; 0 without one */
};

static inline bool is_outside_python(const struct listed_holder *holder)
{
    return !holder || holder->root == ROOT_NONE || holder->root == ROOT_NATIVE;
}
