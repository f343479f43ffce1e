/* The allocator's running totals. All zeros is the start of a run. */
#pragma once

#include "report/base/size.h"
#include "report/read/event.h"

struct ledger {
    uint64_t allocated, reserved;
    uint64_t asleep; /* of `reserved` */
};

static inline void ledger_apply(struct ledger *ledger, const struct event *event)
{
    if (event->kind == EVENT_ALLOC)
        ledger->allocated += event->bytes;
    else if (event->kind == EVENT_FREE)
        ledger->allocated = less_or_zero(ledger->allocated, event->bytes);
    else if (event->kind == EVENT_SEGMENT_ADD)
        ledger->reserved += event->bytes;
    else if (event->kind == EVENT_SEGMENT_REMOVE)
        ledger->reserved = less_or_zero(ledger->reserved, event->bytes);
    else if (event->kind == EVENT_SLEEP)
        ledger->asleep += event->bytes;
    else if (event->kind == EVENT_WAKE)
        ledger->asleep = less_or_zero(ledger->asleep, event->bytes);
    else if (event->kind == EVENT_TOTALS)
        /* A segment that is released in its sleep calls no CUDA, so only the totals show it. */
        *ledger = (struct ledger){
            event->address, event->bytes,
            less_or_zero(ledger->asleep, less_or_zero(ledger->reserved, event->bytes))};
}

/* What an event adds to a sum of live bytes. A free wraps round to a subtraction. */
static inline uint64_t live_change(const struct event *event)
{
    return event->kind == EVENT_ALLOC  ? event->bytes
           : event->kind == EVENT_FREE ? -event->bytes
                                       : 0;
}
