/* Why the blocks of one call site got their buckets: the answer to `--why`. */
#pragma once

#include "report/analysis/core/analysis.h"

/* The blocks that one line allocated through one operator, with one verdict. */
struct reason {
    struct code_line at;
    const char *operator_name;
    enum verdict verdict;
    const char *text;
    bool is_observed;       /* else a rule gave the verdict */
    enum phase phase;       /* of the largest */
    uint32_t largest_shape; /* in the catalog */
    uint64_t largest_bytes;
    uint64_t allocations, bytes;
};

struct explanation {
    ARRAY(struct reason) reasons; /* the most bytes first; none where no stack has the line */
};

extern const struct analysis explanation_analysis;
