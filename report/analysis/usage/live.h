/* Follows which blocks are live during a walk, and takes pictures of them. */
#pragma once

#include <stdbool.h>

#include "report/base/bucket.h"
#include "report/base/memory.h"
#include "report/model/ledger.h"

/* The totals just after one event. The buckets add up to `allocated`. */
struct level_mark {
    uint64_t event, time_ns;
    uint64_t allocated, reserved;
    uint64_t buckets[BUCKET_COUNT];
    uint64_t asleep; /* of `reserved` */
    uint32_t step;
    enum phase phase;
};

/* All zeros is the start of a run. */
struct live_totals {
    struct ledger ledger;
    uint64_t buckets[BUCKET_COUNT];
};

static inline void live_totals_apply(struct live_totals *totals, const struct event *event)
{
    ledger_apply(&totals->ledger, event);
    if (event->kind == EVENT_ALLOC)
        totals->buckets[event->bucket] += event->bytes;
    else if (event->kind == EVENT_FREE)
        totals->buckets[event->bucket] -= event->bytes;
}

/* What the allocator counts and no event showed goes to BUCKET_OTHER. */
struct level_mark live_totals_mark(const struct live_totals *totals, const struct event *event,
                                   uint64_t index);

struct live_block {
    uint64_t bytes; /* 0 in an empty slot */
    uint32_t stack, shape;
    uint8_t bucket, verdict;
};

/* All zeros is the start of a run. */
struct live_set {
    struct live_totals totals;
    ARRAY(struct live_block) blocks; /* by slot */
};

static inline void live_set_apply(struct live_set *live, const struct event *event)
{
    live_totals_apply(&live->totals, event);
    if (event->kind == EVENT_ALLOC)
        *ARRAY_AT(&live->blocks, event->slot) = (struct live_block){
            event->bytes, event->stack, event->shape, event->bucket, event->verdict};
    else if (event->kind == EVENT_FREE)
        ARRAY_AT(&live->blocks, event->slot)->bytes = 0;
}

static inline void live_set_deinit(struct live_set *live)
{
    ARRAY_FREE(&live->blocks);
}

/* Live blocks that are alike in all but their address. */
struct holding {
    struct live_block block;
    uint64_t count;
    uint64_t bytes; /* of them all */
};

/* All zeros is a moment that never came. */
struct moment {
    bool reached;
    struct level_mark mark;
    ARRAY(struct holding) holdings; /* the most bytes first */
};

/* Replaces what `moment` held. Takes time in proportion to the live blocks. */
void moment_take(struct moment *moment, const struct live_set *live, struct level_mark mark);
void moment_deinit(struct moment *moment);
