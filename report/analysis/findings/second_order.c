/* An inner loop that is differentiated through, as in MAML: each of its steps keeps its graph until
 * the outer backward. A gradient penalty updates no weights on the way, and is left alone. */
#include <inttypes.h>

#include "report/analysis/findings/peak_without.h"
#include "report/analysis/findings/saving.h"
#include "report/analysis/theory/theory.h"

#define INNER_CALL (BACKWARD_CREATES_GRAPH | BACKWARD_RETURNS_GRADIENTS)
#define UPDATES " add sub mul addcmul addcdiv _foreach_add _foreach_sub _foreach_mul "
#define LEAST_INNER_STEPS 2

/* Blocks that first order would free together. Those of a forward pass get a group each. */
enum {
    KEPT,
    MADE_BY_INNER_CALL,
    UPDATED_WEIGHTS,
    FIRST_PASS
};

struct group {
    uint64_t bytes;
    bool is_spared;
};

struct inner_loop {
    ARRAY(struct group) groups;
    ARRAY(uint32_t) group_of; /* by slot */
    struct peak_without without;
    uint64_t spared, spared_at_failure;
    uint64_t update, largest_update; /* bytes of new weights: first order keeps one set too */
    uint32_t call, stack;            /* the inner call that awaits its update; one that got it */
    bool is_updating, awaits_use;    /* the second: no product has used the new weights yet */
    uint32_t steps, most_steps;      /* since the last outer backward */
};

static bool is_update(const struct context *context, const struct event *event)
{
    const struct origin *origin = origin_of(context->device->origins, event->stack);
    return !(origin->evidence & (SEEN_MODULE_CALL | SEEN_OPTIMIZER)) &&
           has_word(UPDATES, origin->operator_name) &&
           traits_weight_like(&context->device->theory->traits,
                              context_shape(context, event->shape));
}

static void begin_update(struct inner_loop *loop)
{
    struct group *pass = &loop->groups.items[loop->groups.count - 1];
    loop->spared += pass->bytes;
    pass->is_spared = true;
    ARRAY_PUSH(&loop->groups);
    loop->stack = loop->call;
    loop->call = 0;
    loop->update = 0;
    loop->is_updating = true;
    loop->awaits_use = true;
}

static uint32_t group_for(struct inner_loop *loop, const struct context *context,
                          const struct event *event)
{
    bool is_saved = event->roles & BLOCK_SAVED;
    if (event->flags & EVENT_IN_BACKWARD) {
        bool is_inner = (event->backward & INNER_CALL) == INNER_CALL;
        loop->call = is_inner ? event->stack : 0;
        loop->steps = is_inner ? loop->steps : 0;
        loop->is_updating = loop->awaits_use = false;
        return is_inner && is_saved ? MADE_BY_INNER_CALL : KEPT;
    }
    if ((loop->call || loop->is_updating) && is_update(context, event)) {
        const struct shape *shape = context_shape(context, event->shape);
        if (loop->call && shape->rank >= 2 && MIN(shape->dims[0], shape->dims[1]) > 1)
            begin_update(loop);
        loop->update += is_saved ? event->bytes : 0;
        loop->largest_update = MAX(loop->largest_update, loop->update);
        return is_saved ? UPDATED_WEIGHTS : KEPT;
    }
    if (loop->awaits_use && context_evidence(context, event->stack) & SEEN_MATMUL) {
        loop->awaits_use = false;
        loop->steps++;
        loop->most_steps = MAX(loop->most_steps, loop->steps);
    }
    if (event->starts == STARTS_PASS && !loop->call) {
        ARRAY_PUSH(&loop->groups);
        loop->is_updating = false;
    }
    return is_saved_for_backward(event) && event->step ? (uint32_t)loop->groups.count - 1 : KEPT;
}

static void follow(void *state, const struct context *context, const struct event *events,
                   size_t count)
{
    struct inner_loop *loop = state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_ALLOC)
            *ARRAY_AT(&loop->group_of, event->slot) = group_for(loop, context, event);
        if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE) {
            struct group *group = &loop->groups.items[*ARRAY_AT(&loop->group_of, event->slot)];
            group->bytes += live_change(event);
            loop->spared += group->is_spared ? live_change(event) : 0;
        }
        uint64_t spared =
            loop->spared - MIN(loop->groups.items[UPDATED_WEIGHTS].bytes, loop->largest_update);
        if (event->kind == EVENT_OUT_OF_MEMORY)
            loop->spared_at_failure = spared;
        peak_without_apply(&loop->without, context, event, spared);
    }
}

DETECTOR(second_order)
{
    if ((context->device->model.backward_kinds & INNER_CALL) != INNER_CALL)
        return;
    struct inner_loop loop = {0};
    ARRAY_AT(&loop.groups, FIRST_PASS);
    loop.groups.items[MADE_BY_INNER_CALL].is_spared = true;
    loop.groups.items[UPDATED_WEIGHTS].is_spared = true;
    context_revisit(context, follow, &loop);
    ARRAY_FREE(&loop.groups);
    ARRAY_FREE(&loop.group_of);
    uint64_t saving =
        context->died ? loop.spared_at_failure : peak_without_gain(&loop.without, context);
    if (loop.most_steps < (context->died ? 1 : LEAST_INNER_STEPS) ||
        !is_worth_a_change(context, saving))
        return;
    struct finding *finding = finding_add(context, saving, loop.stack);
    finding->estimated = true;
    finding->summary = xasprintf(
        "`create_graph=True` keeps the graph of every inner step until the outer backward: "
        "%" PRIu32 " of them%s. Each adds about %s.%s",
        loop.most_steps, context->died ? " by the failure" : "", SIZE(saving / loop.most_steps),
        context->died ? SAVING_MAY_BE_LARGER : "");
    finding->advice =
        xstrdup("Take first-order gradients (`create_graph=False`), which changes the "
                "results. Or take fewer inner steps, or keep the graph only for the "
                "last few.");
    finding_set(finding, "inner_steps", loop.most_steps);
}
