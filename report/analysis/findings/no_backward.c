/* Forward passes that built an autograd graph which no backward pass used. Grad mode alone does
 * not show one, since a frozen model builds none: the pass must be seen to keep its results. */
#include <inttypes.h>

#include "report/analysis/findings/holder_words.h"
#include "report/base/size.h"

/* A graph keeps about half of what its pass allocates; a KV cache or hidden states, a tenth. */
#define KEPT_PARTS 4
/* More blocks than a frozen model returns, or a function has in its variables. */
#define BLOCKS_OF_A_GRAPH 6

struct tally {
    uint64_t bytes;
    uint32_t blocks;
};

/* Passes that kept their results. */
struct suspicion {
    uint32_t passes;
    uint64_t bytes;  /* the most that they held together */
    uint32_t blocks; /* the most that one kept */
    uint32_t stack;  /* of the largest block */
    bool outlived;   /* the results were seen after the call had returned */
};

/* A place from which a model is called. */
struct caller {
    uint32_t entry;
    const struct listed_module *model; /* the root that it calls, or NULL */
    uint64_t live;
    struct suspicion open; /* a backward pass may yet use these */
    uint32_t first_open;   /* the number of the first of them */
    uint64_t open_kept, open_freed;
    struct suspicion unused;
    bool trains, ran_before_training;
};

struct pass {
    uint32_t number, caller;
    bool running;
    uint64_t made;
    struct tally live;
    /* At the latest allocation. Its operator's results and input are live even without a graph. */
    struct tally live_then, result, input;
    uint64_t earlier_graphs; /* of the same caller */
    uint32_t python;
    uint64_t largest_bytes;
    uint32_t largest_stack;
};

struct tracked {
    uint32_t pass; /* 0 for a block that is not followed */
    uint32_t caller;
};

struct graph_walk {
    uint32_t *caller_of; /* by entry stack, plus one */
    ARRAY(struct caller) callers;
    ARRAY(struct tracked) blocks; /* by slot */
    uint64_t tracked_blocks;
    struct pass pass;
    uint32_t open_callers;
    bool trained, in_backward, backward_freed;
    bool input_needs_gradient;
};

static void *start(const struct context *context)
{
    if (!context->device->model.forward_passes)
        return NULL;
    struct graph_walk *walk = xcalloc(1, sizeof *walk);
    walk->caller_of = xcalloc(context->device->catalog->stacks.count, sizeof *walk->caller_of);
    return walk;
}

static void merge(struct suspicion *into, const struct suspicion *more)
{
    into->passes += more->passes;
    into->outlived |= more->outlived;
    into->blocks = MAX(more->blocks, into->blocks);
    if (more->bytes > into->bytes) {
        into->bytes = more->bytes;
        into->stack = more->stack;
    }
}

static void settle(struct graph_walk *walk, struct caller *caller, bool unused)
{
    if (unused)
        merge(&caller->unused, &caller->open);
    walk->open_callers -= caller->open.passes > 0;
    caller->open = (struct suspicion){0};
    caller->open_kept = caller->open_freed = 0;
}

static struct tally less(struct tally whole, struct tally part)
{
    return (struct tally){less_or_zero(whole.bytes, part.bytes),
                          less_or_zero(whole.blocks, part.blocks)};
}

static void end_pass(struct graph_walk *walk, const struct context *context, bool returned)
{
    struct pass *pass = &walk->pass;
    if (!pass->running)
        return;
    pass->running = false;
    struct caller *caller = &walk->callers.items[pass->caller];
    struct tally after = less(pass->live, pass->result);
    struct tally before = less(less(pass->live_then, pass->result), pass->input);
    bool still_kept = after.bytes && after.bytes >= pass->made / KEPT_PARTS;
    if (!context->in_window ||
        !(still_kept || (before.bytes && before.bytes >= pass->made / KEPT_PARTS)))
        return;
    struct suspicion suspicion = {
        .passes = 1,
        .bytes = pass->earlier_graphs + (still_kept && returned ? after : pass->live_then).bytes,
        .blocks = still_kept ? after.blocks : before.blocks,
        .stack = pass->largest_stack,
        .outlived = still_kept && returned,
    };
    if (still_kept && !caller->open.passes) {
        caller->first_open = pass->number;
        walk->open_callers++;
    }
    caller->open_kept += still_kept ? after.bytes : 0;
    merge(still_kept ? &caller->open : &caller->unused, &suspicion);
}

static uint32_t calling_frame(const struct context *context, const struct caller *caller)
{
    const struct catalog *catalog = context->device->catalog;
    return catalog->stacks.items[stack_caller(catalog, caller->entry)].frame;
}

/* In eval mode, with nothing in the process that a gradient could be for. */
static bool only_predicts(const struct graph_walk *walk, const struct caller *caller,
                          const struct context *context)
{
    const struct model *model = &context->device->model;
    return model->totals.failures && caller->model && !caller->model->is_training &&
           !walk->input_needs_gradient && !model->inventory->optimizers.count &&
           !(model->evidence & SEEN_ZERO_GRAD);
}

/* An optimizer has its weights, and no backward pass has been through it yet: a GAN's generator
 * keeps its graph while the discriminator trains. */
static bool awaits_its_turn(const struct graph_walk *walk, const struct caller *caller,
                            const struct context *context)
{
    if (!caller->model || !context->died)
        return false;
    ARRAY_FOREACH (other, &walk->callers)
        if (other->trains && other->model == caller->model)
            return false;
    const struct listed_tensor *tensors = context->device->model.inventory->tensors.items;
    for (uint32_t i = caller->model->first_tensor; i < caller->model->end_tensor; i++)
        if (tensors[i].is_optimized)
            return true;
    return false;
}

/* Its backward pass would also use what ran since. */
static bool is_backward_due(const struct graph_walk *walk, const struct context *context)
{
    ARRAY_FOREACH (caller, &walk->callers)
        if (caller->live && awaits_its_turn(walk, caller, context))
            return true;
    return false;
}

/* The run stopped where a backward pass might have come next. It would not have if this line is
 * not the one that trains, or if the line was called again and again. */
static void cut_short(struct graph_walk *walk, const struct context *context)
{
    const struct model *model = &context->device->model;
    end_pass(walk, context, false);
    ARRAY_FOREACH (caller, &walk->callers) {
        if (!caller->open.passes)
            continue;
        bool any_trains = false;
        bool line_trains = false;
        ARRAY_FOREACH (other, &walk->callers) {
            any_trains |= other->trains;
            line_trains |=
                other->trains && calling_frame(context, other) == calling_frame(context, caller);
        }
        if (model->backward_passes)
            settle(walk, caller, any_trains && !line_trains && context->step > 1);
        else
            settle(walk, caller,
                   caller->open.passes + caller->unused.passes > 1 ||
                       only_predicts(walk, caller, context));
    }
}

/* A backward pass that frees nothing retains its graph, and may have used any. */
static void end_backward(struct graph_walk *walk)
{
    walk->in_backward = false;
    if (walk->open_callers)
        ARRAY_FOREACH (caller, &walk->callers)
            settle(walk, caller, walk->backward_freed);
}

static void begin_pass(struct graph_walk *walk, uint32_t entry)
{
    if (!walk->caller_of[entry]) {
        ARRAY_PUSH(&walk->callers)->entry = entry;
        walk->caller_of[entry] = (uint32_t)walk->callers.count;
    }
    walk->pass = (struct pass){
        .number = walk->pass.number + 1, .caller = walk->caller_of[entry] - 1, .running = true};
}

static bool may_be_saved(const struct event *event, uint64_t evidence)
{
    /* A compiled model's forward is one autograd Function, inside which grad mode is off. */
    const uint64_t compiled = SEEN_COMPILED | SEEN_CUSTOM_FUNCTION;
    return (event->flags & EVENT_GRAD_ON || (evidence & compiled) == compiled) &&
           (event->bucket == BUCKET_ACTIVATION || event->bucket == BUCKET_TEMPORARY);
}

static void track(struct graph_walk *walk, const struct event *event)
{
    struct pass *pass = &walk->pass;
    *ARRAY_AT(&walk->blocks, event->slot) = (struct tracked){pass->number, pass->caller};
    walk->tracked_blocks++;
    walk->callers.items[pass->caller].live += event->bytes;
    pass->made += event->bytes;
    pass->live = (struct tally){pass->live.bytes + event->bytes, pass->live.blocks + 1};
    pass->result = (struct tally){pass->result.bytes + event->bytes, pass->result.blocks + 1};
    if (event->bytes > pass->largest_bytes) {
        pass->largest_bytes = event->bytes;
        pass->largest_stack = event->stack;
    }
}

static void see_in_pass(struct graph_walk *walk, const struct context *context,
                        const struct event *event)
{
    struct pass *pass = &walk->pass;
    struct caller *caller = &walk->callers.items[pass->caller];
    const struct origin *origin = origin_of(context->device->origins, event->stack);
    if (event->flags & EVENT_RESTORED || event->bucket == BUCKET_WORKSPACE ||
        event->bucket == BUCKET_INPUT)
        return;
    if (!caller->model && origin->entry == caller->entry)
        caller->model = inventory_root_of(context->device->model.inventory, event->module);
    if (origin->entry != caller->entry) {
        end_pass(walk, context, true);
    } else if (event->verdict == VERDICT_SAVED) {
        caller->trains = true;
        pass->running = false;
    } else {
        if (origin->python != pass->python) {
            pass->python = origin->python;
            pass->input = pass->result;
            pass->result = (struct tally){0};
        }
        if (may_be_saved(event, origin->evidence))
            track(walk, event);
        pass->live_then = pass->live;
        pass->earlier_graphs = caller->live - pass->live.bytes;
    }
}

static void see_free(struct graph_walk *walk, const struct context *context,
                     const struct event *event, uint64_t index)
{
    struct tracked *block = ARRAY_AT(&walk->blocks, event->slot);
    if (!block->pass)
        return;
    struct caller *caller = &walk->callers.items[block->caller];
    caller->live -= event->bytes;
    if (block->pass == walk->pass.number)
        walk->pass.live = less(walk->pass.live, (struct tally){event->bytes, 1});
    /* What goes as the process ends may have been waiting for backward. */
    if (caller->open.passes && block->pass >= caller->first_open &&
        index < context->device->model.totals.end_of_work) {
        caller->open_freed += event->bytes;
        if (2 * caller->open_freed >= caller->open_kept)
            settle(walk, caller, true);
    }
    block->pass = 0;
    walk->tracked_blocks--;
}

static void open_stretch(struct graph_walk *walk, const struct context *context,
                         const struct event *event)
{
    if (event->starts) {
        end_pass(walk, context, true);
        if (walk->in_backward)
            end_backward(walk);
        if (event->starts != STARTS_BACKWARD && event->kind == EVENT_ALLOC) {
            begin_pass(walk, origin_of(context->device->origins, event->stack)->entry);
        } else if (event->starts == STARTS_BACKWARD) {
            if (!walk->trained)
                ARRAY_FOREACH (caller, &walk->callers)
                    caller->ran_before_training = caller->unused.passes > 0;
            walk->in_backward = walk->trained = true;
            walk->backward_freed = false;
        }
    } else if (event->kind == EVENT_OUT_OF_MEMORY) {
        cut_short(walk, context);
    } else if (event->kind == EVENT_GAP) {
        walk->pass.running = false;
        ARRAY_FOREACH (caller, &walk->callers)
            settle(walk, caller, false);
    }
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct graph_walk *walk = state;
    open_stretch(walk, context, events);
    for (size_t i = 0; context->device->model.totals.failures && !walk->trained && i < count; i++)
        walk->input_needs_gradient |=
            events[i].roles & BLOCK_LEAF && events[i].bucket == BUCKET_INPUT;
    if (!walk->pass.running && !walk->tracked_blocks)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_ALLOC && walk->pass.running) {
            see_in_pass(walk, context, event);
        } else if (event->kind == EVENT_FREE && walk->tracked_blocks) {
            walk->backward_freed |= event->verdict == VERDICT_SAVED;
            if (walk->in_backward && !(event->flags & EVENT_IN_BACKWARD) && walk->open_callers &&
                event->verdict != VERDICT_BACKWARD_SCRATCH)
                end_backward(walk);
            see_free(walk, context, event, context->first_index + i);
        }
    }
}

static bool is_certain(const struct graph_walk *walk, const struct caller *caller,
                       const struct context *context)
{
    const struct suspicion *unused = &caller->unused;
    const uint64_t *peaks = context->device->usage->bucket_peaks;
    if ((context->stopped_in_first_forward && !only_predicts(walk, caller, context)) ||
        (caller->trains && was_found(context, "deferred_backward", 0)))
        return false;
    /* One step that was skipped for a loss that was not finite, or one trial before training. */
    uint64_t in_training = context->device->usage->forward.mark.buckets[BUCKET_ACTIVATION];
    bool is_trial = caller->ran_before_training && unused->bytes < 2 * in_training;
    if (unused->passes < 2 && (caller->trains || is_trial || is_backward_due(walk, context)))
        return false;
    /* Where no weight is frozen, grad mode always builds a graph. Buffers have no gradients. */
    bool none_frozen = peaks[BUCKET_GRADIENT] >= peaks[BUCKET_PARAMETER] / 10 * 9;
    return unused->blocks >= BLOCKS_OF_A_GRAPH || none_frozen ||
           (unused->outlived && !context->device->model.backward_passes);
}

static void report(const struct caller *caller, const struct context *context)
{
    const struct suspicion *unused = &caller->unused;
    struct finding *finding = finding_add_at_call(context, unused->bytes, unused->stack);
    finding->summary = xasprintf(
        "%" PRIu32 " forward pass%s from this line kept activations for a backward pass that "
        "never came.",
        unused->passes, unused->passes == 1 ? "" : "es");
    finding->advice = xasprintf(
        "If the call does not train, as in validation or for a teacher, put it under `with "
        "torch.no_grad():`. `model.eval()` and a later `.detach()` do not stop the graph from "
        "being built.%s",
        advice_if_backward_is_due(context));
    finding_seek_holder(finding, context, finding->stack);
    finding_set(finding, "passes", unused->passes);
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct graph_walk *walk = state;
    const struct run_info *run = &context->device->source->run;
    const struct model *model = &context->device->model;
    if (walk->in_backward)
        end_backward(walk);
    if (!run->complete || run->exit_status || model->totals.end_event < model->events)
        cut_short(walk, context);
    end_pass(walk, context, true);
    ARRAY_FOREACH (caller, &walk->callers) {
        settle(walk, caller, true);
        if (is_worth_a_change(context, caller->unused.bytes) && is_certain(walk, caller, context))
            report(caller, context);
    }
    ARRAY_FREE(&walk->callers);
    ARRAY_FREE(&walk->blocks);
    free(walk->caller_of);
}

const struct detector no_backward_detector = {start, consume, finish};
