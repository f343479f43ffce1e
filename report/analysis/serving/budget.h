/* How vLLM's share of the GPU was spent, and how large that share could have been. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/usage/live.h"
#include "report/model/device_ledger.h"

enum budget_part {
    BUDGET_WEIGHTS,
    BUDGET_CACHE,
    BUDGET_GRAPHS,
    BUDGET_TRANSIENT,
    BUDGET_REST, /* the context, libraries, buffers and other processes */
    BUDGET_PART_COUNT,
};

struct budget {
    /* At the fullest moment after start-up at which nothing slept, a failed request included. */
    uint64_t parts[BUDGET_PART_COUNT];
    uint64_t spare;                   /* free, or only the allocator's cache */
    uint64_t start_up_transient;      /* what the server's own profiling and warm-up came to */
    uint64_t bytes_per_token, tokens; /* 0 where unknown */
    bool has_traffic;

    /* Values of gpu_memory_utilization. 0 where unknown, or where another setting sizes the cache.
     */
    double utilization;
    double safe;         /* the highest, in hundredths, under which the run's requests would pass */
    bool is_upper_bound; /* the run died, so what it would have asked for next is unknown */
    uint64_t safe_cache; /* the cache's size under it */
};

struct budget_walk {
    const struct device_report *device;
    struct budget budget;
    struct live_totals totals;
    struct device_ledger ledger;
    uint64_t cached_tensors, cached_pages; /* the KV cache in the allocator, and outside it */
    uint32_t cache_stack;
    bool is_capturing, is_starting;
    ARRAY(bool) is_graph_pool; /* by pool */
    uint64_t graphs, in_graphs;
    uint64_t resting; /* allocated when start-up was over */
    uint64_t fullest; /* the sum of the parts */
    uint64_t start_up_peak;
    uint64_t at_start; /* what was in use before the server measured anything */
};

void budget_start(struct budget_walk *walk, const struct device_report *device);
void budget_see(struct budget_walk *walk, const struct event *event);
/* After the cache's analysis. NULL where the server never got to its cache. */
const struct budget *budget_finish(struct budget_walk *walk);

/* "weights", "kv_cache", "graphs", "transient" or "rest". */
const char *budget_part_name(enum budget_part part);
