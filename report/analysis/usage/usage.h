/* Who holds the memory at the moments that matter, within the model's window. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/usage/live.h"

struct usage {
    struct moment peak;    /* of allocated memory */
    struct moment failure; /* the last EVENT_OUT_OF_MEMORY */
    /* The end of the forward pass that keeps most for backward, to within a 64th. */
    struct moment forward;
    struct level_mark peak_reserved;
    /* The highest of the first step, which makes state and workspaces, and of all later ones.
     * `allocated` is 0 where there is no such step. */
    struct level_mark warm_up, steady;
    bool peak_is_warm_up;                /* of training: no later step comes up to it */
    uint64_t bucket_peaks[BUCKET_COUNT]; /* each at its own highest */
};

extern const struct analysis usage_analysis;
