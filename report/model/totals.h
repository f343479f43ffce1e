/* Counts and peaks over a stretch of events, as torch.cuda.memory_stats() would give them. */
#pragma once

#include "report/model/ledger.h"
#include "report/read/catalog.h"

#define NO_EVENT UINT64_MAX

/* The first moment at which a figure is highest: just after the event with this index. */
struct peak {
    uint64_t bytes;
    uint64_t event, time_ns;
};

struct totals {
    uint64_t first_event, end_event; /* the stretch, end excluded */
    uint64_t end_of_work;            /* after this, only frees: the process is on its way out */
    uint64_t start_ns, end_ns;       /* of the work */
    uint64_t allocations;
    struct peak allocated, reserved, requested;
    uint64_t unknown_requests; /* allocations whose block size stood in for the requested one */
    uint64_t corrections;      /* times that the allocator's own totals differed from ours */
    uint64_t failures; /* the allocator's own: libraries probe for room as a matter of course */
    uint64_t last_failure, failure_before_last; /* an event's index, or NO_EVENT */
    uint64_t gaps, missing_allocations;
};

static inline bool totals_hold(const struct totals *totals, uint64_t event)
{
    return event >= totals->first_event && event < totals->end_event;
}

struct totals_counter {
    struct totals totals;
    struct ledger ledger;
    uint64_t requested;
    struct peak allocated_before, reserved_before; /* in case EVENT_TOTALS takes a peak back */
};

/* Counts only the events in [first_event, end_event), but must be given all from the first. */
void totals_init(struct totals_counter *counter, uint64_t first_event, uint64_t end_event);
void totals_count(struct totals_counter *counter, const struct catalog *catalog,
                  const struct event *events, size_t count, uint64_t first_index);
