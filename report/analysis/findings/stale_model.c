/* An earlier fold's or trial's model that is still on the GPU. */
#include <inttypes.h>

#include "report/analysis/findings/holder_words.h"
#include "report/base/size.h"

struct change {
    uint64_t event;
    int64_t bytes;
};

COMPARATOR(by_time, struct change, COMPARE(a->event, b->event) ?: COMPARE(a->bytes, b->bytes))

/* In a run that died, the failure. */
static uint64_t worst_event(const struct context *context)
{
    const struct model *model = &context->device->model;
    if (context->died)
        return context->worst->mark.event;
    ARRAY(struct change) changes = {0};
    ARRAY_FOREACH (block, &model->stale.blocks) {
        uint64_t from = MAX(block->from, model->totals.first_event);
        if (from >= MIN(block->until, model->totals.end_event))
            continue;
        *ARRAY_PUSH(&changes) = (struct change){from, (int64_t)block->bytes};
        *ARRAY_PUSH(&changes) = (struct change){block->until, -(int64_t)block->bytes};
    }
    ARRAY_SORT(&changes, by_time);
    struct change now = {0}, most = {model->totals.first_event, 0};
    ARRAY_FOREACH (change, &changes) {
        now = (struct change){change->event, now.bytes + change->bytes};
        most = now.bytes > most.bytes ? now : most;
    }
    ARRAY_FREE(&changes);
    return most.event;
}

static bool is_stale(const struct kept_blocks *held, const struct sighting *sighting,
                     const void *data)
{
    (void)sighting, (void)data;
    return held->is_stale;
}

static char *word_advice(const struct finding *finding, const struct context *context)
{
    const struct holder *holder = &finding->holder;
    if (!holder->path)
        return word_no_holder(context);
    char *release = word_release(holder);
    if (release)
        return release;
    if (is_outside_python(holder->listed))
        return xstrdup("No Python variable leads to them. Before the next model is built, call "
                       "`zero_grad()` on the old one and move it with `.cpu()`.");
    if (holder->listed->traits & HOLDER_IS_COLLECTION)
        return xasprintf("Keep scores in `%s`, or weights on the CPU, and nothing that leads to "
                         "the model or its optimizer.",
                         holder->path);
    return xasprintf("Let go of `%s` before the next model is built: `del` it with its optimizer "
                     "and scheduler, or run each trial in a function of its own.",
                     holder->path);
}

DETECTOR(stale_model)
{
    const struct stale_models *stale = &context->device->model.stale;
    uint64_t event = worst_event(context), bytes = 0, weights = 0, models = 0;
    AUTO_FREE bool *is_there = xcalloc(stale->models.count, sizeof *is_there);
    const struct stale_block *largest = NULL;
    ARRAY_FOREACH (block, &stale->blocks) {
        if (event < block->from || event >= block->until)
            continue;
        bytes += block->bytes;
        weights += block->is_weight ? block->bytes : 0;
        models += !is_there[block->model];
        is_there[block->model] = true;
        if (!largest ||
            (block->is_weight - largest->is_weight ?: COMPARE(block->bytes, largest->bytes)) > 0)
            largest = block;
    }
    if (!largest || !is_worth_a_change(context, bytes))
        return;
    struct finding *finding = finding_add(context, bytes, largest->stack);
    struct found_holder found = holder_with_most(context->device->holders, is_stale, NULL);
    finding_set_holder(finding, context, &found);
    AUTO_FREE char *holding = found.holder ? word_holding(finding, &found) : NULL;
    AUTO_FREE char *rest = bytes > weights ? xasprintf(" and %s of optimizer state and gradients",
                                                       SIZE(bytes - weights))
                                           : NULL;
    const struct stale_model *model = &stale->models.items[largest->model];
    bool is_open = models == 1 && model->may_be_needed;
    finding->summary =
        xasprintf("%" PRIu64 " earlier model%s (%s) %s %s of "
                  "weights%s stay on the GPU.%s%s%s",
                  models, models == 1 ? "" : "s", model->class_name,
                  is_open ? "was still there when another was built: its"
                          : "never ran again once the next was built, yet",
                  SIZE(weights), rest ?: "", holding ? " " : "", holding ?: "", holding ? "." : "");
    AUTO_FREE char *advice = word_advice(finding, context);
    finding->advice = xasprintf(
        "%s%s", is_open ? "If the new one is a copy, use the first in its place. Otherwise: " : "",
        advice);
    finding_set(finding, "models", models);
}
