/* What changed from one run to another, at each one's own peak. */
#pragma once

#include "report/analysis/usage/usage.h"
#include "report/base/size.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

/* One of the user's lines, or within it one of a library's functions. */
struct site_change {
    bool exists[SIDES];
    struct code_line at[SIDES];
    uint64_t bytes[SIDES];
    uint64_t buckets[SIDES][BUCKET_COUNT];
    enum bucket main_bucket;         /* changed most */
    ARRAY(struct site_change) inner; /* the largest change first */
};

struct diff {
    const struct device_report *devices[SIDES];
    /* Every line that holds something in either run, the largest change first. */
    ARRAY(struct site_change) sites;
    /* For each side, the findings of a kind that the other side lacks. */
    ARRAY(const struct finding *) only[SIDES];
};

/* Both reports must outlast the result. */
struct diff diff_of(const struct device_report *before, const struct device_report *after);
void diff_deinit(struct diff *diff);

/* The side to name the line by: the later, where it has the line. */
static inline enum side site_side(const struct site_change *site)
{
    return site->exists[AFTER] ? AFTER : BEFORE;
}
