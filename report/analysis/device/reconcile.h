/* Squares what the trace saw a process take with what the driver said of the whole device. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

/* All zeros but `total` is the start of a run. */
struct reconciler {
    uint64_t total;
    struct device_parts parts;
    uint64_t context_sizes[MAX_CONTEXTS];
    unsigned contexts;
};

/* `bytes` is 0 where unknown. */
void reconcile_context_create(struct reconciler *reconciler, uint64_t bytes);
void reconcile_context_destroy(struct reconciler *reconciler);
void reconcile_owned(struct reconciler *reconciler, uint64_t owned);
/* `process_bytes` is 0 where unknown. */
void reconcile_reading(struct reconciler *reconciler, uint64_t free_bytes, uint64_t process_bytes);

/* What nvidia-smi would show for this process. */
static inline uint64_t parts_process(const struct device_parts *parts)
{
    return parts->context + parts->owned + (uint64_t)parts->unattributed;
}
