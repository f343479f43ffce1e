/* Puts a leak into words. */
#include <inttypes.h>
#include <math.h>

#include "report/analysis/cache/failure.h"
#include "report/analysis/device/device_memory.h"
#include "report/analysis/findings/holder_words.h"
#include "report/analysis/findings/leak.h"
#include "report/base/size.h"
#include "report/read/shape_text.h"

/* What the allocator could still get for tensors at the peak, or 0 where that is unknown. */
static uint64_t room_left(const struct context *context)
{
    const struct device_report *device = context->device;
    if (has_fixed_pool(device, device->model.totals.reserved.bytes))
        return less_or_zero(device->model.totals.reserved.bytes, context_peak(context));
    const struct device_memory *memory = context->device->memory;
    uint64_t others =
        memory ? memory->outside + memory->parts.other_processes + memory->parts.system : 0;
    return less_or_zero(context->device->info->total_bytes, context_peak(context) + others);
}

static bool fits_at_its_bound(const struct leak *leak, const struct context *context)
{
    return leak->will_reach && leak->will_reach <= leak->sum.bytes + room_left(context);
}

uint64_t leak_steps_left(const struct leak *leak, const struct context *context)
{
    /* The old tensor and the new one are there together. */
    double per_step = leak->sum.per_step * (leak->sum.concatenated ? 2 : 1);
    if (!leak->sum.endless || context->died || per_step < 1 || fits_at_its_bound(leak, context))
        return 0;
    return (uint64_t)ceil((double)room_left(context) / per_step);
}

/* The layers of a model can share a stack, so its latest shape need not be the one that is kept. */
static uint32_t piled_shape(const struct leak *leak, const struct context *context)
{
    uint32_t shape = 0;
    uint64_t bytes = 0;
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        if (holding->block.stack != leak->largest.stack || holding->count < 2)
            continue;
        shape = shape ?: holding->block.shape;
        bytes += holding->block.shape == shape ? holding->bytes : 0;
    }
    return 2 * bytes > leak->largest.bytes ? shape : 0;
}

static char *word_what(const struct leak *leak, const struct context *context)
{
    const struct catalog *catalog = context->device->catalog;
    if (leak->holds_graph)
        return xstrdup("The autograd graphs of this call pile up, with all their activations");
    uint32_t shape = leak->largest.concatenated ? leak->largest.shape : piled_shape(leak, context);
    if (context_shape(context, shape)->rank == SHAPE_UNKNOWN_RANK)
        return xstrdup("What this line allocates piles up");
    return xasprintf(leak->largest.concatenated ? "A tensor is concatenated again and again, to %s"
                                                : "Tensors from this line (%s) pile up",
                     SHAPE(catalog, shape));
}

static char *word_outlook(const struct leak *leak, const struct context *context)
{
    uint64_t steps_left = leak_steps_left(leak, context);
    if (leak->sum.at_failure)
        return xstrdup("until the GPU ran out of memory.");
    if (leak->will_reach && !steps_left)
        return xasprintf("until it has its %" PRIu64 " entries: it will reach %s.",
                         leak->found.holder->bound, SIZE(leak->will_reach));
    if (!leak->sum.endless)
        return xstrdup("until the loop ends, so a longer loop needs more.");
    if (!steps_left)
        return xstrdup("and it never stops.");
    if (!leak_is_fast(leak, context))
        return xstrdup("which will not fill the GPU. But unless they are detached, each keeps its "
                       "graph in the host's memory.");
    /* After a gap, the number of the last step is unknown. */
    if (context->gaps)
        return xasprintf("and at this rate the GPU is full in about %" PRIu64 " more steps.",
                         steps_left);
    return xasprintf("and at this rate the GPU is full at about step %" PRIu64 ".",
                     context->step + steps_left);
}

/* A result of the user's own model is made deep inside it, but kept where the model is called. */
static char *word_call(const struct leak *leak, const struct context *context)
{
    struct device_report *device = context->device;
    const struct origin *origin = origin_of(device->origins, leak->largest.stack);
    uint32_t call = user_call_of(context, leak->largest.stack);
    if (leak->holds_graph || !call || call == origin->user)
        return xstrdup("");
    struct code_line line = code_line_of(device->source, stack_frame(device->catalog, call));
    return xasprintf(" They come from the call at %s:%" PRIu32 ".", line.short_file, line.line);
}

/* What follows the holder and its pace. */
static char *word_contents(const struct leak *leak, const struct context *context,
                           const char *reason)
{
    uint32_t shape = leak->largest.concatenated ? leak->largest.shape : piled_shape(leak, context);
    bool has_shape = context_shape(context, shape)->rank != SHAPE_UNKNOWN_RANK;
    AUTO_FREE char *bound =
        leak->will_reach && (leak->sum.at_failure || leak_steps_left(leak, context))
            ? xasprintf(" With its %" PRIu64 " entries it would reach %s.",
                        leak->found.holder->bound, SIZE(leak->will_reach))
            : xstrdup("");
    if (reason || !has_shape || leak->holds_graph)
        return xasprintf("%s%s%s", bound, reason ? " " : "", reason ?: "");
    return xasprintf(leak->largest.concatenated
                         ? "%s A tensor is concatenated again and again, to %s."
                         : "%s Tensors from this line (%s) pile up in it.",
                     bound, SHAPE(context->device->catalog, shape));
}

static char *word_summary(const struct leak *leak, const struct context *context,
                          const struct finding *finding, uint64_t rate, const char *reason)
{
    const char *unit = leak->sum.per_step > 0 ? "step" : context->loopless ? "round" : "batch";
    AUTO_FREE char *outlook = word_outlook(leak, context);
    AUTO_FREE char *call = word_call(leak, context);
    if (!leak->found.holder) {
        AUTO_FREE char *what = word_what(leak, context);
        return xasprintf("%s: %s more each %s, %s%s%s%s", what, SIZE(rate), unit, outlook, call,
                         reason ? " " : "", reason ?: "");
    }
    AUTO_FREE char *holding = word_holding(finding, &leak->found);
    AUTO_FREE char *contents = word_contents(leak, context, reason);
    return xasprintf("%s: %s more each %s, %s%s%s", holding, SIZE(rate), unit, outlook, contents,
                     call);
}

void leak_report(const struct leak *leak, const struct context *context)
{
    const struct growth *sum = &leak->sum;
    bool by_step = sum->per_step > 0;
    uint64_t rate = (uint64_t)llround(by_step ? sum->per_step : sum->per_visit);
    uint32_t stack = leak_is_of_create_graph(leak) ? leak->signs->creating.stack : sum->stack;
    struct finding *finding = leak->holds_graph ? finding_add_at_call(context, sum->bytes, stack)
                                                : finding_add(context, sum->bytes, stack);
    finding_set_holder(finding, context, &leak->found);
    struct leak_cause cause = leak_cause_of(leak, context, &finding->holder);
    finding->summary = word_summary(leak, context, finding, rate, cause.reason);
    finding->advice = cause.cure;
    free(cause.reason);
    finding->estimated = sum->estimated;
    finding_set(finding, by_step ? "bytes_per_step" : "bytes_per_batch", rate);
    if (leak->will_reach)
        finding_set(finding, "will_reach", leak->will_reach);
    uint64_t steps_left = leak_steps_left(leak, context);
    if (steps_left && !context->gaps)
        finding_set(finding, "fills_at_step", context->step + steps_left);
}
