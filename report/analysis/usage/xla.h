/* What only TensorFlow and JAX have: a pool that is taken ahead of need, and compiled functions. */
#pragma once

#include "report/analysis/core/analysis.h"

struct compiled_row {
    const struct compiled_function *function;
    struct location location;
};

struct xla_usage {
    uint64_t pool, unused; /* at its largest; what the peak of its tensors left of that */
    bool dwarfs_tensors;   /* so that a chart of both would show nothing of them */
    /* What the run needed apart from XLA's trials of kernels, if those made the peak; else 0. */
    uint64_t peak_without_tuning;
    ARRAY(struct compiled_row) functions; /* the largest block of temporaries first */
};

extern const struct analysis xla_analysis;
