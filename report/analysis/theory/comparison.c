#include "report/analysis/theory/comparison.h"

#include <string.h>

#include "report/analysis/step/traits.h"
#include "report/base/size.h"

typedef ARRAY(const struct sample_block *) block_list;

static void list_saved(const struct sample *sample, struct layer_call call, block_list *saved)
{
    /* What the forward pass only held, such as a KV cache that nobody keeps, dies before this. */
    uint32_t backward = sample->end;
    for (size_t i = sample->blocks.count; i-- > call.first;)
        if (sample->blocks.items[i].phase == PHASE_BACKWARD)
            backward = sample->blocks.items[i].born;
    for (size_t i = call.first; i <= call.last; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (block->bucket == BUCKET_ACTIVATION && block->dies > backward)
            *ARRAY_PUSH(saved) = block;
    }
}

static void add_tensor(struct layer_comparison *comparison, struct compared_tensor tensor)
{
    ARRAY_FOREACH (row, &comparison->tensors)
        if (row->term == tensor.term && row->dtype == tensor.dtype &&
            row->measured == tensor.measured && row->bytes / row->count == tensor.bytes &&
            row->saved_by == tensor.saved_by && !strcmp(row->operator_name, tensor.operator_name)) {
            row->count++;
            row->bytes += tensor.bytes;
            return;
        }
    size_t at = comparison->tensors.count;
    for (ARRAY_PUSH(&comparison->tensors);
         at && comparison->tensors.items[at - 1].term > tensor.term; at--)
        comparison->tensors.items[at] = comparison->tensors.items[at - 1];
    comparison->tensors.items[at] = tensor;
}

/* Both lists are in order of allocation, so a block takes the first free tensor of its kind. */
static void match_block(struct layer_comparison *comparison, const struct sample *sample,
                        const struct sample_block *block, const struct estimate *estimate,
                        bool *taken)
{
    const struct shape *shape = block_shape(sample, block);
    struct compared_tensor tensor = {
        .operator_name = block_origin(sample, block)->operator_name,
        .term = TERM_COUNT,
        .dtype = shape->dtype,
        .extent = shape->rank >= 0 ? extent_of(shape) : (struct extent){0},
        .count = 1,
        .bytes = block_request(sample, block),
        .measured = true,
    };
    for (size_t i = 0; i < estimate->saved.count && tensor.term == TERM_COUNT; i++) {
        const struct saved_tensor *expected = &estimate->saved.items[i];
        if (taken[i] || expected->bytes != tensor.bytes ||
            (shape->dtype && dtype_size(shape->dtype) != dtype_size(expected->dtype)))
            continue;
        taken[i] = true;
        tensor.term = expected->term;
        tensor.saved_by = expected->saved_by;
    }
    comparison->terms[tensor.term] += tensor.bytes;
    comparison->measured += tensor.bytes;
    add_tensor(comparison, tensor);
}

void comparison_init(struct layer_comparison *comparison, const struct sample *sample,
                     const struct layers *layers, const struct estimate *estimate)
{
    *comparison = (struct layer_comparison){0};
    size_t count = estimate->job.model.layers, chosen = (count - 1) / 2;
    if (!estimate->saved.count || chosen >= layers->calls.count)
        return;
    block_list saved = {0};
    if (estimate->job.checkpointing) {
        /* Backward comes to the layers last first. */
        struct layers again = layers_find(sample, true);
        size_t position = count + estimate->job.model.decoder_layers - 1 - chosen;
        if (position < again.calls.count)
            list_saved(sample, again.calls.items[position], &saved);
        ARRAY_FREE(&again.calls);
    }
    list_saved(sample, layers->calls.items[chosen], &saved);

    comparison->class_name = layers->class_name;
    comparison->number = chosen + 1;
    comparison->of = count;
    AUTO_FREE bool *taken = xcalloc(estimate->saved.count, sizeof *taken);
    ARRAY_FOREACH (block, &saved)
        match_block(comparison, sample, *block, estimate, taken);
    ARRAY_FREE(&saved);
    comparison->unexplained = comparison->terms[TERM_COUNT];
    for (size_t i = 0; i < estimate->saved.count; i++) {
        const struct saved_tensor *expected = &estimate->saved.items[i];
        if (taken[i] || !expected->bytes)
            continue;
        comparison->unexplained += expected->bytes;
        add_tensor(comparison, (struct compared_tensor){
                                   expected->made_by, expected->saved_by, expected->term,
                                   expected->dtype, expected->extent, 1, expected->bytes, false});
    }
    comparison->difference = distance(comparison->measured, estimate->textbook_layer);
}

void comparison_deinit(struct layer_comparison *comparison)
{
    ARRAY_FREE(&comparison->tensors);
}
