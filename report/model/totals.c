#include "report/model/totals.h"

void totals_init(struct totals_counter *counter, uint64_t first_event, uint64_t end_event)
{
    const struct peak none = {.event = first_event};
    *counter = (struct totals_counter){
        .totals = {.first_event = first_event,
                   .end_event = end_event,
                   .allocated = none,
                   .reserved = none,
                   .requested = none,
                   .last_failure = NO_EVENT,
                   .failure_before_last = NO_EVENT},
        .allocated_before = none,
        .reserved_before = none,
    };
}

static void raise_peak(struct peak *peak, struct peak *before, uint64_t bytes, uint64_t index,
                       uint64_t time_ns)
{
    if (bytes > peak->bytes) {
        *before = *peak;
        *peak = (struct peak){.bytes = bytes, .event = index, .time_ns = time_ns};
    }
}

static void count_rare(struct totals_counter *counter, const struct event *event, uint64_t index)
{
    struct totals *totals = &counter->totals;
    if (event->kind == EVENT_TOTALS) {
        totals->corrections += !(event->flags & EVENT_RESTORED);
        if (totals->allocated.event + 1 == index)
            totals->allocated = counter->allocated_before;
        if (totals->reserved.event + 1 == index)
            totals->reserved = counter->reserved_before;
    } else if (event->kind == EVENT_OUT_OF_MEMORY) {
        totals->failures++;
        totals->failure_before_last = totals->last_failure;
        totals->last_failure = index;
    } else if (event->kind == EVENT_GAP) {
        totals->gaps++;
        totals->missing_allocations += event->bytes;
        totals->allocations += event->bytes;
    }
}

void totals_count(struct totals_counter *counter, const struct catalog *catalog,
                  const struct event *events, size_t count, uint64_t first_index)
{
    struct totals *totals = &counter->totals;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        uint64_t index = first_index + i;
        bool inside = totals_hold(totals, index);
        ledger_apply(&counter->ledger, event);
        if (event->kind == EVENT_ALLOC) {
            uint64_t requested = catalog->shapes.items[event->shape].requested;
            counter->requested += requested ?: event->bytes;
            totals->allocations += inside && !(event->flags & EVENT_RESTORED);
            totals->unknown_requests += inside && !requested;
        } else if (event->kind == EVENT_FREE) {
            counter->requested -= catalog->shapes.items[event->shape].requested ?: event->bytes;
        } else if (inside) {
            count_rare(counter, event, index);
        }
        if (!inside)
            continue;
        if (index == totals->first_event)
            totals->start_ns = event->time_ns;
        if (event->kind == EVENT_ALLOC || event->kind == EVENT_SEGMENT_ADD ||
            event->kind == EVENT_OUT_OF_MEMORY || event->kind == EVENT_TOTALS ||
            event->kind == EVENT_SLEEP || event->kind == EVENT_WAKE ||
            index == totals->first_event) {
            totals->end_of_work = index + 1;
            totals->end_ns = event->time_ns;
        }
        raise_peak(&totals->allocated, &counter->allocated_before, counter->ledger.allocated, index,
                   event->time_ns);
        raise_peak(&totals->reserved, &counter->reserved_before, counter->ledger.reserved, index,
                   event->time_ns);
        if (counter->requested > totals->requested.bytes)
            totals->requested = (struct peak){
                .bytes = counter->requested, .event = index, .time_ns = event->time_ns};
    }
}
