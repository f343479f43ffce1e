/* What a well-behaved job would hold at each moment: the logical sizes, from shape and dtype, of
 * its weights, their gradients and state, and the tensors of the step at work. What earlier steps
 * left behind is not due, nor is the allocator's rounding. */
#pragma once

#include "report/base/bucket.h"
#include "report/model/model.h"

struct due_block {
    uint64_t bytes;
    uint32_t round, maker;
    uint8_t term, bucket;
};

/* Set `model` and zero the rest. */
struct due {
    const struct model *model;
    uint64_t buckets[BUCKET_COUNT];
    uint64_t logical[BUCKET_COUNT]; /* of all live blocks, due or not */

    /* A clock that ticks with each step and each pass, and some of its times. */
    uint32_t step, now, step_began, model_replaced;
    uint64_t events, next_stale; /* the events so far, and the next at which a block turns stale */
    uint64_t saved;              /* this step's activations */
    ARRAY(struct due_block) blocks; /* by slot */
    ARRAY(uint32_t) maker_ids;      /* by stack and bucket; plus one */
    ARRAY(struct due_maker) makers;
};

/* Takes each event of a walk, from the first. */
void due_apply(struct due *due, const struct event *event);
void due_deinit(struct due *due);

/* Where the shape was not recorded, what was asked for; failing that, the block's own size. */
static inline uint64_t logical_size(const struct shape *shape, uint64_t block_bytes)
{
    uint64_t bytes = shape->elements * dtype_size(shape->dtype);
    return bytes && bytes <= block_bytes ? bytes : shape->requested ?: block_bytes;
}
