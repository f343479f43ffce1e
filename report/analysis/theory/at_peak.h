/* Theory at a moment, and why the measured peak differs from it. */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/analysis/usage/due.h"
#include "report/analysis/usage/live.h"

enum theory_source {
    THEORY_NONE,
    THEORY_TENSORS, /* the logical sizes of the step's own tensors */
    THEORY_FORMULA, /* a formula gives each bucket's size, and the trace how much of it is due */
};

/* The name in JSON, or NULL for none. */
const char *theory_source_name(enum theory_source source);

struct theory_line {
    enum theory_source source;
    /* The formula's full size of a bucket over the most that the step had due; else 1. */
    double scale[BUCKET_COUNT];

    uint64_t due[BUCKET_COUNT], logical[BUCKET_COUNT]; /* at the peak, as in struct due */
    uint64_t most_due[BUCKET_COUNT];                   /* in the step that the job was read from */

    uint64_t at_peak[BUCKET_COUNT], total_at_peak;
    char *difference; /* the reason for one that is not slight, or NULL */
};

/* Both set `source`, `scale` and the figures at the peak. */
void line_from_tensors(struct theory_line *line);
void line_from_formula(struct theory_line *line, const struct estimate *estimate);

/* The theory's total at a moment when this much was due. */
uint64_t line_total(const struct theory_line *line, const uint64_t due[BUCKET_COUNT]);

/* Whether two totals differ by no more than theory is held to. */
bool totals_agree(uint64_t total, uint64_t other);

/* Sets `difference`, which the caller frees. */
void line_explain(struct theory_line *line, const struct level_mark *peak);
