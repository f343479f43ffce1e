/* DistributedDataParallel's buckets, beside gradients that could live in them. */
#include "report/analysis/core/cures.h"
#include "report/analysis/findings/context.h"
#include "report/analysis/findings/peak_without.h"
#include "report/base/size.h"

struct bucket_walk {
    struct peak_without without;
    uint64_t buckets, gradients; /* live bytes */
    uint64_t most_twice;         /* that were held in both */
    uint64_t replaced;           /* gradients that backward itself freed */
    uint32_t stack;              /* that made the first bucket */
};

static void *start(const struct context *context)
{
    const struct model *model = &context->device->model;
    if (!(model->evidence & SEEN_DDP_BUCKET) || !model->backward_passes)
        return NULL;
    return xcalloc(1, sizeof(struct bucket_walk));
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct bucket_walk *walk = state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->verdict == VERDICT_LEFT_BY_BACKWARD) {
            walk->gradients += live_change(event);
            if (event->kind == EVENT_FREE && event->flags & EVENT_IN_BACKWARD)
                walk->replaced += event->bytes;
        } else if (event->verdict == VERDICT_COLLECTIVE &&
                   context_evidence(context, event->stack) & SEEN_DDP_BUCKET) {
            walk->buckets += live_change(event);
            walk->stack = walk->stack ?: event->stack;
        }
        uint64_t twice = MIN(walk->buckets, walk->gradients);
        if (twice > walk->most_twice && context->in_window)
            walk->most_twice = twice;
        peak_without_apply(&walk->without, context, event, twice);
    }
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct bucket_walk *walk = state;
    /* With the option on, gradients made under no_sync() are swapped for views in the backward
     * pass that reduces them. */
    bool is_on = 2 * walk->replaced >= walk->most_twice;
    if (is_on || !is_worth_a_change(context, walk->most_twice))
        return;
    uint64_t gain = peak_without_gain(&walk->without, context);
    struct finding *finding = finding_add(context, walk->most_twice, walk->stack);
    AUTO_FREE char *effect =
        is_worth_a_change(context, gain)
            ? xasprintf("With one copy, the peak would be about %s lower.", SIZE(gain))
            : xstrdup("The peak comes before backward has made them, so one copy would relieve "
                      "only the optimizer's step.");
    finding->summary = xasprintf("DDP's buckets hold a second copy of the gradients. %s", effect);
    finding->advice = cure_words(CURE_BUCKET_VIEW, context_evidence(context, walk->stack), NULL);
    finding_set(finding, "peak_saving", gain);
}

const struct detector ddp_copy_detector = {start, consume, finish};
