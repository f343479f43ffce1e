/* Tensors of batch x sequence x vocabulary, of which a loss makes several in fp32. */
#include <inttypes.h>
#include <string.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"
#include "report/read/shape_text.h"

/* Every language model has logits, a quarter of the peak is usual in a small one, and the cure
 * takes a new loss function or a library. So they count from a third, unless the run died. */
#define PARTS 3
#define PARTS_AT_FAILURE 8
/* With fewer classes than a layer has features, logits are no larger than any activation. */
#define SMALLEST_VOCABULARY 2048

static uint64_t vocabulary_of(const struct shape *shape)
{
    return shape->rank >= 2 && dtype_is_floating(shape->dtype) ? shape->dims[shape->rank - 1] : 0;
}

/* Give or take the shift by one token, and the flattening or transposing that a loss does. */
static bool is_like(const struct shape *shape, const struct shape *logits)
{
    bool has_vocabulary = false;
    for (int axis = 0; axis < shape->rank; axis++)
        has_vocabulary |= shape->dims[axis] == vocabulary_of(logits);
    return has_vocabulary && dtype_is_floating(shape->dtype) &&
           2 * shape->elements > logits->elements && shape->elements < 2 * logits->elements;
}

static bool is_softmax(const struct context *context, uint32_t stack)
{
    const struct origin *origin = origin_of(context->device->origins, stack);
    const char *name = origin->operator_name;
    return !(origin->evidence & SEEN_ATTENTION) &&
           (origin->evidence & SEEN_CLASSIFIER_LOSS || strstr(name, "oftmax") ||
            strstr(name, "ogsumexp") || strstr(name, "NllLoss"));
}

/* Logits that pile up are a leak, and smaller logits would not cure it. */
static bool is_piling_up(const struct context *context, uint32_t stack)
{
    return stack && (was_found(context, "leak", stack) || was_found(context, "gc_delay", stack));
}

static const struct shape *find_logits(const struct context *context)
{
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        const struct shape *shape = context_shape(context, holding->block.shape);
        if (holding->block.bucket == BUCKET_OUTPUT && vocabulary_of(shape) >= SMALLEST_VOCABULARY)
            return shape;
    }
    return NULL;
}

struct copies {
    uint64_t bytes, count, in_fp32;
    uint32_t stack;
    int rank; /* of that stack, as a place to send the user */
    bool in_softmax, in_16_bits;
};

static void add_copies(struct copies *copies, const struct context *context,
                       const struct holding *holding)
{
    uint32_t stack = holding->block.stack;
    enum dtype dtype = context_shape(context, holding->block.shape)->dtype;
    bool softmax = is_softmax(context, stack);
    copies->bytes += holding->bytes;
    copies->count += holding->count;
    copies->in_fp32 += dtype == DTYPE_FP32 ? holding->count : 0;
    copies->in_16_bits |= dtype_size(dtype) == 2;
    copies->in_softmax |= softmax;
    /* The loss's own line is the one to change, and `backward()` the last to blame. */
    int rank = context_evidence(context, stack) & SEEN_BACKWARD ? 1 : softmax ? 3 : 2;
    if (rank > copies->rank) {
        copies->rank = rank;
        copies->stack = stack;
    }
}

static const char *word_advice(const struct context *context)
{

    if (context->worst->mark.phase == PHASE_INFERENCE || !context->device->model.backward_passes)
        return "Apply the output layer and the softmax to a slice of the positions at a time, or "
               "only to those that you need (`logits_to_keep` in transformers).";
    return "Compute the output layer and the loss together, a slice of the tokens at a time, each "
           "under `torch.utils.checkpoint`; or use a fused linear cross-entropy, such as Liger "
           "Kernel's. Do not keep the logits in a variable through `backward()`.";
}

DETECTOR(logits)
{
    const struct shape *logits = find_logits(context);
    if (!logits)
        return;
    struct copies copies = {0};
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        enum bucket bucket = holding->block.bucket;
        if ((bucket == BUCKET_OUTPUT || bucket == BUCKET_ACTIVATION ||
             bucket == BUCKET_TEMPORARY) &&
            is_like(context_shape(context, holding->block.shape), logits) &&
            !is_piling_up(context, holding->block.stack))
            add_copies(&copies, context, holding);
    }
    uint64_t held = copies.bytes;
    const struct event *failure = &context->failure;
    if (context->died && is_like(context_shape(context, failure->shape), logits))
        add_copies(&copies, context,
                   &(struct holding){
                       {.stack = failure->stack, .shape = failure->shape}, 1, failure->bytes});
    bool is_distribution = copies.in_softmax || (copies.in_fp32 && copies.in_16_bits &&
                                                 context->device->model.evidence & SEEN_EMBEDDING);
    if (copies.count < 2 || !is_distribution ||
        !is_share_of_peak(context, copies.bytes, context->died ? PARTS_AT_FAILURE : PARTS))
        return;
    uint64_t percent = 100 * copies.bytes / (context->worst->mark.allocated + copies.bytes - held);
    struct finding *finding = finding_add(context, copies.bytes, copies.stack);
    finding->summary =
        xasprintf("%" PRIu64 " tensors the size of the logits (%s), %" PRIu64 " of them in fp32, "
                  "are %" PRIu64 "%% of the memory %s at %s.",
                  copies.count, shape_format(logits).text, copies.in_fp32, percent,
                  held == copies.bytes ? "held" : "needed", worst_moment_name(context));
    finding->advice = cure_words(CURE_SLICED_LOSS, context_evidence(context, copies.stack), NULL)
                          ?: xstrdup(word_advice(context));
    finding_set(finding, "percent_of_peak", percent);
}
