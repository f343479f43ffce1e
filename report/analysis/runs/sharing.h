/* The processes of one GPU on one clock, and what each held when another ran out. */
#pragma once

#include "report/analysis/runs/fleet.h"

#define SHARING_COLUMNS 68
#define MOST_SHARERS 12

/* What one process takes of the GPU. What is asleep takes nothing. */
struct footprint {
    uint64_t tensors;
    uint64_t cache;   /* reserved and not allocated */
    uint64_t outside; /* its context, and what libraries took */
};

static inline uint64_t footprint_total(const struct footprint *footprint)
{
    return footprint->tensors + footprint->cache + footprint->outside;
}

struct sharer {
    const struct member *member;
    /* When it exited. For one that was killed: just after it was last seen, if it was missed later.
     */
    uint64_t gone_unix_ns;
    struct footprint columns[SHARING_COLUMNS];
    /* At the failure. */
    struct footprint held;
    uint64_t releasable;       /* by empty_cache() */
    struct location last_work; /* the last of the user's lines to allocate before it */
    uint64_t idle_ns;          /* since then */
    struct source *source;
};

struct sharing {
    const struct shared_gpu *gpu;
    ARRAY(struct sharer) sharers;
    uint64_t start_unix_ns, end_unix_ns;
    /* Each column is the instant within its span at which they held most together. */
    uint64_t instants[SHARING_COLUMNS];
    uint64_t peak;

    const struct sharer *failed; /* or NULL, and then the rest is zeros */
    size_t failed_column;
    /* The other process that held most, or whose cache alone covers the shortfall. */
    const struct sharer *obstacle;
    bool was_only_cache;
};

/* Reads the traces again, for the shared GPU that matters most. NULL where there is none. */
struct sharing *sharing_create(const struct fleet *fleet);
void sharing_destroy(struct sharing *sharing);
