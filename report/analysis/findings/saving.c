#include "report/analysis/findings/saving.h"

#include "report/analysis/findings/peak_without.h"
#include "report/analysis/theory/theory.h"

struct saving {
    cured_size *size;
    const void *cure;
    struct peak_without without;
    uint64_t spared, spared_at_failure;
};

static uint64_t spared_of(const struct saving *saving, const struct context *context,
                          struct live_block block)
{
    return less_or_zero(block.bytes, saving->size(saving->cure, context, &block));
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct saving *saving = state;
    for (const struct event *event = events; event < events + count; event++) {
        struct live_block block = {event->bytes, event->stack, event->shape, event->bucket,
                                   event->verdict};
        if (event->kind == EVENT_ALLOC)
            saving->spared += spared_of(saving, context, block);
        else if (event->kind == EVENT_FREE)
            saving->spared -= spared_of(saving, context, block);
        else if (event->kind == EVENT_OUT_OF_MEMORY)
            saving->spared_at_failure = saving->spared + spared_of(saving, context, block);
        peak_without_apply(&saving->without, context, event, saving->spared);
    }
}

static uint64_t saving_in_step(const struct saving *saving, const struct context *context,
                               const struct sample *step)
{
    struct change {
        uint64_t as_run, spared;
    };
    AUTO_FREE struct change *changes = xcalloc((size_t)step->end + 2, sizeof *changes);
    ARRAY_FOREACH (block, &step->blocks) {
        uint64_t spared = spared_of(saving, context,
                                    (struct live_block){block->bytes, block->stack, block->shape,
                                                        block->bucket, block->verdict});
        struct change *born = &changes[MIN(block->born, step->end)];
        struct change *dies = &changes[MIN(block->dies, step->end + 1)];
        *born = (struct change){born->as_run + block->bytes, born->spared + spared};
        *dies = (struct change){dies->as_run - block->bytes, dies->spared - spared};
    }
    uint64_t level = 0, spared = 0, peak = 0, cured_peak = 0;
    for (size_t time = 0; time <= step->end; time++) {
        level += changes[time].as_run;
        spared += changes[time].spared;
        peak = MAX(peak, level);
        cured_peak = MAX(cured_peak, level - spared);
    }
    return less_or_zero(peak, cured_peak);
}

uint64_t traced_saving(const struct context *context, cured_size *size, const void *cure)
{
    struct saving saving = {.size = size, .cure = cure};
    context_revisit(context, consume, &saving);
    return context->died ? saving.spared_at_failure : peak_without_gain(&saving.without, context);
}

uint64_t peak_saving(const struct context *context, cured_size *size, const void *cure)
{
    const struct sample *step = &context->device->theory->sample;
    if (!context->died || !step->projected)
        return traced_saving(context, size, cure);
    return saving_in_step(&(struct saving){.size = size, .cure = cure}, context, step);
}

const char *saving_caveat(const struct context *context)
{
    const struct need *need = context->device->need;
    return context->died && (!need || need->is_lower_bound) ? SAVING_MAY_BE_LARGER : "";
}
