/* How high the peak would have been without some of the bytes. */
#pragma once

#include "report/analysis/findings/context.h"

/* All zeros is the start of a run. */
struct peak_without {
    struct ledger ledger;
    uint64_t peak;
    uint64_t earlier_peak; /* before the last event, whose totals the next may correct */
};

/* Takes each event, with how many of the bytes that are live after it would not have been. */
static inline void peak_without_apply(struct peak_without *without, const struct context *context,
                                      const struct event *event, uint64_t spared)
{
    ledger_apply(&without->ledger, event);
    if (event->kind == EVENT_TOTALS)
        without->peak = without->earlier_peak;
    without->earlier_peak = without->peak;
    uint64_t rest = less_or_zero(without->ledger.allocated, spared);
    if (rest > without->peak && context->in_window &&
        (event->kind == EVENT_ALLOC || event->kind == EVENT_TOTALS))
        without->peak = rest;
}

static inline uint64_t peak_without_gain(const struct peak_without *without,
                                         const struct context *context)
{
    return less_or_zero(context_peak(context), without->peak);
}
