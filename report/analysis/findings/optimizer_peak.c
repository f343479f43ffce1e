/* An optimizer that updates all parameters at once, and so holds one more copy of them. */
#include <string.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/findings/context.h"
#include "report/analysis/findings/peak_without.h"
#include "report/base/size.h"

/* The classes in torch.optim that take `fused=True`. */
#define FUSABLE " Adam AdamW SGD Adagrad "
/* Updating one parameter at a time takes two or three tensors of its size. */
#define MOST_BLOCKS_OF_ONE_PARAMETER 3

struct scratch_walk {
    struct peak_without without;
    uint64_t scratch;
};

static void *start(const struct context *context)
{
    return context->device->model.backward_passes ? xcalloc(1, sizeof(struct scratch_walk)) : NULL;
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct scratch_walk walk = *(struct scratch_walk *)state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->verdict == VERDICT_OPTIMIZER_SCRATCH)
            walk.scratch += live_change(event);
        peak_without_apply(&walk.without, context, event, walk.scratch);
    }
    *(struct scratch_walk *)state = walk;
}

static bool is_foreach(const struct context *context, uint32_t stack)
{
    static const char prefix[] = "_foreach_";
    const char *name = origin_of(context->device->origins, stack)->operator_name;
    return !strncmp(name, prefix, sizeof prefix - 1);
}

/* The innermost frame of an optimizer's method, or NULL for a loop that the user wrote. */
static const struct frame *optimizer_frame(const struct catalog *catalog, uint32_t stack)
{
    for (; stack; stack = stack_caller(catalog, stack))
        if (has_word(stack_frame(catalog, stack)->self_ancestry, "Optimizer"))
            return stack_frame(catalog, stack);
    return NULL;
}

static char *word_advice(const struct context *context, uint32_t stack)
{
    const struct frame *optimizer = optimizer_frame(context->device->catalog, stack);
    uint64_t evidence = context_evidence(context, stack);
    if (!optimizer || !strstr(optimizer->file, "torch/optim/"))
        return xstrdup("Update one parameter, or a few, at a time, and in place.");
    const char *name = optimizer->self_class;
    char *own = strcmp(name, "AdamW") ? NULL : cure_words(CURE_FUSED_ADAMW, evidence, NULL);
    bool fuses = has_word(FUSABLE, name);
    AUTO_FREE char *option = xasprintf("`%s` to %s", fuses ? "fused=True" : "foreach=False", name);
    AUTO_FREE char *change = cure_words(CURE_OPTIMIZER_OPTION, evidence, option);
    return own
               ?: xasprintf("%s, which %s.", change,
                            fuses ? "updates in place"
                                  : "is slower but updates one parameter at a time");
}

struct scratch {
    uint64_t bytes, blocks;
    uint32_t stack; /* of the largest holding */
};

static struct scratch scratch_at(const struct context *context)
{
    struct scratch scratch = {0};
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        if (holding->block.verdict != VERDICT_OPTIMIZER_SCRATCH)
            continue;
        scratch.stack = scratch.stack ?: holding->block.stack;
        scratch.bytes += holding->bytes;
    }
    ARRAY_FOREACH (holding, &context->worst->holdings)
        if (holding->block.stack == scratch.stack)
            scratch.blocks += holding->count;
    return scratch;
}

static void report_failure(const struct context *context, struct scratch scratch)
{
    uint32_t stack = context->failure.stack;
    if (!is_foreach(context, stack) || !(context_evidence(context, stack) & SEEN_OPTIMIZER))
        return;
    uint64_t whole = context->worst->mark.buckets[BUCKET_GRADIENT];
    uint64_t asked = scratch.bytes + context->failure.bytes;
    struct finding *finding = finding_add(context, whole > asked ? whole : asked, stack);
    finding->estimated = true;
    finding->summary = xstrdup("The run failed in the optimizer, which works on all parameters at "
                               "once and needs one more copy of them for that.");
    finding->advice = word_advice(context, stack);
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct scratch_walk *walk = state;
    struct scratch scratch = scratch_at(context);
    if (context->died) {
        report_failure(context, scratch);
        return;
    }
    uint64_t gain = peak_without_gain(&walk->without, context);
    bool all_at_once =
        is_foreach(context, scratch.stack) || scratch.blocks > MOST_BLOCKS_OF_ONE_PARAMETER;
    if (!all_at_once || !is_worth_a_change(context, gain))
        return;
    struct finding *finding = finding_add(context, scratch.bytes, scratch.stack);
    finding->summary = xasprintf("The peak is in the optimizer, which works on all parameters at "
                                 "once. Without its temporaries the peak would be %s lower.",
                                 SIZE(gain));
    finding->advice = word_advice(context, scratch.stack);
    finding_set(finding, "peak_saving", gain);
}

const struct detector optimizer_peak_detector = {start, consume, finish};
