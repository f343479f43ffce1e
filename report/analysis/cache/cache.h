/* The allocator's cache: what the reserved bytes are doing, what other settings would make of the
 * run, and why a request failed. */
#pragma once

#include "report/analysis/cache/failure.h"
#include "report/analysis/cache/symptoms.h"
#include "report/analysis/replay/what_if.h"

/* Past this many, only the last failure is kept as well. */
#define MOST_FAILURES 32

/* Healthy runs leave a tenth or so of their segments unused, so gaps are a fault from a fifth of
 * what is reserved. The other causes have no healthy level, and count from a tenth. */
#define GAP_SHARE 5
#define OTHER_SHARE 10

/* The free bytes of the stream at work, by why they go unused. */
struct gaps {
    uint64_t reserved; /* at their moment */
    uint64_t outgrown, pinned, idle;
    struct segment_growth growth; /* of `growing_stack`; zeros where sizes do not grow */
    uint32_t growing_stack, idle_stack;
    uint64_t pins; /* bytes in the blocks that pin */
    struct share worst_pin;
};

struct cache_report {
    /* Of the moments at which most is reserved, the first at which most is in use. */
    struct account at_peak;
    /* In a run that died, of its last whole step; in a run without steps, after its last work. */
    struct account at_step_end;

    ARRAY(struct failure) failures; /* only the last keeps its map */
    uint64_t failure_count;
    const struct failure *fatal; /* the last, where it ended the run; else NULL */
    char *failure_advice;        /* what to do about the last, apart from settings */

    const struct account *worst; /* at that failure where it ended the run, else at the peak */
    struct symptoms symptoms;
    struct gaps gaps;
    struct flushes flushes;
    struct what_if what_if;
};

extern const struct analysis cache_analysis;

/* Sets `gaps` in a report that is otherwise complete. */
void gaps_find(const struct device_report *device);

static inline bool cache_matters(uint64_t bytes, uint64_t reserved, uint64_t share)
{
    return bytes >= 64 * MIB && bytes >= reserved / share;
}

static inline bool died_of(const struct cache_report *cache, enum cause cause)
{
    return cache->fatal && cache->fatal->cause == cause;
}
