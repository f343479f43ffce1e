/* The few figures that the first screen draws from the other analyses. */
#pragma once

#include "report/analysis/usage/breakdown.h"

struct summary {
    enum bucket largest;     /* at the peak */
    unsigned percent;        /* its share */
    const struct site *site; /* the line that holds most of it, or NULL */
    uint64_t cached;         /* reserved minus allocated, at the peak */
};

extern const struct analysis summary_analysis;
