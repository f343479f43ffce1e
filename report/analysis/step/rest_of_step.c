#include "report/analysis/step/rest_of_step.h"

#include "report/analysis/formula/state.h"
#include "report/analysis/step/projection.h"
#include "report/base/size.h"

/* The gradients of one shape that backward has yet to make. */
struct owed {
    const struct shape *shape;
    uint64_t count, made;
};

typedef ARRAY(struct owed) owed_list;

static owed_list gradients_owed(const struct sample *draft, const struct traits *traits)
{
    owed_list list = {0};
    ARRAY_FOREACH (group, &traits->trained)
        *ARRAY_PUSH(&list) = (struct owed){group->shape, group->count, 0};
    uint64_t unmatched = 0;
    ARRAY_FOREACH (block, &draft->blocks) {
        if (block->bucket != BUCKET_GRADIENT || block->is_stale || !block_is_held(block))
            continue;
        uint64_t bytes = block_request(draft, block);
        ARRAY_FOREACH (owed, &list)
            if (owed->count && owed->shape->requested == bytes) {
                owed->count--;
                bytes = 0;
            }
        unmatched += bytes;
    }
    /* A flat buffer holds those of many weights. */
    ARRAY_FOREACH (owed, &list) {
        uint64_t count = MIN(owed->count, unmatched / MAX(owed->shape->requested, 1));
        owed->count -= count;
        unmatched -= count * owed->shape->requested;
    }
    return list;
}

static uint32_t shape_number(const struct sample *draft, const struct shape *shape)
{
    return (uint32_t)(shape - draft->catalog->shapes.items);
}

/* Which weight's turn comes when is not known, so each shape's are spread evenly. */
static void add_gradients(struct sample *draft, owed_list *list, double progress)
{
    ARRAY_FOREACH (owed, list)
        for (; (double)owed->made + 0.5 <= progress * (double)owed->count; owed->made++)
            projection_add_bytes(draft, owed->shape->requested, shape_number(draft, owed->shape),
                                 VERDICT_LEFT_BY_BACKWARD, PHASE_BACKWARD);
}

static bool is_from_pass(const struct sample_block *block)
{
    return block->born && block_is_held(block) &&
           (block->bucket == BUCKET_ACTIVATION || block->bucket == BUCKET_OUTPUT ||
            block->bucket == BUCKET_WEIGHT_CAST || block->bucket == BUCKET_TEMPORARY ||
            block->bucket == BUCKET_WORKSPACE);
}

static bool is_softmax(const struct sample *draft, uint32_t stack)
{
    return stack_passes_through(draft->catalog, stack, "softmax") &&
           !stack_passes_through(draft->catalog, stack, "log_softmax");
}

/* A node holds the gradient that it was given and the one that it makes, beside what it saved. */
static void run_node(struct sample *draft, size_t saved, int gradients)
{
    struct sample_block gradient = draft->blocks.items[saved];
    enum dtype dtype = block_shape(draft, &gradient)->dtype;
    bool is_output = gradient.bucket == BUCKET_OUTPUT;
    gradient.bytes = block_request(draft, &gradient);
    gradient.phase = PHASE_BACKWARD;
    gradient.roles = 0;
    gradient.verdict = is_output ? VERDICT_LOSS : VERDICT_BACKWARD_SCRATCH;
    gradient.bucket = (uint8_t)verdict_bucket(gradient.verdict);
    size_t first = draft->blocks.count;
    int count = !dtype || dtype_is_floating(dtype) ? gradients : 0;
    /* Softmax multiplies the first by its result before it makes the second. */
    count += count && is_softmax(draft, gradient.stack);
    for (int i = 0; i < count; i++)
        projection_add(draft, gradient);
    projection_free(draft, saved);
    draft->blocks.items[saved].freed_after = gradient.stack;
    for (size_t i = first; i < draft->blocks.count; i++)
        projection_free(draft, i);
}

/* Autocast's fp32 copy of the log-probabilities, for a loss whose own gradient is one number. */
static bool is_widened_for_loss(const struct sample *draft, size_t first, size_t saved)
{
    const struct sample_block *block = &draft->blocks.items[saved];
    for (size_t i = saved; block->bucket == BUCKET_OUTPUT && i-- > first;) {
        const struct sample_block *narrow = &draft->blocks.items[i];
        if (narrow->bucket == BUCKET_OUTPUT && block_is_held(narrow) && narrow->roles & BLOCK_SAVED)
            return 2 * block_request(draft, narrow) == block_request(draft, block);
    }
    return false;
}

void step_add_backward(struct sample *draft, size_t first, const struct traits *traits,
                       struct backward_extras extras)
{
    owed_list owed = gradients_owed(draft, traits);
    size_t end = draft->blocks.count;
    uint64_t saved = 0, freed = 0;
    for (size_t i = first; i < end; i++) {
        const struct sample_block *block = &draft->blocks.items[i];
        bool is_scratch = block->bucket == BUCKET_TEMPORARY || block->bucket == BUCKET_WORKSPACE ||
                          (block->bucket == BUCKET_OUTPUT && block->phase == PHASE_BACKWARD);
        if (is_from_pass(block) && is_scratch)
            projection_free(draft, i);
        else if (is_from_pass(block))
            saved += block->bytes;
    }
    projection_free(draft,
                    projection_add_bytes(draft, extras.loss, 0, VERDICT_LOSS, PHASE_BACKWARD));
    size_t recomputed = 0;
    for (size_t i = end; i-- > first;) {
        struct sample_block block = draft->blocks.items[i];
        if (!is_from_pass(&block))
            continue;
        if (!recomputed && block.bucket != BUCKET_OUTPUT)
            recomputed = projection_add_bytes(draft, extras.recomputed, 0, VERDICT_RECOMPUTED,
                                              PHASE_BACKWARD);
        bool is_tensor = block.bucket == BUCKET_OUTPUT ? !extras.loss && block.roles & BLOCK_SAVED
                                                       : block.bucket == BUCKET_ACTIVATION &&
                                                             (block.shape || !block.projected);
        run_node(draft, i, is_tensor ? 2 - is_widened_for_loss(draft, first, i) : 0);
        freed += block.bytes;
        add_gradients(draft, &owed, (double)freed / (double)MAX(saved, 1));
    }
    add_gradients(draft, &owed, 1);
    if (recomputed)
        projection_free(draft, recomputed);
    ARRAY_FREE(&owed);
}

bool step_add_update(struct sample *draft, const struct traits *traits)
{
    const struct job *job = &traits->job;
    bool known = traits->optimizer_known;
    for (size_t i = 0; i < draft->blocks.count; i++) {
        struct sample_block *block = &draft->blocks.items[i];
        bool is_state =
            block->bucket == BUCKET_OPTIMIZER && !block->is_stale && !block_is_weight_copy(block);
        if (known && (is_state || block->phase == PHASE_OPTIMIZER) &&
            block->bucket != BUCKET_GRADIENT)
            block->bytes = 0;
    }
    if (!known)
        return false;
    struct optimizer_scratch scratch = {job->optimizer, job->optimizer_kernel ?: KERNEL_FOREACH, 0,
                                        0};
    int tensors = optimizer_state_count(job->optimizer) ?: 1;
    ARRAY_FOREACH (group, &traits->trained) {
        const struct shape *shape = group->shape;
        uint64_t state = estimate_bytes(
            optimizer_state_bytes(job->optimizer, extent_of(shape), shape->dtype) / tensors);
        for (uint64_t i = 0; i < group->count && draft->blocks.count < SAMPLE_MOST_BLOCKS; i++) {
            optimizer_scratch_add(&scratch, (double)shape->requested);
            for (int each = 0; each < tensors && !traits->is_paged; each++)
                projection_add_bytes(draft, state,
                                     state == shape->requested ? shape_number(draft, shape) : 0,
                                     VERDICT_OPTIMIZER_KEEPS, PHASE_OPTIMIZER);
        }
    }
    projection_free(draft, projection_add_bytes(draft, estimate_bytes(scratch.bytes), 0,
                                                VERDICT_OPTIMIZER_SCRATCH, PHASE_OPTIMIZER));
    return true;
}

void step_make_steady(struct sample *draft, bool accumulates)
{
    size_t count = draft->blocks.count;
    for (size_t i = 0; i < count; i++) {
        struct sample_block block = draft->blocks.items[i];
        if (!block.born || !block_is_held(&block))
            continue;
        if (block.bucket == BUCKET_OPTIMIZER)
            projection_make_resident(draft, i);
        if (block.bucket == BUCKET_GRADIENT && !accumulates && draft->late_zero_grad) {
            size_t earlier = projection_add(draft, block);
            projection_make_resident(draft, earlier);
            draft->blocks.items[earlier].dies = draft->late_zero_grad + 1;
        }
        if (block.bucket != BUCKET_GRADIENT || !accumulates)
            continue;
        /* Backward still makes each gradient, and then adds it to the one that is there. */
        projection_make_resident(draft, projection_add(draft, block));
        draft->blocks.items[i].dies = block.born + 1;
        draft->blocks.items[i].verdict = VERDICT_BACKWARD_SCRATCH;
        draft->blocks.items[i].bucket = BUCKET_TEMPORARY;
    }
    draft->late_zero_grad = 0;
}
