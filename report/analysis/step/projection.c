#include "report/analysis/step/projection.h"

#include <string.h>

#include "report/analysis/formula/estimate.h"

size_t projection_add(struct sample *draft, struct sample_block block)
{
    block.born = ++draft->end;
    block.dies = SAMPLE_STILL_LIVE;
    block.projected = true;
    *ARRAY_PUSH(&draft->blocks) = block;
    return draft->blocks.count - 1;
}

size_t projection_add_bytes(struct sample *draft, uint64_t bytes, uint32_t shape,
                            enum verdict verdict, enum phase phase)
{
    return projection_add(draft, (struct sample_block){.bytes = bytes,
                                                       .shape = shape,
                                                       .bucket = (uint8_t)verdict_bucket(verdict),
                                                       .verdict = (uint8_t)verdict,
                                                       .phase = (uint8_t)phase});
}

void projection_add_saved(struct sample *draft, double bytes, enum verdict verdict, uint32_t module)
{
    size_t added = projection_add_bytes(draft, estimate_bytes(bytes), 0, verdict, PHASE_FORWARD);
    draft->blocks.items[added].roles = BLOCK_SAVED;
    draft->blocks.items[added].module = module;
}

void projection_free(struct sample *draft, size_t block)
{
    draft->blocks.items[block].dies = ++draft->end;
}

void projection_make_resident(struct sample *draft, size_t block)
{
    draft->blocks.items[block].born = 0;
    draft->blocks.items[block].dies = SAMPLE_STILL_LIVE;
    draft->blocks.items[block].phase = PHASE_LOAD;
}

void projection_truncate(struct sample *draft, size_t count)
{
    draft->end = draft->blocks.items[count].born - 1;
    draft->blocks.count = count;
    ARRAY_FOREACH (block, &draft->blocks)
        if (block->dies > draft->end)
            block->dies = SAMPLE_STILL_LIVE;
}

uint64_t projection_live(const struct sample *draft, uint32_t time, uint64_t buckets[BUCKET_COUNT])
{
    uint64_t total = 0;
    memset(buckets, 0, BUCKET_COUNT * sizeof *buckets);
    ARRAY_FOREACH (block, &draft->blocks)
        if (block_is_live(block, time)) {
            buckets[block->bucket] += block->bytes;
            total += block->bytes;
        }
    return total;
}

uint32_t projection_peak(const struct sample *draft)
{
    AUTO_FREE uint64_t *change = xcalloc((size_t)draft->end + 1, sizeof *change);
    ARRAY_FOREACH (block, &draft->blocks) {
        change[block->born] += block->bytes;
        if (block->dies <= draft->end)
            change[block->dies] -= block->bytes;
    }
    uint64_t live = 0, most = 0;
    uint32_t peak = 0;
    for (uint32_t time = 0; time <= draft->end; time++) {
        live += change[time];
        if (live > most) {
            most = live;
            peak = time;
        }
    }
    return peak;
}

void projection_settle(struct sample *draft)
{
    __typeof__(draft->blocks) ordered = {0};
    ARRAY_FOREACH (block, &draft->blocks)
        if (!block->born && block->bytes)
            *ARRAY_PUSH(&ordered) = *block;
    draft->forward_start = draft->backward_start = draft->backward_end = 0;
    ARRAY_FOREACH (block, &draft->blocks) {
        if (!block->born || !block->bytes)
            continue;
        *ARRAY_PUSH(&ordered) = *block;
        draft->last_allocation = block->born;
        if (block->phase == PHASE_FORWARD)
            draft->forward_start = draft->forward_start ?: block->born;
        if (block->phase == PHASE_BACKWARD) {
            draft->backward_start = draft->backward_start ?: block->born;
            draft->backward_end = block->born;
        }
    }
    ARRAY_FREE(&draft->blocks);
    draft->blocks = ordered;
}
