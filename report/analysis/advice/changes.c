#include "report/analysis/advice/changes.h"

#include <math.h>

#include "report/analysis/advice/units.h"
#include "report/analysis/formula/state.h"

/* A unit keeps its output for the next one, and makes all else again when its backward begins. */
static void checkpoint_unit(struct plan *plan, const struct unit_run *unit,
                            const struct unit_run *next)
{
    for (size_t i = unit->first; i <= unit->last; i++) {
        const struct sample_block *block = &plan->sample->blocks.items[i];
        double bytes = (double)block->bytes;
        if (block == unit->output && next && next->backward_end > block->dies) {
            plan_add(plan, bytes, block->dies, next->backward_end);
            continue;
        }
        bool is_cast = block->bucket == BUCKET_WEIGHT_CAST;
        bool held = block->bucket == BUCKET_ACTIVATION || block->bucket == BUCKET_TEMPORARY;
        if (block == unit->output || !(held || is_cast))
            continue;
        /* Autocast's cache holds its copies to the end of the forward pass. */
        uint32_t dropped = is_cast ? unit->pass->forward_end : unit->forward_end;
        plan_add(plan, -bytes, dropped, block->freed_after ? unit->backward_start : block->dies);
    }
}

size_t plan_checkpointing(struct plan *plan)
{
    /* Segments of the square root's length hold least: as many boundaries as tensors in one. */
    size_t saves_each = (size_t)ceil(sqrt((double)units_saved_per_pass(plan)));
    unit_list units = units_find(plan, saves_each ?: 1);
    ARRAY_FOREACH (block, &plan->sample->blocks)
        plan_keep(plan, block, 1);
    for (size_t i = 0; i < units.count; i++) {
        const struct unit_run *unit = &units.items[i];
        checkpoint_unit(plan, unit,
                        i + 1 < units.count && unit[1].pass == unit->pass ? unit + 1 : NULL);
    }
    size_t count = units.count / plan->passes.count;
    ARRAY_FREE(&units);
    return count;
}

void plan_accumulation(struct plan *plan, double share)
{
    const struct sample *sample = plan->sample;
    ARRAY_FOREACH (block, &sample->blocks) {
        bool is_batch = block->bucket == BUCKET_INPUT && block->verdict == VERDICT_BATCH;
        if (block->bucket == BUCKET_GRADIENT && block->born) {
            /* In the second pass it is there already, and the new one is added to it at once. */
            plan_add(plan, (double)block->bytes, 0, block->dies);
            plan_add(plan, (double)block->bytes, block->born, block->born + 2);
        } else if (block->bucket != BUCKET_GRADIENT || block->dies > sample->backward_end) {
            plan_keep(plan, block, is_batch || plan_block_follows_batch(plan, block) ? share : 1);
        }
    }
}

void plan_optimizer(struct plan *plan, enum optimizer lighter)
{
    const struct sample *sample = plan->sample;
    struct optimizer_scratch scratch = {lighter, KERNEL_LOOP, 0, 0};
    double saved = 0;
    ARRAY_FOREACH (group, &plan->traits->trained) {
        struct extent extent = extent_of(group->shape);
        saved += (double)group->count *
                 (optimizer_state_bytes(plan->traits->job.optimizer, extent, group->shape->dtype) -
                  optimizer_state_bytes(lighter, extent, group->shape->dtype));
    }
    /* The rest of the bucket, such as master weights or an average, stays. */
    double remains = fmax(0, 1 - saved / (double)plan->traits->state_bytes);
    ARRAY_FOREACH (block, &sample->blocks) {
        if (block->bucket == BUCKET_GRADIENT && block_is_live(block, sample->backward_end))
            optimizer_scratch_add(&scratch, (double)block->bytes);
        if (block->bucket != BUCKET_TEMPORARY || block->phase != PHASE_OPTIMIZER)
            plan_keep(plan, block, block->bucket == BUCKET_OPTIMIZER ? remains : 1);
    }
    /* The update comes when backward has freed all that it will. */
    uint32_t update = sample->backward_end;
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->freed_after && block->bucket != BUCKET_GRADIENT && block->dies > update)
            update = block->dies;
    plan_add(plan, scratch.bytes, update, update + 1);
}
