/* The buckets over time, thinned to a bounded number of rows without hiding a peak. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/usage/live.h"

/* One call site's blocks of one bucket. */
struct row_source {
    uint32_t stack; /* one of the site's */
    enum bucket bucket;
};

struct held {
    uint32_t source;
    uint64_t bytes;
};

/* Stands for the events from `first_event` to the next row's. Its mark is the first moment among
 * them at which most was allocated, but `reserved` and `asleep` are the most at any. */
struct timeline_row {
    struct level_mark mark;
    uint64_t first_event;
    uint64_t due[BUCKET_COUNT];    /* at its mark, for the theory's line: see due.h */
    size_t first_held, held_count; /* the most bytes first */
};

/* A failure, or a gap in the recording. */
struct incident {
    struct event event;
    uint64_t index;
};

struct timeline {
    ARRAY(struct timeline_row) rows;
    ARRAY(struct incident) incidents; /* past a limit, only the last is kept as well */
    ARRAY(struct held) held;
    ARRAY(struct row_source) sources;
};

/* A timeline to zoom into, from a walk of its own. Half of the rows go to three stretches of about
 * two steps: the start, the peak and the end. */
struct timeline timeline_with_close_ups(const struct device_report *device, size_t most_rows);
/* Fills in `held` and `sources`, from another walk. */
void timeline_add_sources(struct timeline *timeline, const struct device_report *device,
                          size_t sources_per_row);
/* Makes one row of each two. */
void timeline_halve(struct timeline *timeline);
void timeline_deinit(struct timeline *timeline);

/* Makes one row of two, the earlier being `row`. */
void timeline_merge_rows(struct timeline_row *row, const struct timeline_row *later);

/* Of rows that stand for equally many events. */
struct timelines {
    struct timeline run; /* or the window */
    /* The step with the peak; the second, where the peak comes before it. No rows without steps. */
    struct timeline step;
    uint32_t step_number;
};

extern const struct analysis timeline_analysis;
