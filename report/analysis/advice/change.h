/* The changes to a job that advice and plans are made of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The cheapest first: what costs nothing, what costs time, and what changes the results or takes
 * more GPUs. */
enum change {
    CHANGE_FUSED_OPTIMIZER,
    CHANGE_EXPANDABLE_SEGMENTS,
    CHANGE_CHUNKED_LOSS,  /* the output layer and the loss, in so many slices */
    CHANGE_ACCUMULATION,  /* each present batch in so many parts */
    CHANGE_CHECKPOINTING, /* of the first so many layers */
    CHANGE_MIXED_PRECISION,
    CHANGE_FROZEN_16BIT,
    CHANGE_FROZEN_4BIT,
    CHANGE_LIGHTER_OPTIMIZER,
    CHANGE_SHARDING,      /* over so many GPUs, each with the same batch */
    CHANGE_DATA_PARALLEL, /* the same batch split over so many GPUs */
    CHANGE_COUNT,
};

/* 0 for a change that is not made; else its amount, which is 1 where it has none. */
struct changes {
    uint64_t of[CHANGE_COUNT];
};

struct change_kind {
    const char *name, *amount; /* in JSON; the second is NULL where there is none */
    const char *cost;          /* in a word or two */
};

extern const struct change_kind change_kinds[CHANGE_COUNT];

static inline struct changes changes_with(struct changes changes, enum change change,
                                          uint64_t amount)
{
    changes.of[change] = amount;
    return changes;
}

/* Whether any of them is to the script, and not only to the allocator's settings. */
bool changes_touch_script(const struct changes *changes);
