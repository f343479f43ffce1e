/* How high the peak would have been without some of the bytes. */
#pragma once

#include "report/analysis/findings/context.h"

/* All zeros is the start of a run. */
struct peak_without {
    uint64_t allocated;
    uint64_t peak;
};

/* Takes each event, with how many of the bytes that are live after it would not have been. */
static inline void peak_without_apply(struct peak_without *without, const struct context *context,
                                      const struct event *event, uint64_t spared)
{
    if (event->kind == EVENT_FREE) {
        without->allocated -= event->bytes;
    } else if (event->kind == EVENT_ALLOC) {
        without->allocated += event->bytes;
        if (without->allocated - spared > without->peak && context->in_window)
            without->peak = without->allocated - spared;
    }
}

static inline uint64_t peak_without_gain(const struct peak_without *without,
                                         const struct context *context)
{
    return context_peak(context) > without->peak ? context_peak(context) - without->peak : 0;
}

/* What an event adds to a sum of live bytes. A free wraps round to a subtraction. */
static inline uint64_t live_change(const struct event *event)
{
    return event->kind == EVENT_ALLOC  ? event->bytes
           : event->kind == EVENT_FREE ? -event->bytes
                                       : 0;
}
