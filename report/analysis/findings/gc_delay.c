/* Tensors in reference cycles, which stay until Python's collector happens to run. A collection
 * that comes before their line runs again, as after `del model`, has cost nothing. */
#include <inttypes.h>

#include "report/analysis/findings/holder_words.h"
#include "report/base/size.h"

/* The collector's frees between two allocations. */
struct collection {
    uint64_t bytes;
    uint64_t late_bytes; /* of blocks whose line had run again */
    uint32_t step;
    uint32_t oldest; /* how often its line had */
};

struct stack_record {
    uint32_t tick, visits;
    uint64_t late_bytes;
};

struct garbage_walk {
    struct stack_record *stacks;
    ARRAY(uint32_t) visit_of; /* by slot */
    struct collection current, largest;
    uint64_t late_collections;
};

static void *start(const struct context *context)
{
    (void)context;
    return xcalloc(1, sizeof(uint64_t));
}

static void sum_collected(void *state, const struct context *context, const struct event *events,
                          size_t count)
{
    (void)context;
    uint64_t *collected = state;
    for (const struct event *event = events; event < events + count; event++)
        if (event->flags & EVENT_COLLECTOR)
            *collected += event->bytes;
}

static void end_collection(struct garbage_walk *walk)
{
    /* Of two generations or more, all but the youngest is late: half, if they are of one size. */
    if (4 * walk->current.late_bytes >= walk->current.bytes) {
        walk->late_collections++;
        if (walk->current.bytes > walk->largest.bytes)
            walk->largest = walk->current;
    }
    walk->current = (struct collection){0};
}

static void see_garbage(struct garbage_walk *walk, const struct context *context,
                        const struct event *event)
{
    struct stack_record *stack = &walk->stacks[event->stack];
    uint32_t age = stack->visits - *ARRAY_AT(&walk->visit_of, event->slot);
    /* `model = build()` has both models for a moment, cycle or not. */
    bool is_state = event->bucket <= BUCKET_OPTIMIZER;
    bool is_late = age > (is_state ? 1 : 0);
    if (context->loopless && context_evidence(context, event->stack) & SEEN_MODEL_MAKING)
        is_late = false;
    walk->current.bytes += event->bytes;
    walk->current.step = event->step;
    if (is_late) {
        walk->current.late_bytes += event->bytes;
        stack->late_bytes += event->bytes;
        walk->current.oldest = MAX(age, walk->current.oldest);
    }
}

static void follow_garbage(void *state, const struct context *context, const struct event *events,
                           size_t count)
{
    struct garbage_walk *walk = state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_ALLOC) {
            struct stack_record *stack = &walk->stacks[event->stack];
            stack->visits += stack->tick != context->tick || context->loopless;
            stack->tick = context->tick;
            *ARRAY_AT(&walk->visit_of, event->slot) = stack->visits;
            if (walk->current.bytes)
                end_collection(walk);
        } else if (event->kind == EVENT_FREE && event->flags & EVENT_COLLECTOR &&
                   context->in_window) {
            see_garbage(walk, context, event);
        }
    }
}

static bool is_garbage_of(const struct kept_blocks *held, const struct sighting *sighting,
                          const void *stack)
{
    (void)sighting;
    return held->holder->root == ROOT_CYCLE && held->stack == *(const uint32_t *)stack;
}

static char *word_advice(const struct finding *finding, const struct context *context)
{
    if (finding->holder.path)
        return word_release(&finding->holder);
    AUTO_FREE char *none = word_no_holder(context);
    return xasprintf("Break the reference cycle, which "
                     "`torch.utils.viz._cycles.warn_tensor_cycles()` shows. %s",
                     none);
}

static void report(const struct garbage_walk *walk, const struct context *context)
{
    uint32_t worst = 0;
    for (uint32_t stack = 1; stack < context->device->catalog->stacks.count; stack++)
        if (walk->stacks[stack].late_bytes > walk->stacks[worst].late_bytes)
            worst = stack;
    struct finding *finding = finding_add(context, walk->largest.bytes, worst);
    finding->summary = xasprintf(
        "Only Python's cycle collector frees these tensors. It found %s at once, by when this "
        "line had run %" PRIu32 " more time%s.",
        SIZE(walk->largest.bytes), walk->largest.oldest, walk->largest.oldest == 1 ? "" : "s");
    struct found_holder found = holder_with_most(context->device->holders, is_garbage_of, &worst);
    finding_set_holder(finding, context, &found);
    finding->advice = word_advice(finding, context);
    finding_set(finding, "collections", walk->late_collections);
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE uint64_t *collected = state;
    if (!is_worth_a_change(context, *collected))
        return;
    AUTO_FREE struct stack_record *stacks =
        xcalloc(context->device->catalog->stacks.count, sizeof *stacks);
    struct garbage_walk walk = {.stacks = stacks};
    context_revisit(context, follow_garbage, &walk);
    if (walk.current.bytes)
        end_collection(&walk);
    if (is_worth_a_change(context, walk.largest.bytes))
        report(&walk, context);
    ARRAY_FREE(&walk.visit_of);
}

const struct detector gc_delay_detector = {start, sum_collected, finish};
