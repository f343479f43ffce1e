/* Gives a round's blocks their verdicts. Variables, and what compiled functions take and give, have
 * theirs already. */
#include <string.h>

#include "report/model/xla/labelling.h"

struct trial {
    struct labelling *labelling;
    const struct round *round;
    bool trains;
    uint32_t output;    /* the time of the model's result, or STILL_LIVE */
    uint32_t past_loss; /* the time at which backward comes to the first layer with weights */
    uint64_t batch;     /* the leading dimension of the model's result, or 0 */
};

static const struct shape *shape_of(const struct trial *trial, const struct work_block *block)
{
    return &trial->labelling->catalog->shapes.items[block->shape];
}

static const struct origin *origin_at(const struct trial *trial, const struct work_block *block)
{
    return origin_of(trial->labelling->origins, block->stack);
}

static struct label *label_at(const struct trial *trial, size_t time)
{
    return label_of(trial->labelling, trial->round->first_request + time);
}

static bool is_weight_sized(const struct trial *trial, const struct work_block *block)
{
    const struct shape *shape = shape_of(trial, block);
    return size_class_of(trial->labelling, block->shape)->weights &&
           (shape->dtype == DTYPE_UNKNOWN || dtype_is_floating(shape->dtype));
}

static bool is_weight_cast(const struct trial *trial, const struct work_block *block)
{
    const struct shape *shape = shape_of(trial, block);
    const struct labelling *labelling = trial->labelling;
    uint64_t wide = 2 * shape->requested;
    uint32_t id = 0;
    return origin_at(trial, block)->evidence & SEEN_AUTOCAST && dtype_size(shape->dtype) == 2 &&
           intern_find(&labelling->sizes, &wide, sizeof wide, &id) &&
           labelling->classes[id].weights;
}

/* The last batch of values that a layer made. */
static void find_output(struct trial *trial)
{
    const struct work_block *blocks = trial->round->blocks.items;
    trial->output = trial->past_loss = STILL_LIVE;
    for (uint32_t time = 0; time < trial->round->blocks.count; time++) {
        const struct work_block *block = &blocks[time];
        const struct shape *shape = shape_of(trial, block);
        uint64_t evidence = origin_at(trial, block)->evidence;
        if (block->work == WORK_BACKWARD && evidence & SEEN_MATMUL)
            trial->past_loss = MIN(trial->past_loss, time);
        if ((block->work == WORK_FORWARD || block->work == WORK_INFERENCE) &&
            (evidence & (SEEN_MODULE_CALL | SEEN_LOSS)) == SEEN_MODULE_CALL && shape->rank >= 2 &&
            !is_weight_cast(trial, block))
            trial->output = time;
    }
    if (trial->output == STILL_LIVE)
        return;
    trial->batch = shape_of(trial, &blocks[trial->output])->dims[0];
    if (trial->round->failed && !trial->round->bytes[WORK_BACKWARD])
        trial->output = STILL_LIVE;
}

static bool is_like_output(const struct trial *trial, size_t time)
{
    if (trial->output == STILL_LIVE || time < trial->output)
        return false;
    const struct work_block *blocks = trial->round->blocks.items;
    const struct shape *shape = shape_of(trial, &blocks[time]);
    const struct shape *output = shape_of(trial, &blocks[trial->output]);
    return shape->elements == output->elements || shape->requested == output->requested;
}

struct candidate {
    uint32_t time, dies;
};

COMPARATOR(by_likelihood, struct candidate, COMPARE(b->dies, a->dies) ?: COMPARE(b->time, a->time))

/* A size has as many gradients as weights. They are those of backward's blocks that live longest,
 * as they wait for the update. */
static void find_gradients(const struct trial *trial)
{
    const struct work_block *blocks = trial->round->blocks.items;
    ARRAY(struct candidate) candidates = {0};
    for (uint32_t time = 0; time < trial->round->blocks.count; time++) {
        const struct work_block *block = &blocks[time];
        if (block->work == WORK_BACKWARD && !label_at(trial, time)->verdict &&
            !(origin_at(trial, block)->evidence & SEEN_MODULE_CALL) &&
            is_weight_sized(trial, block))
            *ARRAY_PUSH(&candidates) = (struct candidate){time, block->dies};
    }
    ARRAY_SORT(&candidates, by_likelihood);
    ARRAY_FOREACH (candidate, &candidates) {
        struct size_class *class = size_class_of(trial->labelling, blocks[candidate->time].shape);
        if (class->left[0]++ < class->weights)
            label_at(trial, candidate->time)->verdict = VERDICT_WEIGHTS_GRADIENT;
    }
    ARRAY_FOREACH (candidate, &candidates)
        size_class_of(trial->labelling, blocks[candidate->time].shape)->left[0] = 0;
    ARRAY_FREE(&candidates);
}

/* `backward` is the time at which the next backward phase begins. */
static enum verdict judge_forward(const struct trial *trial, size_t time, uint32_t backward)
{
    const struct work_block *block = &trial->round->blocks.items[time];
    if (is_weight_cast(trial, block))
        return VERDICT_AUTOCAST_WEIGHT;
    if (time == trial->output)
        return VERDICT_MODEL_OUTPUT;
    if (origin_at(trial, block)->evidence & SEEN_LOSS || is_like_output(trial, time))
        return VERDICT_LOSS;
    if (!trial->trains)
        return VERDICT_INFERENCE;
    if (block->dies == STILL_LIVE)
        return VERDICT_HELD_FROM_FORWARD;
    return block->dies > backward && block->phase == PHASE_FORWARD ? VERDICT_SAVED
                                                                   : VERDICT_FORWARD_SCRATCH;
}

/* `node` is the time of the next allocation for a gradient proper. */
static enum verdict judge_backward(const struct trial *trial, size_t time, uint32_t node)
{
    const struct work_block *block = &trial->round->blocks.items[time];
    if (origin_at(trial, block)->evidence & SEEN_MODULE_CALL ||
        origin_at(trial, block)->evidence & SEEN_RECOMPUTE)
        return is_weight_cast(trial, block) ? VERDICT_AUTOCAST_WEIGHT
               : block->dies > node         ? VERDICT_RECOMPUTED
                                            : VERDICT_BACKWARD_SCRATCH;
    return time < trial->past_loss && is_like_output(trial, time) ? VERDICT_LOSS
                                                                  : VERDICT_BACKWARD_SCRATCH;
}

static enum verdict judge_other(const struct trial *trial, const struct work_block *block)
{
    const struct shape *shape = shape_of(trial, block);
    if (shape->rank >= 1 && shape->elements > 1 &&
        origin_at(trial, block)->evidence & SEEN_BATCH_LOADING)
        return VERDICT_BATCH;
    return block->dies == STILL_LIVE ? VERDICT_NO_EVIDENCE : VERDICT_SHORT_LIVED;
}

static enum verdict judge(const struct trial *trial, size_t time, uint32_t backward, uint32_t node)
{
    const struct work_block *block = &trial->round->blocks.items[time];
    if (block->work == WORK_TUNING)
        return VERDICT_AUTOTUNING;
    if (origin_at(trial, block)->evidence & SEEN_WORKSPACE)
        return VERDICT_LIBRARY_WORKSPACE;
    if (origin_at(trial, block)->evidence & SEEN_COMMUNICATION)
        return VERDICT_COLLECTIVE;
    if (origin_at(trial, block)->evidence & SEEN_BATCH_LOADING)
        return judge_other(trial, block);
    if (block->work == WORK_FORWARD || block->work == WORK_INFERENCE)
        return judge_forward(trial, time, backward);
    if (block->work == WORK_BACKWARD)
        return judge_backward(trial, time, node);
    if (block->work == WORK_UPDATE)
        return VERDICT_OPTIMIZER_SCRATCH;
    return judge_other(trial, block);
}

void round_judge(struct labelling *labelling)
{
    const struct round *round = &labelling->round;
    struct trial trial = {labelling, round, .trains = round_trains(round)};
    find_output(&trial);
    find_gradients(&trial);
    uint32_t backward = (uint32_t)round->blocks.count - 1, node = backward;
    for (size_t time = round->blocks.count; time-- > 0;) {
        const struct work_block *block = &round->blocks.items[time];
        struct label *label = label_at(&trial, time);
        label->phase = block->phase;
        if (!label->verdict)
            label->verdict = (uint8_t)judge(&trial, time, backward, node);
        labelling->latest[block->stack] = label->verdict;
        if (block->phase == PHASE_BACKWARD)
            backward = (uint32_t)time;
        if (block->work == WORK_BACKWARD &&
            !(origin_at(&trial, block)->evidence & (SEEN_MODULE_CALL | SEEN_RECOMPUTE)))
            node = (uint32_t)time;
    }
}
