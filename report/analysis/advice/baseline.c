#include "report/analysis/advice/baseline.h"

#include <string.h>

/* With fewer classes than a layer has features, logits are no larger than any activation. */
#define SMALLEST_VOCABULARY 2048

static void find_passes(struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    struct training_pass *pass = NULL;
    for (size_t i = 0; i < sample->blocks.count; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (block->phase == PHASE_FORWARD && (!pass || pass->backward_end > pass->forward_end)) {
            pass = ARRAY_PUSH(&baseline->passes);
            *pass = (struct training_pass){.first = i, .start = block->born};
        }
        if (!pass || (block->phase != PHASE_FORWARD && block->phase != PHASE_BACKWARD))
            continue;
        baseline->guesses_backward |=
            sample->projected && block->phase == PHASE_BACKWARD && !block->stack;
        pass->end = i + 1;
        pass->backward_end = block->born + 1;
        if (block->phase == PHASE_FORWARD)
            pass->forward_end = block->born + 1;
    }
}

/* The update comes when backward has freed all that it will. */
static uint32_t find_update(const struct sample *sample)
{
    uint32_t update = sample->backward_end;
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->freed_after && block->bucket != BUCKET_GRADIENT && block->dies > update)
            update = block->dies;
    return update;
}

/* The output layer is a matrix with a row for each word. A width that a layer reads is none. */
static bool is_vocabulary(const struct traits *traits, uint64_t width)
{
    bool is_made = false, is_read = false;
    ARRAY_FOREACH (group, &traits->weights) {
        is_made |= group->shape->rank == 2 && group->shape->dims[0] == width;
        is_read |= group->shape->rank == 2 && group->shape->dims[1] == width;
    }
    return is_made && !is_read;
}

static const struct shape *find_logits(const struct sample *sample, const struct traits *traits)
{
    const struct shape *logits = NULL;
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct shape *shape = block_shape(sample, block);
        if (block->bucket != BUCKET_OUTPUT || shape->rank < 2 || !dtype_is_floating(shape->dtype) ||
            shape->dims[shape->rank - 1] < SMALLEST_VOCABULARY ||
            (logits && logits->elements >= shape->elements))
            continue;
        if (is_vocabulary(traits, shape->dims[shape->rank - 1]))
            logits = shape;
    }
    return logits;
}

/* Give or take the shift by one token, and the flattening that a loss does. */
static bool is_like_logits(const struct shape *shape, const struct shape *logits)
{
    bool has_vocabulary = false;
    for (int axis = 0; logits && axis < shape->rank; axis++)
        has_vocabulary |= shape->dims[axis] == logits->dims[logits->rank - 1];
    return has_vocabulary && dtype_is_floating(shape->dtype) &&
           2 * shape->elements > logits->elements && shape->elements < 2 * logits->elements;
}

/* A 4-bit weight is a column of bytes, which each product unpacks. */
static bool is_made_from_weight(const struct traits *traits, const struct shape *shape)
{
    if (traits->job.weight_bits == 4 && shape->rank == 2)
        ARRAY_FOREACH (group, &traits->weights)
            if (group->shape->dtype == DTYPE_UINT8 && group->shape->rank == 2 &&
                2 * group->shape->elements == shape->elements)
                return true;
    return traits_weight_like(traits, shape);
}

/* Masks and tables of positions are broadcast over the batch. */
static bool has_batch(const struct shape *shape, uint64_t batch)
{
    if (shape->rank < 0 || batch < 2)
        return true;
    bool is_named = false;
    for (int axis = 0; axis < shape->rank; axis++)
        is_named |= shape->dims[axis] == batch;
    return is_named || (shape->rank && shape->dims[0] > 1 && shape->elements % batch == 0);
}

/* As in a contrastive loss. A batch that is also a layer's width may be so by chance. */
static bool pairs_samples(const struct baseline *baseline, const struct shape *shape)
{
    if (shape->rank != 2 || shape->dims[0] != baseline->batch || shape->dims[1] != baseline->batch)
        return false;
    ARRAY_FOREACH (group, &baseline->traits->weights)
        for (int axis = 0; axis < group->shape->rank; axis++)
            if (group->shape->dims[axis] == baseline->batch)
                return false;
    return true;
}

static bool follows_batch(const struct baseline *baseline, const struct sample_block *block)
{
    const struct sample *sample = baseline->sample;
    const struct shape *shape = block_shape(sample, block);
    bool is_result = block->bucket == BUCKET_ACTIVATION || block->bucket == BUCKET_OUTPUT;
    bool is_scratch = block->bucket == BUCKET_TEMPORARY;
    /* Instance norm is a batch norm of one sample, with the batch folded into its channels. */
    const char *maker = block_origin(sample, block)->operator_name;
    bool is_folded = strstr(maker, "instance_norm") || strstr(maker, "BatchNormBackward");
    /* One that was resized has the shape of an earlier batch. */
    if (!block->projected && !(is_folded && shape->rank > 2) && !has_batch(shape, baseline->batch))
        return false;
    if (block->bucket == BUCKET_INPUT)
        return block->verdict == VERDICT_BATCH;
    /* What earlier steps left behind for good is a leak, and no change cures it. */
    if (!block->born)
        return is_result && (block->dies < sample->last_allocation || !baseline->traits->trains);
    if (block->phase == PHASE_INFERENCE)
        return is_result && (sample->inference_recurs || !baseline->traits->trains);
    if (block->phase != PHASE_FORWARD && block->phase != PHASE_BACKWARD)
        return is_result;
    return is_result || (is_scratch && !is_made_from_weight(baseline->traits, shape));
}

static void mark_frozen(struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    const weight_groups *trained = &baseline->traits->trained;
    AUTO_FREE uint64_t *matched = xcalloc(trained->count + 1, sizeof *matched);
    uint32_t time = sample->backward_end ?: sample->last_allocation;
    for (size_t i = 0; i < sample->blocks.count; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        const struct shape *shape = block_shape(sample, block), *logits = baseline->logits;
        if (block->bucket != BUCKET_PARAMETER || block->is_stale || !block_is_live(block, time) ||
            shape->rank < 2 || !dtype_is_floating(shape->dtype))
            continue;
        size_t group = 0;
        while (group < trained->count && (matched[group] == trained->items[group].count ||
                                          trained->items[group].shape->elements != shape->elements))
            group++;
        if (group < trained->count) {
            matched[group]++;
            continue;
        }
        baseline->marks[i] |= MARK_FROZEN;
        if (block_origin(sample, block)->evidence & SEEN_EMBEDDING ||
            (logits && shape->dims[0] == logits->dims[logits->rank - 1]))
            baseline->marks[i] |= MARK_TABLE;
    }
}

static void mark_blocks(struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    for (size_t i = 0; i < sample->blocks.count; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (!follows_batch(baseline, block))
            continue;
        baseline->marks[i] |= MARK_OF_BATCH;
        if (pairs_samples(baseline, block_shape(sample, block)))
            baseline->marks[i] |= MARK_OF_PAIRS;
        if (is_like_logits(block_shape(sample, block), baseline->logits))
            baseline->marks[i] |= MARK_OF_LOGITS;
        uint32_t python = block_origin(sample, block)->python;
        if (strstr(stack_frame(sample->catalog, python)->file, "cache_utils.py"))
            baseline->marks[i] |= MARK_OF_KV_CACHE;
    }
}

void baseline_init(struct baseline *baseline, const struct device_report *device)
{
    const struct theory_report *theory = device->theory;
    const struct sample *sample = &theory->sample;
    *baseline = (struct baseline){
        .sample = sample,
        .traits = &theory->traits,
        .inventory = device->model.inventory,
        .batch = theory->traits.job.batch,
        .update = find_update(sample),
        .marks = xcalloc(sample->blocks.count + 1, sizeof *baseline->marks),
        .logits = find_logits(sample, &theory->traits),
    };
    if (theory->traits.trains)
        find_passes(baseline);
    mark_blocks(baseline);
    mark_frozen(baseline);
    units_find(baseline, &theory->layers);
}

void baseline_deinit(struct baseline *baseline)
{
    ARRAY_FREE(&baseline->passes);
    ARRAY_FREE(&baseline->units);
    ARRAY_FREE(&baseline->shards);
    free(baseline->marks);
}
