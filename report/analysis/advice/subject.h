/* A job to advise or plan for, whether a trace or a formula stands behind it. */
#pragma once

#include "report/analysis/advice/change.h"
#include "report/analysis/formula/state.h"

#define GPUS_OF_A_NODE 8

struct demand {
    uint64_t allocated; /* at the peak */
    uint64_t total;     /* of the GPU: with the cache, and what lies outside the allocator */
};

/* What is not known stays zero. */
struct subject {
    /* How far each change can go: 1, or the batch, the layers, the tokens or the GPUs. 0 for one
     * that is on already, does not apply, or cannot be weighed. */
    struct changes most;
    bool whole_model_only; /* checkpointing takes all the layers or none */
    bool mixes_samples;    /* as batch norm does, so that a smaller batch changes the results */
    uint64_t gpus;         /* that run it already */
    bool is_sharded;       /* over those; else each has a whole copy */

    /* For the wording. */
    uint64_t evidence;            /* SEEN_ bits */
    uint64_t batch, accumulation; /* the samples of a pass, and the passes of a step */
    enum optimizer optimizer;
    const char *optimizer_class;
    const char *layer; /* the repeated module, from its class on */
    bool inference, lacks_bf16, has_some_checkpointing;
    const char *checkpointing_words; /* in place of the usual ones */

    /* The job fits where `total` is at most `gpu_bytes`. As the allocator gives up its cache when
     * it must, `total` may depend on that size. With 0 for it, only `allocated` is wanted. */
    struct demand (*weigh)(void *context, const struct changes *changes, uint64_t gpu_bytes);
    void *context;
};

/* A change with all that it cannot be made without. */
static inline struct changes subject_complete(const struct subject *subject, struct changes changes)
{
    if (changes.of[CHANGE_FROZEN_4BIT])
        changes.of[CHANGE_FROZEN_16BIT] = subject->most.of[CHANGE_FROZEN_16BIT];
    if (changes.of[CHANGE_FROZEN_16BIT])
        changes.of[CHANGE_MIXED_PRECISION] = subject->most.of[CHANGE_MIXED_PRECISION];
    return changes;
}

/* By compute capability, which is 0 where unknown. It came with Ampere. */
static inline bool lacks_bf16(int major)
{
    return major && major < 8;
}

static inline bool has_lighter_optimizer(enum optimizer optimizer)
{
    return optimizer_state_count(optimizer) && optimizer != OPTIMIZER_ADAM8BIT;
}

static inline enum optimizer lighter_optimizer(enum optimizer optimizer)
{
    return optimizer == OPTIMIZER_MOMENTUM ? OPTIMIZER_SGD : OPTIMIZER_ADAFACTOR;
}

/* One node, or the GPUs that are there; for a job that is sharded already, a few times those. */
static inline uint64_t most_gpus(uint64_t gpus, bool is_sharded)
{
    uint64_t most = is_sharded ? 4 * gpus : gpus;
    return most > GPUS_OF_A_NODE ? most : GPUS_OF_A_NODE;
}

static inline uint64_t part_of_batch(uint64_t batch, uint64_t parts)
{
    return (batch + parts - 1) / parts;
}
