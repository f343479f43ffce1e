/* Joins the growths that have one cause, and decides which of them matter. */
#include "report/analysis/findings/leak.h"

#include "report/analysis/findings/concatenation.h"
#include "report/analysis/findings/context.h"
#include "report/analysis/findings/piles.h"

/* A variable holds one old result, and `previous = current` two. A third is a pile. */
#define FEWEST_RISES 3
/* A pile that training clears every few steps is a window that someone chose. */
#define FEWEST_RISES_IF_CLEARED 8
/* A pile that ends with its loop matters by its size: as a part of the peak, this one or more. */
#define PARTS_IF_BOUNDED 8
/* One that never ends matters by its pace. Traces are often of a short trial of a long job.
 * An evaluation is none: it ends with its data. */
#define STEPS_TO_DOUBLE 1000
#define STEPS_OF_A_LONG_JOB 100000
/* Beside a leak this many times its size, one is a detail: the labels beside the logits. */
#define DWARFED_BY 16

struct leak_walk {
    struct piles *piles;
    struct concatenations *concatenations;
    struct leak_signs signs;
    bool *makes_casts; /* by stack */
};

typedef ARRAY(struct leak) leak_list;

static void *start(const struct context *context)
{
    struct leak_walk *walk = xcalloc(1, sizeof *walk);
    *walk = (struct leak_walk){.piles = piles_create(context),
                               .concatenations = concatenations_create(context),
                               .makes_casts =
                                   xcalloc(context->device->catalog->stacks.count, sizeof(bool))};
    return walk;
}

static void see_backward(struct leak_signs *signs, const struct event *event, uint64_t index)
{
    struct backward_calls *calls =
        event->backward & BACKWARD_CREATES_GRAPH ? &signs->creating : &signs->retaining;
    *calls = (struct backward_calls){calls->first_event ?: index, index, event->stack};
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct leak_walk *walk = state;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_GRAPH && event->bytes != GRAPH_REPLAY) {
            walk->signs.captures += event->bytes == GRAPH_BEGIN;
            walk->signs.last_capture = context->first_index + i;
        }
        if (event->kind != EVENT_ALLOC)
            continue;
        if (event->roles & BLOCK_CAST)
            walk->makes_casts[event->stack] = true;
        if (event->backward & (BACKWARD_KEEPS_GRAPH | BACKWARD_CREATES_GRAPH) &&
            !(event->backward & BACKWARD_RETURNS_GRADIENTS))
            see_backward(&walk->signs, event, context->first_index + i);
    }
    piles_consume(walk->piles, context, events, count);
    if (walk->concatenations)
        concatenations_consume(walk->concatenations, context, events, count);
}

static bool is_held_in_training(uint32_t stack, const struct context *context)
{
    ARRAY_FOREACH (holding, &context->device->usage->forward.holdings)
        if (holding->block.stack == stack && holding->count >= FEWEST_RISES)
            return true;
    return false;
}

/* Some piles are the program's purpose. */
static bool is_meant(const struct leak *leak, const struct context *context)
{
    const struct growth *growth = &leak->largest;
    if (context->stopped_in_first_forward && growth->grad_on)
        return true;
    /* Each CUDA graph keeps its inputs and results. */
    if (leak->signs->captures >= growth->rises && growth->last_event <= leak->signs->last_capture)
        return true;
    /* The graphs of an inner loop or of a long round have a finding of their own. */
    if (growth->grad_on && (bytes_found(context, "second_order") >= leak->sum.bytes / 2 ||
                            (!growth->endless && was_found(context, "deferred_backward", 0))))
        return true;
    /* Layers that are unfrozen one by one add gradients, but never more than there are weights. */
    const uint64_t *peaks = context->device->usage->bucket_peaks;
    uint64_t evidence = context_evidence(context, growth->stack);
    if (evidence & SEEN_BACKWARD && leak->sum.bytes <= peaks[BUCKET_GRADIENT] &&
        peaks[BUCKET_GRADIENT] <= peaks[BUCKET_PARAMETER])
        return true;
    if (growth->endless || growth->at_failure || growth->concatenated || leak->holds_graph)
        return false;
    bool is_hooks = leak->found.holder && *leak->found.holder->hook;
    bool is_kv_cache =
        evidence & (SEEN_GENERATION | SEEN_ATTENTION) && !growth->grad_on && !is_hooks;
    bool is_rollout = growth->bucket == BUCKET_INPUT;
    bool is_training_set = !growth->last_step && is_held_in_training(growth->stack, context);
    return is_kv_cache || is_rollout || is_training_set;
}

static bool has_enough_rises(const struct growth *growth, const struct leak_signs *signs)
{
    if (growth->at_failure)
        return growth->rises >= FEWEST_RISES - 1;
    bool is_chained = growth->grad_on && growth->per_step > 0 && signs->retaining.first_event;
    if (growth->endless || growth->inferring || is_chained)
        return growth->rises >= FEWEST_RISES;
    return growth->per_step > 0 && growth->rises >= FEWEST_RISES_IF_CLEARED;
}

/* A call of the model, or else the user's line. */
static uint32_t source_of(const struct growth *growth, const struct context *context)
{
    const struct origin *origin = origin_of(context->device->origins, growth->stack);
    return origin->entry ?: origin->user ?: growth->stack;
}

static void absorb(struct leak *leak, const struct growth *sum)
{
    leak->sum.bytes += sum->bytes;
    leak->sum.per_step += sum->per_step;
    leak->sum.per_visit += sum->per_visit;
    leak->sum.estimated |= sum->estimated;
    leak->sum.tensors += sum->tensors;
}

/* Leaves `part` empty. */
static void merge(struct leak *whole, struct leak *part)
{
    absorb(whole, &part->sum);
    ARRAY_FOREACH (stack, &part->members)
        *ARRAY_PUSH(&whole->members) = *stack;
    ARRAY_FREE(&part->members);
    *part = (struct leak){0};
}

COMPARATOR(by_bytes, struct growth, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->stack, b->stack))

COMPARATOR(by_total, struct leak, by_bytes(&a->sum, &b->sum))

static leak_list join_by_source(growth_list *growths, const struct leak_signs *signs,
                                const struct context *context)
{
    leak_list leaks = {0};
    struct intern_table sources = {0};
    ARRAY_SORT(growths, by_bytes);
    ARRAY_FOREACH (growth, growths) {
        if (!has_enough_rises(growth, signs))
            continue;
        uint32_t key[] = {source_of(growth, context), growth->endless};
        struct interned source = intern(&sources, key, sizeof key);
        struct leak *leak = ARRAY_AT(&leaks, source.id);
        if (source.is_new)
            *leak = (struct leak){.largest = *growth, .sum = *growth};
        else
            absorb(leak, growth);
        *ARRAY_PUSH(&leak->members) = growth->stack;
    }
    intern_deinit(&sources);
    ARRAY_SORT(&leaks, by_total);
    return leaks;
}

/* A graph also holds its batch, its loss, and the other models that it runs through. */
static void join_graphs(leak_list *leaks, const struct context *context, bool backward_frees)
{
    ARRAY_FOREACH (graph, leaks) {
        graph->holds_graph = graph->sum.tensors > 1 && graph->largest.grad_on &&
                             context_evidence(context, graph->largest.stack) & SEEN_MODULE_CALL &&
                             (graph->largest.inferring || !backward_frees);
        if (!graph->holds_graph)
            continue;
        ARRAY_FOREACH (other, leaks) {
            if (other != graph && other->sum.bytes && !other->largest.concatenated &&
                other->largest.first_event < graph->largest.last_event &&
                graph->largest.first_event < other->largest.last_event &&
                other->largest.inferring == graph->largest.inferring) {
                merge(graph, other);
            }
        }
    }
    ARRAY_SORT(leaks, by_total);
}

bool leak_is_fast(const struct leak *leak, const struct context *context)
{
    uint64_t steps_left = leak_steps_left(leak, context);
    return is_worth_a_change(context, leak->sum.bytes) ||
           leak->sum.per_step * STEPS_TO_DOUBLE >= (double)context_peak(context) ||
           (steps_left && steps_left <= STEPS_OF_A_LONG_JOB && !leak->sum.inferring);
}

static bool matters(const struct leak *leak, const struct context *context)
{
    const struct growth *sum = &leak->sum;
    if (is_meant(leak, context))
        return false;
    /* A history that has reached its length has stopped growing. */
    const struct listed_holder *holder = leak->found.holder;
    if (leak->will_reach && !sum->at_failure)
        return holder->length < holder->bound &&
               is_share_of_peak(context, leak->will_reach, PARTS_IF_BOUNDED);
    if (!sum->endless || sum->rises < FEWEST_RISES)
        return is_share_of_peak(context, sum->bytes, PARTS_IF_BOUNDED);
    /* However small a loss is, its graph's nodes pile up in the host's memory. */
    bool is_loss = sum->grad_on && sum->bucket == BUCKET_OUTPUT && sum->per_step > 0;
    return is_loss || leak_is_fast(leak, context);
}

static bool is_of_stale_models(const struct leak *leak, const struct context *context)
{
    uint64_t bytes = 0;
    ARRAY_FOREACH (block, &context->device->model.stale.blocks)
        bytes += leak->has_stack[block->stack] ? block->bytes : 0;
    return 2 * bytes >= leak->sum.bytes && was_found(context, "stale_model", 0);
}

static void mark_stacks(const struct leak *leak, bool is_member)
{
    ARRAY_FOREACH (stack, &leak->members)
        leak->has_stack[*stack] = is_member;
}

static bool have_one_holder(const struct leak *one, const struct leak *other)
{
    if (leak_is_of_autocast(one) && leak_is_of_autocast(other))
        return true;
    const struct listed_holder *a = one->found.holder, *b = other->found.holder;
    return a && b && a->path == b->path && a->function == b->function && a->root == b->root &&
           !one->sum.concatenated && !other->sum.concatenated;
}

/* One list may keep what several lines make. */
static void join_by_holder(leak_list *leaks, const struct context *context)
{
    ARRAY_FOREACH (leak, leaks) {
        if (!leak->sum.bytes)
            continue;
        mark_stacks(leak, true);
        leak->found = leak_holder(leak, context);
        mark_stacks(leak, false);
        if (leak->found.holder)
            leak->will_reach =
                holder_of(context->device, leak->found.sighting, leak->found.holder).will_reach;
        struct leak *first = leaks->items;
        while (first < leak && !have_one_holder(first, leak))
            first++;
        if (first < leak)
            merge(first, leak);
    }
    ARRAY_SORT(leaks, by_total);
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct leak_walk *walk = state;
    growth_list growths = {0};
    bool backward_frees = piles_saw_graph_freed(walk->piles, context);
    piles_finish(walk->piles, context, &growths);
    if (walk->concatenations)
        concatenations_finish(walk->concatenations, context, &growths);
    ARRAY_FOREACH (growth, &growths)
        walk->signs.casts_pile_up |=
            walk->makes_casts[growth->stack] && has_enough_rises(growth, &walk->signs);
    leak_list leaks = join_by_source(&growths, &walk->signs, context);
    join_graphs(&leaks, context, backward_frees);
    AUTO_FREE bool *has_stack = xcalloc(context->device->catalog->stacks.count, sizeof *has_stack);
    ARRAY_FOREACH (leak, &leaks) {
        leak->has_stack = has_stack;
        leak->signs = &walk->signs;
    }
    join_by_holder(&leaks, context);
    uint64_t largest = 0;
    ARRAY_FOREACH (leak, &leaks) {
        mark_stacks(leak, true);
        if (leak->sum.bytes && leak->sum.bytes >= largest / DWARFED_BY && matters(leak, context) &&
            !is_of_stale_models(leak, context) && !leak_is_gathered_slices(leak, context)) {
            largest = largest ?: leak->sum.bytes;
            leak_report(leak, context);
        }
        mark_stacks(leak, false);
        ARRAY_FREE(&leak->members);
    }
    free(walk->makes_casts);
    ARRAY_FREE(&leaks);
    ARRAY_FREE(&growths);
}

const struct detector leak_detector = {start, consume, finish};
