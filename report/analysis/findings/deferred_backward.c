/* A loop that calls a model many times before one backward pass, as over an episode or a long
 * sequence, and that ran out of memory in a longer round than any before. */
#include <inttypes.h>

#include "report/analysis/findings/saving.h"

/* Fewer calls are a batch's views, or its real and fake halves. */
#define LEAST_PASSES 4

/* Calls from one place, and what they keep for backward. */
struct round {
    uint64_t passes, bytes;
};

struct caller {
    struct round open;
    struct round longest; /* of those whose graphs a backward pass freed */
    struct round ended;   /* by the backward pass that is running */
    uint32_t stack;
};

struct rounds {
    struct intern_table entries;
    ARRAY(struct caller) callers;
    ARRAY(uint32_t) caller_of; /* by slot, plus one */
    struct caller worst;       /* at the failure */
};

static uint32_t caller_at(struct rounds *rounds, const struct context *context, uint32_t stack)
{
    uint32_t entry = origin_of(context->device->origins, stack)->entry;
    uint32_t number = intern(&rounds->entries, &entry, sizeof entry).id;
    ARRAY_AT(&rounds->callers, number)->stack = stack;
    return number;
}

static void see_allocation(struct rounds *rounds, const struct context *context,
                           const struct event *event)
{
    *ARRAY_AT(&rounds->caller_of, event->slot) = 0;
    if (event->starts == STARTS_BACKWARD) {
        ARRAY_FOREACH (caller, &rounds->callers) {
            caller->ended = caller->open;
            caller->open.passes = 0;
        }
    }
    if (event->flags & EVENT_IN_BACKWARD ||
        !(context_evidence(context, event->stack) & SEEN_MODULE_CALL))
        return;
    uint32_t number = caller_at(rounds, context, event->stack);
    struct round *open = &rounds->callers.items[number].open;
    open->passes += event->starts == STARTS_PASS;
    if (is_saved_for_backward(event)) {
        open->bytes += event->bytes;
        rounds->caller_of.items[event->slot] = number + 1;
    }
}

static void see_free(struct rounds *rounds, const struct event *event)
{
    uint32_t number = *ARRAY_AT(&rounds->caller_of, event->slot);
    if (!number)
        return;
    struct caller *caller = &rounds->callers.items[number - 1];
    caller->open.bytes -= event->bytes;
    if (event->flags & EVENT_IN_BACKWARD && caller->ended.passes > caller->longest.passes)
        caller->longest = caller->ended;
}

static void follow(void *state, const struct context *context, const struct event *events,
                   size_t count)
{
    struct rounds *rounds = state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_ALLOC) {
            see_allocation(rounds, context, event);
        } else if (event->kind == EVENT_FREE) {
            see_free(rounds, event);
        } else if (event->kind == EVENT_OUT_OF_MEMORY) {
            rounds->worst = (struct caller){0};
            ARRAY_FOREACH (caller, &rounds->callers)
                if (caller->open.bytes > rounds->worst.open.bytes)
                    rounds->worst = *caller;
        }
    }
}

DETECTOR(deferred_backward)
{
    if (!context->died || !context->device->model.backward_passes)
        return;
    struct rounds rounds = {0};
    context_revisit(context, follow, &rounds);
    intern_deinit(&rounds.entries);
    ARRAY_FREE(&rounds.callers);
    ARRAY_FREE(&rounds.caller_of);
    struct round open = rounds.worst.open, longest = rounds.worst.longest;
    uint64_t saving = less_or_zero(open.bytes, longest.bytes);
    if (longest.passes < LEAST_PASSES || open.passes <= longest.passes ||
        !is_worth_a_change(context, saving))
        return;
    struct finding *finding = finding_add_at_call(context, saving, rounds.worst.stack);
    finding->estimated = true;
    finding->summary = xasprintf(
        "%" PRIu64 " forward passes from this line wait for one backward pass, and their graphs "
        "hold %s. Earlier rounds had at most %" PRIu64 "." SAVING_MAY_BE_LARGER,
        open.passes, SIZE(open.bytes), longest.passes);
    finding->advice = xasprintf(
        "Call `backward()` after at most %" PRIu64 " passes, and `.detach()` any state that is "
        "carried on. Or collect the inputs under `torch.no_grad()`, and run them again in batches.",
        longest.passes);
    finding_set(finding, "passes", open.passes);
    finding_set(finding, "usual_passes", longest.passes);
}
