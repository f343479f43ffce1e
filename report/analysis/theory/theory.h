/* What the memory should have been, for the report to set beside what it was. */
#pragma once

#include "report/analysis/step/need.h"
#include "report/analysis/theory/at_peak.h"
#include "report/analysis/theory/comparison.h"

struct theory_report {
    /* Each bucket's full size; or, where the request gave a model and batch, the formula's peak. */
    bool known[BUCKET_COUNT]; /* the rest is withheld */
    uint64_t buckets[BUCKET_COUNT];
    uint64_t parameters; /* 0 where withheld */

    struct theory_line line;
    char *caption; /* what the figures rest on, or why there are none */

    bool has_estimate; /* the request described the job, or the process's own config did */
    struct estimate estimate;
    struct layer_comparison layer;

    /* The step that the job was read from: for one that died, the whole step as it would have run.
     * Advice works on it too. */
    struct sample sample;
    struct traits traits;
    struct layers layers;
};

/* Also sets the device's `need`. */
extern const struct analysis theory_analysis;
