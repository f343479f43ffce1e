/* The buckets over time, thinned to a bounded number of rows without hiding a peak. */
#pragma once

#include "report/analysis/report.h"
#include "report/analysis/usage/live.h"

#define TIMELINE_MOST_ROWS 2048

/* A row stands for `events_per_row` events. It is the first moment among them at which most was
 * allocated, but `reserved` is the most that was reserved at any of them. */
struct timeline {
    ARRAY(struct level_mark) rows;
    uint64_t events_per_row;
    uint64_t events_in_last_row;
};

/* Makes one row of two, the earlier being `row`. */
void timeline_merge_rows(struct level_mark *row, const struct level_mark *later);

struct timelines {
    struct timeline run; /* or the window */
    /* The step with the peak; the second, where the peak comes before it. No rows without steps. */
    struct timeline step;
    uint32_t step_number;
};

extern const struct analysis timeline_analysis;
