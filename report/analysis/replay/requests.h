/* What a program asked of the allocator, and what replays must know of the run. */
#pragma once

#include "report/analysis/replay/allocator.h"
#include "report/analysis/replay/request_log.h"

struct requests {
    struct request_log log;
    ARRAY(struct settings) settings; /* those that the run went through; never empty */
    uint64_t device_bytes;           /* or UNLIMITED_MEMORY where unknown */
    uint64_t full_at; /* the least reserved bytes that a flush kept the allocator from, or 0 */
    uint64_t allocations, largest_request;
    uint64_t most_held, most_reserved, most_outside;
    uint64_t shortages;    /* refusals, failures, and releases not asked for */
    int64_t address_trend; /* new segments above the one before, less those below it */
    bool starts_late, has_gap, has_private_pools;
    bool has_own_pages;  /* a segment was mapped by other code than the allocator's, or slept */
    bool shares_memory;  /* with another process */
    const char *why_not; /* the reason why it cannot be replayed, or NULL */
};

/* A snapshot does not give the device's size, but a flush shows where it was full. */
static inline uint64_t requests_room(const struct requests *requests)
{
    bool is_implied = requests->device_bytes == UNLIMITED_MEMORY && requests->full_at;
    return is_implied ? MAX(requests->full_at - 1, requests->most_reserved)
                      : requests->device_bytes;
}

static inline const struct settings *requests_settings(const struct requests *requests)
{
    return &requests->settings.items[requests->settings.count - 1];
}
