/* What the memory should have been, for the report to set beside what it was. */
#pragma once

#include "report/analysis/step/traits.h"
#include "report/analysis/theory/comparison.h"

struct theory_report {
    bool known[BUCKET_COUNT]; /* the rest is withheld */
    uint64_t buckets[BUCKET_COUNT];
    uint64_t parameters; /* 0 where withheld */

    char *caption; /* what the figures rest on, or why there are none */

    bool has_estimate; /* the request described the job */
    struct estimate estimate;
    struct layer_comparison layer;

    /* The step that the job was read from. Advice works on it too. */
    struct sample sample;
    struct traits traits;
    struct layers layers;
};

extern const struct analysis theory_analysis;
