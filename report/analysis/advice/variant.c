#include "report/analysis/advice/variant.h"

#include <string.h>

#include "report/analysis/advice/subject.h"

struct variant variant_of(const struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    struct variant variant = {.baseline = baseline, .update = baseline->update};
    ARRAY_FOREACH (block, &sample->blocks) {
        /* After its last allocation a process may be freeing all on its way out. */
        bool stays = block->dies == SAMPLE_STILL_LIVE ||
                     (block->dies > sample->last_allocation && !block->born);
        *ARRAY_PUSH(&variant.pieces) = (struct piece){
            .bytes = (double)block_request(sample, block),
            .born = block->born,
            .dies = stays ? INFINITY : (double)block->dies,
            .block = block,
            .bucket = block->bucket,
            .phase = block->phase,
            .marks = (uint8_t)marks_of(baseline, block),
        };
    }
    return variant;
}

struct variant variant_copy(const struct variant *variant)
{
    struct variant copy = {.baseline = variant->baseline, .update = variant->update};
    if (variant->pieces.count) {
        ARRAY_AT(&copy.pieces, variant->pieces.count - 1);
        memcpy(copy.pieces.items, variant->pieces.items,
               variant->pieces.count * sizeof *variant->pieces.items);
    }
    return copy;
}

void variant_deinit(struct variant *variant)
{
    ARRAY_FREE(&variant->pieces);
}

void variant_change(struct variant *variant, const struct changes *changes)
{
    const struct baseline *baseline = variant->baseline;
    const struct traits *traits = baseline->traits;
    uint64_t parts = changes->of[CHANGE_ACCUMULATION];
    if (changes->of[CHANGE_FROZEN_16BIT])
        variant_frozen_16_bits(variant);
    if (changes->of[CHANGE_FROZEN_4BIT])
        variant_frozen_4_bits(variant);
    if (parts)
        variant_smaller_batch(variant, (double)part_of_batch(baseline->batch, parts) /
                                           (double)baseline->batch);
    if (changes->of[CHANGE_CHUNKED_LOSS])
        variant_chunked_loss(variant, changes->of[CHANGE_CHUNKED_LOSS]);
    if (changes->of[CHANGE_CHECKPOINTING])
        variant_checkpointing(variant, changes->of[CHANGE_CHECKPOINTING]);
    if (changes->of[CHANGE_LIGHTER_OPTIMIZER])
        variant_optimizer(variant, lighter_optimizer(traits->job.optimizer));
    else if (changes->of[CHANGE_FUSED_OPTIMIZER])
        variant_fused_optimizer(variant);
    if (changes->of[CHANGE_SHARDING])
        variant_sharding(variant, changes->of[CHANGE_SHARDING]);
    if (parts && !traits->job.accumulation)
        variant_accumulation(variant);
}
