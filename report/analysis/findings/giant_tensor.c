/* One request that is much of the GPU. */

#include <inttypes.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/saving.h"
#include "report/read/shape_text.h"

/* Parts of the GPU from which a tensor counts. One that broadcasting or pairing made is seldom
 * meant. */
#define PARTS_IF_BROADCAST 8
#define PARTS 2
/* An operator that works element by element gives no more elements than an operand has, but by
 * broadcasting. The margin is for views. */
#define LEAST_SPREAD 4
/* A layer may be as wide as its batch is long, but seldom this wide. */
#define LEAST_PAIRED_ROWS 2049

#define ELEMENTWISE                                                                                \
    " add sub rsub mul div true_divide floor_divide remainder fmod pow eq ne lt le gt ge where "   \
    "where_self maximum minimum max_other min_other lerp addcmul addcdiv atan2 hypot masked_fill " \
    "logical_and logical_or logical_xor bitwise_and bitwise_or __and__ __or__ isclose mse_loss "   \
    "l1_loss smooth_l1_loss huber_loss kl_div cosine_similarity pairwise_distance "
#define NOT_A_RESULT (SEEN_MODEL_MAKING | SEEN_OPTIMIZER | SEEN_TORCH_LOAD | SEEN_COMMUNICATION)

struct search {
    struct live_set live;
    struct event giant; /* has no bytes until one is found */
    bool is_broadcast;
    uint64_t paired;      /* N, where the giant has a row for each of N x N pairs of rows */
    uint32_t column, row; /* shapes [N,1] and [N] that were live, where the giant is [N,N] */
};

/* Whether an operand with all of the result's elements could be this block, or a view of it. */
static bool could_hold_operand(const struct context *context, const struct live_block *block,
                               const struct shape *result)
{
    const struct shape *shape = context_shape(context, block->shape);
    if (block->bucket == BUCKET_WORKSPACE)
        return false;
    if (shape->rank < 1)
        return block->bytes > result->elements / LEAST_SPREAD;
    bool is_whole = block->bucket == BUCKET_PARAMETER || block->bucket == BUCKET_OPTIMIZER ||
                    block->bucket == BUCKET_GRADIENT;
    bool has_other_rows = block->bucket == BUCKET_INPUT &&
                          shape->dims[shape->rank - 1] != result->dims[result->rank - 1];
    return is_whole || has_other_rows ? shape->elements == result->elements
                                      : shape->elements > result->elements / LEAST_SPREAD;
}

/* A matrix product copies an operand whose leading dimensions it has to broadcast. */
static bool may_broadcast(const struct context *context, const struct event *event)
{
    const char *name = origin_of(context->device->origins, event->stack)->operator_name;
    return !(event->flags & EVENT_IN_BACKWARD) && event->bucket != BUCKET_PARAMETER &&
           (has_word(ELEMENTWISE, name) ||
            (has_word(" matmul einsum ", name) && passes_through(context, event->stack, "clone")));
}

static void look_at_operands(struct search *search, const struct context *context,
                             const struct event *event)
{
    const struct shape *shape = context_shape(context, event->shape);
    bool is_square = shape->rank == 2 && shape->dims[0] == shape->dims[1];
    uint32_t operands[2] = {0};
    ARRAY_FOREACH (block, &search->live.blocks) {
        const struct shape *other = context_shape(context, block->shape);
        if (!block->bytes)
            continue;
        if (could_hold_operand(context, block, shape))
            return;
        if (is_square && other->elements == shape->dims[0] && other->rank <= 2 && other->rank > 0 &&
            other->dims[0] == shape->dims[0])
            operands[other->rank - 1] = block->shape;
    }
    *search = (struct search){search->live, *event, true, 0, operands[1], operands[0]};
}

/* N, where the shape starts with N x N or with that product, and a live tensor has N rows. */
static uint64_t find_pairs(const struct search *search, const struct context *context,
                           const struct shape *shape)
{
    ARRAY_FOREACH (block, &search->live.blocks) {
        const struct shape *other = context_shape(context, block->shape);
        uint64_t rows = block->bytes && other->rank > 0 ? other->dims[0] : 0;
        if (rows >= LEAST_PAIRED_ROWS && block->bucket != BUCKET_PARAMETER &&
            other->elements < shape->elements &&
            ((shape->dims[0] % rows == 0 && shape->dims[0] / rows == rows) ||
             (shape->rank > 1 && shape->dims[0] == rows && shape->dims[1] == rows)))
            return rows;
    }
    return 0;
}

static void consider(struct search *search, const struct context *context,
                     const struct event *event)
{
    const struct origin *origin = origin_of(context->device->origins, event->stack);
    bool has_failed = event->kind == EVENT_OUT_OF_MEMORY;
    const struct shape *shape = context_shape(context, event->shape);
    /* Such as what cuDNN keeps of a recurrent layer: the user chose no such shape. */
    bool is_buffer =
        shape->rank == 1 && shape->dtype == DTYPE_UINT8 && origin->evidence & SEEN_CUDNN;
    if (origin->evidence & NOT_A_RESULT || shape->rank < 1 || is_buffer)
        return;
    if (may_broadcast(context, event))
        look_at_operands(search, context, event);
    /* Data or a cache that is placed on the GPU, and fits, is there on purpose. */
    bool is_result = (event->phase == PHASE_FORWARD || event->phase == PHASE_INFERENCE ||
                      origin->evidence & SEEN_MATMUL) &&
                     !(origin->evidence & SEEN_OP_CREATION);
    if (search->is_broadcast || !(has_failed || is_result) || event->bytes <= search->giant.bytes)
        return;
    uint64_t paired =
        has_failed && !(event->flags & EVENT_IN_BACKWARD) ? find_pairs(search, context, shape) : 0;
    if (paired || event->bytes >= context->device->info->total_bytes / PARTS) {
        search->giant = *event;
        search->paired = paired;
    }
}

static void search_events(void *state, const struct context *context, const struct event *events,
                          size_t count)
{
    struct search *search = state;
    const struct device_report *device = context->device;
    for (size_t i = 0; i < count && !search->is_broadcast; i++) {
        const struct event *event = &events[i];
        bool is_last_failure =
            context->first_index + i == device->model.totals.last_failure && device->cache->fatal;
        if (context->in_window && (event->kind == EVENT_ALLOC || is_last_failure) &&
            event->bytes >= device->info->total_bytes / PARTS_IF_BROADCAST)
            consider(search, context, event);
        live_set_apply(&search->live, event);
    }
}

static uint64_t without_giants(const void *cure, const struct context *context,
                               const struct live_block *block)
{
    const struct search *search = cure;
    const struct shape *giant = context_shape(context, search->giant.shape);
    const struct shape *shape = context_shape(context, block->shape);
    bool is_like =
        shape->elements == giant->elements ||
        (search->paired && shape->rank > 1 && shape->dims[0] == search->paired * search->paired);
    bool is_weight = block->bucket == BUCKET_PARAMETER || block->bucket == BUCKET_OPTIMIZER;
    return !is_weight && is_like ? 0 : block->bytes;
}

static void word(struct finding *finding, const struct context *context,
                 const struct search *search)
{
    const struct catalog *catalog = context->device->catalog;
    const char *maker = origin_of(context->device->origins, search->giant.stack)->operator_name;
    double share = (double)search->giant.bytes / (double)context->device->info->total_bytes;
    AUTO_FREE char *measure = share > 2 ? xasprintf("%.0f times the GPU", share)
                                        : xasprintf("%.0f%% of the GPU", 100 * share);
    AUTO_FREE char *origin = NULL;
    if (search->column && search->row) {
        origin = xasprintf(" `%s` made it by broadcasting, likely of %s against %s.", maker,
                           SHAPE(catalog, search->column), SHAPE(catalog, search->row));
        finding->advice = xstrdup("Give the operands one shape, with `.squeeze(1)` on the first or "
                                  "`.unsqueeze(1)` on the second. The result is wrong as it is, "
                                  "unless every pair is meant.");
    } else if (search->is_broadcast) {
        origin = xasprintf(" `%s` made it by broadcasting far smaller operands.", maker);
        finding->advice = xstrdup("Check the operands' shapes. If every pair is meant, use "
                                  "`torch.cdist` or a matrix product, or take a slice at a time.");
    } else if (search->paired) {
        origin = xasprintf(" It has an entry for every pair of %" PRIu64 " rows.", search->paired);
        finding->advice =
            xstrdup("Compute only the pairs that are needed, as a graph's edges are, or "
                    "a slice of rows at a time. A score that is linear in both rows is "
                    "the sum of a score for each.");
    } else if (context_evidence(context, search->giant.stack) & SEEN_OP_COPY &&
               search->giant.phase == PHASE_LOAD) {
        finding->advice = xstrdup("Leave it on the CPU, and move a batch of it at a time.");
    } else {
        finding->advice = xstrdup("Check that this shape is meant. If it is, shrink its largest "
                                  "dimension or the batch, or compute it a slice at a time.");
    }
    finding->summary = xasprintf("One tensor, %s, takes %s: %s.%s%s",
                                 SHAPE(catalog, search->giant.shape), SIZE(search->giant.bytes),
                                 measure, origin ?: "", context->died ? SAVING_MAY_BE_LARGER : "");
}

static bool has_large_block(const struct context *context)
{
    uint64_t largest = failed_block(context).bytes;
    ARRAY_FOREACH (holding, &context->worst->holdings)
        largest = MAX(largest, holding->block.bytes);
    uint64_t total = context->device->info->total_bytes;
    return total && largest >= total / PARTS_IF_BROADCAST;
}

DETECTOR(giant_tensor)
{
    /* These say why a tensor is large. */
    static const char *const reasons[] = {"outlier_batch", "math_attention", "dense_embedding",
                                          "logits",        "leak",           "failed_attempt"};
    if (!has_large_block(context))
        return;
    struct search search = {0};
    context_revisit(context, search_events, &search);
    live_set_deinit(&search.live);
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (was_found(context, reasons[i], 0) && (!i || !search.is_broadcast))
            return;
    /* Mere size is no fault in a request that the GPU had room for, but for the cache. */
    const struct failure *fatal = context->device->cache->fatal;
    bool had_room = fatal && fatal->cause != CAUSE_TENSORS && fatal->cause != CAUSE_FULL;
    if (!search.giant.bytes || (had_room && !search.is_broadcast && !search.paired))
        return;
    uint64_t saving = traced_saving(context, without_giants, &search);
    if (!is_worth_a_change(context, saving))
        return;
    struct finding *finding = finding_add(context, saving, search.giant.stack);
    finding->estimated = true;
    word(finding, context, &search);
    finding_set(finding, "request", search.giant.bytes);
}
