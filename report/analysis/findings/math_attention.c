/* Attention without a fused kernel, which makes a score for each pair of tokens. */
#include <string.h>

#include "report/analysis/findings/saving.h"
#include "report/analysis/theory/theory.h"
#include "report/read/shape_text.h"

/* What the fused kernels take. */
#define FUSED_RANK 4
#define HEAD_ALIGNMENT 8
#define FIRST_GPU_WITH_BF16 8

/* Attention that was asked for by a library's option must be this part of the peak. */
#define PARTS_IF_CHOSEN 3

enum route {
    FELL_BACK,     /* inside scaled_dot_product_attention */
    NEEDS_WEIGHTS, /* nn.MultiheadAttention was to return them */
    EAGER,         /* as transformers calls it */
    WRITTEN_OUT,
};

struct fallback {
    enum route route;
    ARRAY(const struct shape *) scores;
    struct live_block largest; /* of those */
    const struct shape *head;  /* a query, key or value; NULL if they look like the scores */
    enum dtype computed_in;    /* outside the fallback */
    bool repeats_heads;
};

static bool is_inside(const struct context *context, const struct live_block *block)
{
    return context_evidence(context, block->stack) & SEEN_MATH_ATTENTION &&
           context_shape(context, block->shape)->rank >= 2;
}

static bool is_called_by(const struct context *context, uint32_t stack, const char *function)
{
    const struct catalog *catalog = context->device->catalog;
    for (; stack; stack = stack_caller(catalog, stack))
        if (!strcmp(stack_frame(catalog, stack)->function, function))
            return true;
    return false;
}

static uint64_t from_end(const struct shape *shape, int axis)
{
    return shape->dims[shape->rank - axis];
}

/* Inside the fallback, masks count too. */
static bool is_like_scores(const struct fallback *fallback, const struct shape *shape, bool inside)
{
    ARRAY_FOREACH (scores, &fallback->scores)
        if (shape->rank >= 2 && from_end(shape, 1) == from_end(*scores, 1) &&
            from_end(shape, 2) == from_end(*scores, 2) &&
            (inside || shape->elements == (*scores)->elements))
            return true;
    return false;
}

static void add_scores(struct fallback *fallback, const struct context *context,
                       const struct live_block *block)
{
    const struct shape *shape = context_shape(context, block->shape);
    if (!is_like_scores(fallback, shape, false))
        *ARRAY_PUSH(&fallback->scores) = shape;
    if (block->bytes > fallback->largest.bytes)
        fallback->largest = *block;
}

static void find_scores(struct fallback *fallback, const struct context *context)
{
    struct live_block largest = failed_block(context);
    if (!is_inside(context, &largest))
        largest.bytes = 0;
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        if (!is_inside(context, &holding->block))
            continue;
        if (passes_through(context, holding->block.stack, "softmax"))
            add_scores(fallback, context, &holding->block);
        if (holding->block.bytes > largest.bytes)
            largest = holding->block;
    }
    /* The first softmax was still to come. */
    if (!fallback->scores.count && largest.bytes &&
        context_evidence(context, largest.stack) & SEEN_MATMUL)
        add_scores(fallback, context, &largest);
}

static bool is_a_product(const struct context *context, const struct shape *shape)
{
    const struct sample *step = &context->device->theory->sample;
    ARRAY_FOREACH (block, &step->blocks)
        if (block_shape(step, block)->elements == shape->elements &&
            has_word(" matmul bmm baddbmm einsum ", block_origin(step, block)->operator_name))
            return true;
    return false;
}

static void consider_softmax(struct fallback *fallback, const struct context *context,
                             const struct live_block *block)
{
    const struct shape *shape = context_shape(context, block->shape);
    const struct origin *origin = origin_of(context->device->origins, block->stack);
    bool is_softmax = !strncmp(origin->operator_name, "softmax", strlen("softmax"));
    if (shape->rank < 3 || origin->evidence & SEEN_MATH_ATTENTION || !is_softmax)
        return;
    enum route route =
        is_called_by(context, block->stack, "multi_head_attention_forward") ? NEEDS_WEIGHTS
        : is_called_by(context, block->stack, "eager_attention_forward")    ? EAGER
                                                                            : WRITTEN_OUT;
    /* What the user wrote is a choice, until the run dies of it or has to shrink. */
    bool is_pressed = context->died || context->device->request->target.bytes;
    if (route == WRITTEN_OUT &&
        (!is_pressed || from_end(shape, 1) != from_end(shape, 2) || !is_a_product(context, shape)))
        return;
    if (block->bytes > fallback->largest.bytes)
        fallback->route = route;
    add_scores(fallback, context, block);
}

static void find_explicit_scores(struct fallback *fallback, const struct context *context)
{
    struct live_block failed = failed_block(context);
    consider_softmax(fallback, context, &failed);
    ARRAY_FOREACH (holding, &context->worst->holdings)
        consider_softmax(fallback, context, &holding->block);
}

static void find_operands(struct fallback *fallback, const struct context *context)
{
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        const struct shape *shape = context_shape(context, holding->block.shape);
        if (is_inside(context, &holding->block)) {
            fallback->repeats_heads |=
                passes_through(context, holding->block.stack, "repeat_inter");
            if (!is_like_scores(fallback, shape, true) &&
                (!fallback->head || shape->rank > fallback->head->rank))
                fallback->head = shape;
        } else if (!fallback->computed_in && dtype_is_floating(shape->dtype) &&
                   (holding->block.bucket == BUCKET_ACTIVATION ||
                    holding->block.bucket == BUCKET_WEIGHT_CAST ||
                    holding->block.bucket == BUCKET_INPUT)) {
            fallback->computed_in = shape->dtype;
        }
    }
}

/* The fallback keeps fp32 copies of 16-bit operands, where a fused kernel keeps the operands. */
static uint64_t with_fused_kernel(const void *cure, const struct context *context,
                                  const struct live_block *block)
{
    const struct fallback *fallback = cure;
    const struct shape *shape = context_shape(context, block->shape);
    uint64_t evidence = context_evidence(context, block->stack);
    if (fallback->route != FELL_BACK)
        return block->bucket != BUCKET_PARAMETER && is_like_scores(fallback, shape, false)
                   ? 0
                   : block->bytes;
    bool inside = evidence & SEEN_MATH_ATTENTION;
    if ((inside || evidence & SEEN_BACKWARD) && is_like_scores(fallback, shape, inside) &&
        (fallback->head || passes_through(context, block->stack, "oftmax")))
        return 0;
    bool is_widened =
        inside && shape->dtype == DTYPE_FP32 && dtype_size(fallback->computed_in) == 2;
    return is_widened ? block->bytes / 2 : block->bytes;
}

static char *word_advice(const struct fallback *fallback, const struct context *context)
{
    const struct shape *scores = context_shape(context, fallback->largest.shape);
    const struct shape *head = fallback->head ?: scores;
    bool shows_rank = passes_through(context, fallback->largest.stack, "softmax");
    int major = context->device->info->compute_major;
    if (shows_rank ? scores->rank != FUSED_RANK
                   : head->rank > FUSED_RANK && !fallback->repeats_heads)
        return xasprintf("The query, key and value have %d dimensions, and the fused kernels take "
                         "four. Reshape them to [batch, heads, tokens, head size].",
                         shows_rank ? scores->rank : head->rank);
    if (scores->dtype == DTYPE_FP64)
        return xstrdup("No fused kernel takes fp64. Cast the query, key and value to fp32.");
    if (fallback->computed_in == DTYPE_BF16 && major && major < FIRST_GPU_WITH_BF16)
        return xstrdup("On this GPU no fused kernel takes bf16. Use fp16.");
    const char *hint = "Check that the last dimension is contiguous, and that no setting turns the "
                       "fused kernels off.";
    if (fallback->repeats_heads)
        hint = "In place of `enable_gqa`, try repeating the keys and values yourself.";
    else if (from_end(head, 1) % HEAD_ALIGNMENT && from_end(head, 2) % HEAD_ALIGNMENT)
        hint = "Try a head size that is a multiple of 8.";
    return xasprintf("%s Under `torch.nn.attention.sdpa_kernel([SDPBackend.FLASH_ATTENTION, "
                     "SDPBackend.EFFICIENT_ATTENTION])`, PyTorch says what stands in their way.",
                     hint);
}

static void report(const struct context *context, const struct fallback *fallback)
{
    static const struct {
        const char *what, *advice;
    } words[] = {
        [FELL_BACK] = {"scaled_dot_product_attention fell back to its math kernel, which", NULL},
        [NEEDS_WEIGHTS] = {"MultiheadAttention returns its weights by default, and so",
                           "Pass `need_weights=False`, unless the weights are read."},
        [EAGER] = {"The model's eager attention",
                   "Load the model with `attn_implementation=\"sdpa\"`, and without "
                   "`output_attentions`."},
        [WRITTEN_OUT] =
            {"This attention is written out, and",
             "Replace the two products and the softmax by "
             "`torch.nn.functional.scaled_dot_product_attention(q, k, v)`, with "
             "[batch, heads, tokens, head size] operands. Keep any mask as `is_causal=True` "
             "or `attn_mask`, and any dropout as `dropout_p`."},
    };
    uint64_t saving = peak_saving(context, with_fused_kernel, fallback);
    if (fallback->route == FELL_BACK ? !is_worth_a_change(context, saving)
                                     : !is_share_of_peak(context, saving, PARTS_IF_CHOSEN))
        return;
    struct finding *finding = finding_add(context, saving, fallback->largest.stack);
    finding->estimated = true;
    finding->summary =
        xasprintf("%s makes a score for each pair of tokens (%s). A fused kernel makes none.%s",
                  words[fallback->route].what,
                  SHAPE(context->device->catalog, fallback->largest.shape), saving_caveat(context));
    const char *advice = words[fallback->route].advice;
    finding->advice = advice ? xstrdup(advice) : word_advice(fallback, context);
}

DETECTOR(math_attention)
{
    /* No fused kernel can be differentiated twice. */
    if (context->device->model.backward_kinds & BACKWARD_CREATES_GRAPH)
        return;
    struct fallback fallback = {0};
    find_scores(&fallback, context);
    if (fallback.scores.count)
        find_operands(&fallback, context);
    else if (!was_found(context, "outlier_batch", 0) && !was_found(context, "leak", 0))
        find_explicit_scores(&fallback, context);
    if (fallback.scores.count)
        report(context, &fallback);
    ARRAY_FREE(&fallback.scores);
}
