/* The whole device's running totals: what the trace saw the process take, squared with what the
 * driver said. */
#pragma once

#include "report/model/ledger.h"
#include "report/read/source.h"

/* Where there was a reading,
 * total = context + owned + unattributed + other_processes + system + free. */
struct device_parts {
    uint64_t context, owned, other_processes, free;
    /* Stands for `other_processes` where they cannot be told from the page cache. */
    uint64_t system;
    /* Below zero where memory was counted that the driver had not yet, or no longer, set aside. */
    int64_t unattributed;
    bool has_reading;
    bool context_is_known; /* else it is part of `unattributed` */
    bool others_are_known; /* likewise */
    /* The driver told this process's own use. Else other processes are taken to have stayed as they
     * were at the start, and their growth is part of `unattributed`. */
    bool process_is_known;
    /* The reading was taken at this very state. Else `unattributed` and `other_processes` are those
     * of the last reading before it. */
    bool reading_is_fresh;
};

#define MAX_CONTEXTS 64

struct device_ledger {
    const struct device_info *info;
    /* A snapshot's is what is within reach at its first reading. 0 where unknown. */
    uint64_t total;
    uint64_t reserved, libraries; /* `parts.owned` is their sum, less what is asleep */
    uint64_t asleep;
    struct device_parts parts; /* with `system` still in `other_processes` */
    uint64_t context_sizes[MAX_CONTEXTS];
    unsigned contexts;
};

static inline struct device_ledger device_ledger_of(const struct device_info *info)
{
    return (struct device_ledger){.info = info, .total = info->total_bytes};
}

/* Takes every event, or all but the allocations and frees of blocks. */
void device_ledger_apply(struct device_ledger *ledger, const struct event *event);

/* What the allocator really takes of the device. */
static inline uint64_t device_ledger_resident(const struct device_ledger *ledger)
{
    return less_or_zero(ledger->reserved, ledger->asleep);
}

/* How much of that is tensors. What sleeps is taken to be tensors, as far as there are any. */
static inline uint64_t resident_tensors(uint64_t allocated, uint64_t asleep, uint64_t resident)
{
    return MIN(resident, less_or_zero(allocated, asleep));
}

/* What is in use on the device, and is not the allocator's. */
uint64_t device_ledger_outside(const struct device_ledger *ledger);

/* Pinned memory is the host's, and managed pages give way to any other need. */
static inline bool takes_device_room(enum memory_kind kind)
{
    return kind != MEMORY_PINNED_HOST && kind != MEMORY_MANAGED;
}

/* Whether the device had no room for a request: the allocator's, or another library's. */
static inline bool is_failure(const struct event *event)
{
    return event->kind == EVENT_OUT_OF_MEMORY ||
           (event->kind == EVENT_CUDA_REFUSED && takes_device_room(event->memory));
}

/* What nvidia-smi would show for this process. */
static inline uint64_t parts_process(const struct device_parts *parts)
{
    return parts->context + parts->owned + (uint64_t)parts->unattributed;
}
