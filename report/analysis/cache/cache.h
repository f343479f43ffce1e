/* The allocator's cache: what the reserved bytes are doing, what other settings would make of the
 * run, and why a request failed. */
#pragma once

#include "report/analysis/cache/failure.h"
#include "report/analysis/replay/what_if.h"

/* Past this many, only the last failure is kept as well. */
#define MOST_FAILURES 32

struct cache_report {
    /* Of the moments at which most is reserved, the first at which most is in use. */
    struct account at_peak;
    /* In a run that died, of its last whole step; in a run without steps, after its last work. */
    struct account at_step_end;

    ARRAY(struct failure) failures; /* only the last keeps its map */
    uint64_t failure_count;
    const struct failure *fatal; /* the last, where it ended the run; else NULL */
    const char *failure_advice;  /* what to do about the last, apart from settings */

    struct flushes flushes;
    struct what_if what_if;
};

extern const struct analysis cache_analysis;

/* Where the run died because its tensors filled the GPU: the largest finding that is not about the
 * cache and is worth the failed request, or NULL. Ask once all analyses have finished. */
const struct finding *finding_behind_failure(const struct device_report *device);
