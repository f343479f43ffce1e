/* Pinned host memory when there was most of it: what was asked for, beside what rounding took. */
#pragma once

#include "report/analysis/core/analysis.h"

/* A cached block counts with the request that it was first made for. */
struct pinned_line {
    uint64_t requested, bytes, blocks;
    uint64_t smallest_rounded; /* request; 0 where none grew by much */
    uint32_t stack;
    struct location location;
};

struct pinned_memory {
    uint64_t requested, bytes;
    ARRAY(struct pinned_line) lines; /* the first few, the most bytes first */
};

extern const struct analysis pinned_analysis;
