/* Puts a leak into words. */
#include <inttypes.h>
#include <math.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/device/device_memory.h"
#include "report/analysis/findings/leak.h"
#include "report/base/size.h"
#include "report/read/shape_text.h"

/* What the allocator could still get for tensors at the peak, or 0 where that is unknown. */
static uint64_t room_left(const struct context *context)
{
    const struct device_memory *memory = context->device->memory;
    uint64_t others =
        memory ? memory->outside + memory->parts.other_processes + memory->parts.system : 0;
    return less_or_zero(context->device->info->total_bytes, context_peak(context) + others);
}

uint64_t leak_steps_left(const struct leak *leak, const struct context *context)
{
    /* The old tensor and the new one are there together. */
    double per_step = leak->sum.per_step * (leak->sum.concatenated ? 2 : 1);
    if (!leak->sum.endless || context->died || per_step < 1)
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

/* NULL where the words depend on the library in use. */
static const char *word_advice(const struct leak *leak, const struct context *context)
{
    const struct growth *growth = &leak->largest;
    const struct origin *origin = origin_of(context->device->origins, growth->stack);
    if (!origin->python)
        return "Free each allocation once the loop is done with it, or allocate once and reuse it.";
    if (leak->holds_graph && growth->inferring)
        return "A loss or an output is likely kept, as by `total += loss` or `append(loss)`, and "
               "keeps its graph. Keep `loss.item()`, and run the call under `torch.no_grad()` if "
               "it does not train.";
    if (leak->holds_graph)
        return "`retain_graph=True` likely keeps each graph, and a loss or a hidden state leads "
               "back to it. Drop `retain_graph`, and `.detach()` what is carried from step to "
               "step.";
    if (growth->concatenated)
        return NULL;
    if (origin->evidence & SEEN_DEEPCOPY || growth->bucket == BUCKET_PARAMETER ||
        growth->bucket == BUCKET_OPTIMIZER)
        return "Copies of the weights are likely kept in a list or a dict. Keep only the ones that "
               "you need, on the CPU: `{k: v.cpu() for k, v in model.state_dict().items()}`.";
    if (growth->bucket == BUCKET_INPUT)
        return "A list or a replay buffer likely keeps each batch. Keep it on the CPU, and move "
               "only what a step needs.";
    return NULL;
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

void leak_report(const struct leak *leak, const struct context *context)
{
    const struct growth *sum = &leak->sum;
    bool by_step = sum->per_step > 0;
    uint64_t rate = (uint64_t)llround(by_step ? sum->per_step : sum->per_visit);
    struct finding *finding = leak->holds_graph
                                  ? finding_add_at_call(context, sum->bytes, sum->stack)
                                  : finding_add(context, sum->bytes, sum->stack);
    AUTO_FREE char *what = word_what(leak, context);
    AUTO_FREE char *outlook = word_outlook(leak, context);
    AUTO_FREE char *call = word_call(leak, context);
    const char *unit = by_step ? "step" : context->loopless ? "round" : "batch";
    finding->summary =
        xasprintf("%s: %s more each %s, %s%s", what, SIZE(rate), unit, outlook, call);
    finding->estimated = sum->estimated;
    const char *advice = word_advice(leak, context);
    enum cure cure = sum->concatenated ? CURE_GATHER_ON_CPU : CURE_DROP_RESULTS;
    finding->advice =
        advice ? xstrdup(advice) : cure_words(cure, context_evidence(context, sum->stack), NULL);
    finding_set(finding, by_step ? "bytes_per_step" : "bytes_per_batch", rate);
    uint64_t steps_left = leak_steps_left(leak, context);
    if (steps_left && !context->gaps)
        finding_set(finding, "fills_at_step", context->step + steps_left);
}
