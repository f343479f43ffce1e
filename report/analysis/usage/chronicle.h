/* A timeline to zoom into: finer than the chart's, and with who holds the memory in each row. */
#pragma once

#include "report/analysis/usage/usage.h"

/* One call site's blocks of one bucket. */
struct holder {
    uint32_t stack; /* one of the site's */
    enum bucket bucket;
};

struct held {
    uint32_t holder;
    uint64_t bytes;
};

/* Stands for the events from `first_event` to the next row's, as a timeline's row does. */
struct chronicle_row {
    struct level_mark mark;
    uint64_t first_event;
    size_t first_held, held_count; /* the most bytes first */
};

/* A failed request, or a gap in the recording. */
struct incident {
    struct event event;
    uint64_t index;
};

struct chronicle {
    ARRAY(struct chronicle_row) rows;
    ARRAY(struct held) held;
    ARRAY(struct holder) holders;
    ARRAY(struct incident) incidents; /* past a limit, only the last is kept as well */
    uint64_t end_event;
};

/* Half of the rows go to three stretches of about two steps: the start, the peak and the end.
 * Takes one walk, and a second where `holders_per_row` is not 0. */
struct chronicle chronicle_of(const struct device_report *device, size_t most_rows,
                              size_t holders_per_row);
void chronicle_deinit(struct chronicle *chronicle);
