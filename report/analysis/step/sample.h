/* One step's blocks with their lifetimes, kept from the walk so that they can be thought over. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/usage/live.h"

#define SAMPLE_MOST_BLOCKS (1 << 19)
#define SAMPLE_STILL_LIVE UINT32_MAX

/* Time counts the step's allocations and frees from 1. A block is live from `born` until `dies`. */
struct sample_block {
    uint64_t bytes;
    uint32_t born, dies; /* 0 for one that was there already; SAMPLE_STILL_LIVE */
    uint32_t stack, shape;
    /* For one that backward freed: the stack of the node that did. Where that node never ran, its
     * own stack. */
    uint32_t freed_after;
    uint32_t module; /* as in struct event; with `roles`, 0 for one that was there already */
    uint8_t bucket, verdict, roles;
    /* It never existed in this size. Its shape is 0, or that of the block it was modelled on. */
    bool projected;
    bool is_stale; /* a model's that the job is done with */
    uint8_t phase; /* of its birth; PHASE_LOAD for one that was there already */
};

struct sample {
    const struct catalog *catalog;
    const struct origins *origins;
    uint32_t step;
    ARRAY(struct sample_block) blocks; /* in order of birth */
    uint32_t end;                      /* the last time */
    uint32_t last_allocation;          /* after it a process may be freeing all on its way out */
    /* The first and last allocations of any backward pass, and the first of a forward; else 0. */
    uint32_t backward_start, backward_end, forward_start;
    uint32_t late_zero_grad; /* when that was called, if between forward and backward; else 0 */
    /* The step before also ran a model without gradients: a teacher, say, and not an evaluation. */
    bool inference_recurs;
    bool whole; /* no failure, kill or gap cut it short, nor did SAMPLE_MOST_BLOCKS */
    /* It is the step that a failure ended, as it would have run: see need.h. */
    bool projected;
    /* Of a step that is read up to a failure: its last block is the request; work followed that. */
    bool has_request, went_on;

    /* While it is being taken. */
    enum {
        SAMPLE_BEFORE,
        SAMPLE_DURING,
        SAMPLE_AFTER
    } stage;
    struct live_set live;
    ARRAY(uint32_t) by_slot;
    uint32_t latest_backward;
    const struct stale_models *stale;
    uint64_t failure; /* the event to read up to, or NO_EVENT */
    uint64_t failure_before, beginnings;
};

/* Chooses the step: that of the peak, but a steady and whole one where the run has any. */
void sample_init(struct sample *sample, const struct device_report *device);
/* The run's last two steps. The second is read from the latest attempt up to the last failure. */
void sample_init_last_steps(struct sample *before, struct sample *failed,
                            const struct device_report *device);
void sample_read(struct sample *sample, const struct event *events, size_t count,
                 uint64_t first_index);
void sample_deinit(struct sample *sample);

static inline bool block_is_live(const struct sample_block *block, uint32_t time)
{
    return block->born <= time && time < block->dies;
}

static inline const struct shape *block_shape(const struct sample *sample,
                                              const struct sample_block *block)
{
    return &sample->catalog->shapes.items[block->shape];
}

static inline const struct origin *block_origin(const struct sample *sample,
                                                const struct sample_block *block)
{
    return origin_of(sample->origins, block->stack);
}

/* Without the allocator's rounding, where the input shows that. */
static inline uint64_t block_request(const struct sample *sample, const struct sample_block *block)
{
    uint64_t requested = block->projected ? 0 : block_shape(sample, block)->requested;
    return requested ?: block->bytes;
}

/* Master or averaged weights, which are in the optimizer's bucket and are not its own state. */
static inline bool block_is_weight_copy(const struct sample_block *block)
{
    return block->verdict == VERDICT_IDLE_COPY || block->verdict == VERDICT_PARAMETER_TWIN;
}
