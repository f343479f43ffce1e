/* Weights in 16 bits that were replaced by fp32 copies and then never trained. The sign is a cast
 * whose source, a weight, is then freed. */
#include <inttypes.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

/* A copy into fp32. */
struct upcast {
    uint64_t elements;
    uint64_t added; /* bytes, over those of the weight that it replaced; 0 if it replaced none */
    uint32_t stack;
    bool freed; /* before the peak */
};

struct upcast_walk {
    ARRAY(struct upcast) upcasts;
    bool replaced_any;
    ARRAY(uint32_t) upcast_of;           /* by a copy's slot, plus one */
    ARRAY(uint32_t) casts_before;        /* by a 16-bit weight's slot */
    int32_t *gradients, *most_gradients; /* live, by shape */
};

static bool is_16_bits(const struct shape *shape)
{
    return shape->dtype == DTYPE_FP16 || shape->dtype == DTYPE_BF16;
}

static void *start(const struct context *context)
{
    const struct catalog *catalog = context->device->catalog;
    bool any = false;
    ARRAY_FOREACH (shape, &catalog->shapes)
        any |= is_16_bits(shape);
    if (!any)
        return NULL;
    struct upcast_walk *walk = xcalloc(1, sizeof *walk);
    walk->gradients = xcalloc(catalog->shapes.count, sizeof *walk->gradients);
    walk->most_gradients = xcalloc(catalog->shapes.count, sizeof *walk->most_gradients);
    return walk;
}

static bool is_weight(const struct context *context, const struct event *event)
{
    return event->bucket == BUCKET_PARAMETER ||
           context_evidence(context, event->stack) & SEEN_MODEL_MAKING;
}

static void see_cast(struct upcast_walk *walk, const struct context *context,
                     const struct event *event)
{
    const struct shape *shape = context_shape(context, event->shape);
    uint64_t evidence = context_evidence(context, event->stack);
    if (shape->dtype != DTYPE_FP32 || !(evidence & SEEN_OP_COPY) ||
        evidence & (SEEN_ACTIVITY | SEEN_BATCH_LOADING))
        return;
    *ARRAY_PUSH(&walk->upcasts) =
        (struct upcast){.elements = shape->elements, .stack = event->stack};
    *ARRAY_AT(&walk->upcast_of, event->slot) = (uint32_t)walk->upcasts.count;
}

/* The copy is the latest of its size that has replaced nothing yet. Only those since the old weight
 * was made can be copies of it. */
static void see_weight_freed(struct upcast_walk *walk, const struct shape *old, size_t oldest)
{
    for (size_t i = walk->upcasts.count; i-- > oldest;) {
        struct upcast *upcast = &walk->upcasts.items[i];
        if (upcast->elements == old->elements && !upcast->added && !upcast->freed) {
            upcast->added = old->elements * (dtype_size(DTYPE_FP32) - dtype_size(old->dtype));
            walk->replaced_any = true;
            return;
        }
    }
}

static void see_preparation(struct upcast_walk *walk, const struct context *context,
                            const struct event *event)
{
    const struct shape *shape = context_shape(context, event->shape);
    if (!is_16_bits(shape) || !is_weight(context, event)) {
        if (event->kind == EVENT_ALLOC)
            see_cast(walk, context, event);
    } else if (event->kind == EVENT_ALLOC) {
        *ARRAY_AT(&walk->casts_before, event->slot) = (uint32_t)walk->upcasts.count;
    } else {
        see_weight_freed(walk, shape, *ARRAY_AT(&walk->casts_before, event->slot));
    }
}

/* Follows the copies, and the gradients that show which of them train. */
static void follow(struct upcast_walk *walk, const struct context *context,
                   const struct event *event, uint64_t index)
{
    if (event->bucket == BUCKET_GRADIENT) {
        int32_t live = walk->gradients[event->shape] += event->kind == EVENT_ALLOC ? 1 : -1;
        if (live > walk->most_gradients[event->shape])
            walk->most_gradients[event->shape] = live;
    } else if (event->kind == EVENT_FREE && event->slot < walk->upcast_of.count) {
        uint32_t *number = &walk->upcast_of.items[event->slot];
        if (*number && index < context->device->model.totals.allocated.event)
            walk->upcasts.items[*number - 1].freed = true;
        *number = 0;
    }
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct upcast_walk *walk = state;
    /* Preparation comes before the second step, and not with the frees at the process's end. */
    bool preparing = events->step <= 1;
    if (!preparing && !walk->replaced_any)
        return;
    for (size_t i = 0; i < count; i++) {
        uint64_t index = context->first_index + i;
        if (events[i].kind > EVENT_FREE)
            continue;
        follow(walk, context, &events[i], index);
        if (preparing && index < context->device->model.totals.end_of_work)
            see_preparation(walk, context, &events[i]);
    }
}

/* The fp32 gradients by their count of elements, since one may be its weight's transpose. */
struct trained {
    struct intern_table sizes;
    ARRAY(uint32_t) counts;
};

static uint32_t *trained_count(struct trained *trained, uint64_t elements)
{
    return ARRAY_AT(&trained->counts, intern(&trained->sizes, &elements, sizeof elements).id);
}

struct frozen {
    uint64_t added, tensors;
    const struct upcast *largest;
};

static struct frozen sum_frozen(const struct upcast_walk *walk, const struct context *context)
{
    struct trained trained = {0};
    for (uint32_t shape = 0; shape < context->device->catalog->shapes.count; shape++)
        if (walk->most_gradients[shape])
            *trained_count(&trained, context_shape(context, shape)->elements) +=
                (uint32_t)walk->most_gradients[shape];
    struct frozen frozen = {0};
    ARRAY_FOREACH (upcast, &walk->upcasts) {
        uint32_t *gradients = trained_count(&trained, upcast->elements);
        if (upcast->freed || !upcast->added)
            continue;
        if (*gradients) {
            --*gradients;
            continue;
        }
        frozen.added += upcast->added;
        frozen.tensors++;
        if (!frozen.largest || upcast->added > frozen.largest->added)
            frozen.largest = upcast;
    }
    intern_deinit(&trained.sizes);
    ARRAY_FREE(&trained.counts);
    return frozen;
}

static void report(const struct frozen *frozen, const struct context *context)
{
    uint32_t stack = frozen->largest->stack;
    const struct model *model = &context->device->model;
    bool stopped_early = model->steps <= 1 && (context->died || !model->source->run.complete);
    struct finding *finding = finding_add(context, frozen->added, stack);
    finding->summary = xasprintf(
        "This line turned %" PRIu64 " weights from 16 bits into fp32, which doubled their size, %s",
        frozen->tensors,
        stopped_early ? "and the run ended before it showed whether they train."
                      : "and they never get a gradient.");
    finding->advice = cure_words(CURE_KEEP_16_BITS, context_evidence(context, stack), NULL);
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct upcast_walk *walk = state;
    struct frozen frozen = sum_frozen(walk, context);
    if (frozen.largest && is_worth_a_change(context, frozen.added))
        report(&frozen, context);
    ARRAY_FREE(&walk->upcasts);
    ARRAY_FREE(&walk->upcast_of);
    ARRAY_FREE(&walk->casts_before);
    free(walk->gradients);
    free(walk->most_gradients);
}

const struct detector upcast_detector = {start, consume, finish};
