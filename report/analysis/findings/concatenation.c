#include "report/analysis/findings/concatenation.h"

#define OPERATORS " cat concat concatenate vstack hstack row_stack column_stack dstack "
/* Batches that grow make every tensor grow. A result that accumulates outgrows the model's work:
 * by a third already when the fourth batch is added to three. */
#define LEAD_OVER_WORK 1.2

/* Visits in which a stack allocated more each time, while it still held the last result. */
struct chain {
    struct pace pace;
    uint64_t first_sizes[2], last_sizes[2]; /* the later one second */
    uint64_t first_work, last_work;         /* the model's bytes between two visits */
    uint64_t first_rows;
    bool adds_rows; /* else it grows along another axis, such as time */
    struct event opening;
    bool inferring;
};

struct joiner {
    struct chain chain;
    struct growth best;
    uint64_t held;
    /* The visit that is under way. */
    struct visit visit;
    struct event opening;
    uint32_t tick;
    uint64_t size, work_before, work_since_last;
    bool held_last, inferring;
};

struct concatenations {
    uint32_t *joiner_of; /* by stack, plus one */
    ARRAY(struct joiner) joiners;
    uint64_t work; /* bytes of intermediate results so far */
};

bool is_concatenation(const struct origin *origin)
{
    return has_word(OPERATORS, origin->operator_name);
}

struct concatenations *concatenations_create(const struct context *context)
{
    const struct device_report *device = context->device;
    struct concatenations *all = xcalloc(1, sizeof *all);
    all->joiner_of = xcalloc(device->catalog->stacks.count, sizeof *all->joiner_of);
    for (uint32_t stack = 1; stack < device->catalog->stacks.count; stack++) {
        const struct origin *origin = origin_of(device->origins, stack);
        /* A model that only infers and grows a tensor is keeping its KV cache. */
        bool is_cache = origin->evidence & SEEN_GENERATION ||
                        (origin->evidence & SEEN_MODULE_CALL && !device->model.backward_passes);
        if (!is_cache && is_concatenation(origin)) {
            ARRAY_PUSH(&all->joiners);
            all->joiner_of[stack] = (uint32_t)all->joiners.count;
        }
    }
    if (all->joiners.count)
        return all;
    free(all->joiner_of);
    free(all);
    return NULL;
}

/* The work between two visits belongs to the earlier batch or to the later, depending on where in
 * the loop the line stands, so the sizes must lead in both readings. */
static bool outgrows_work(const struct chain *chain)
{
    double work = chain->first_work ? (double)chain->last_work / (double)chain->first_work : 1;
    for (size_t i = 0; i < 2; i++)
        if ((double)chain->last_sizes[i] < LEAD_OVER_WORK * work * (double)chain->first_sizes[i])
            return false;
    return true;
}

static struct growth describe(const struct chain *chain)
{
    /* Results are joined batch after batch, and a KV cache token after token. */
    bool is_cache = chain->inferring && !chain->adds_rows;
    if (chain->pace.rises < 3 || is_cache || !outgrows_work(chain))
        return (struct growth){0};
    struct growth growth = pace_growth(&chain->pace);
    growth.bytes = chain->last_sizes[1];
    growth.stack = chain->opening.stack;
    growth.shape = chain->opening.shape;
    growth.bucket = chain->opening.bucket;
    growth.inferring = chain->inferring;
    growth.concatenated = true;
    return growth;
}

static void end_visit(struct joiner *joiner, const struct context *context)
{
    struct chain *chain = &joiner->chain;
    uint64_t last = chain->last_sizes[1];
    if (!joiner->held_last || joiner->size <= last) {
        /* A window that has reached its length stays the same. */
        struct growth growth = joiner->size == last ? (struct growth){0} : describe(chain);
        if (growth.bytes > joiner->best.bytes)
            joiner->best = growth;
        *chain = (struct chain){0};
        last = 0;
    }
    if (chain->pace.rises < 2) {
        chain->first_sizes[chain->pace.rises] = joiner->size;
        chain->first_work = joiner->work_since_last;
    }
    const struct shape *shape = context_shape(context, joiner->opening.shape);
    uint64_t rows = shape->rank > 0 ? shape->dims[0] : joiner->size;
    chain->first_rows = chain->first_rows ?: rows;
    chain->adds_rows = rows > chain->first_rows;
    chain->last_sizes[0] = last;
    chain->last_sizes[1] = joiner->size;
    chain->last_work = joiner->work_since_last;
    chain->opening = joiner->opening;
    chain->inferring = joiner->inferring;
    pace_add_rise(&chain->pace, joiner->visit, joiner->size - last);
}

static void see_result(struct concatenations *all, const struct context *context,
                       const struct event *event, uint64_t index)
{
    struct joiner *joiner = &all->joiners.items[all->joiner_of[event->stack] - 1];
    if (event->kind == EVENT_FREE) {
        joiner->held -= event->bytes;
        return;
    }
    bool counts = context->in_window && !(event->flags & EVENT_RESTORED);
    if (counts && (joiner->tick != context->tick || context->loopless)) {
        if (joiner->size)
            end_visit(joiner, context);
        joiner->visit = (struct visit){index, joiner->visit.number + 1, event->step, context->gaps};
        joiner->opening = *event;
        joiner->tick = context->tick;
        joiner->size = 0;
        joiner->work_since_last = all->work - joiner->work_before;
        joiner->work_before = all->work;
        joiner->held_last = joiner->held > 0;
        joiner->inferring = context->inferring;
    }
    if (counts)
        joiner->size += context_shape(context, event->shape)->requested ?: event->bytes;
    joiner->held += event->bytes;
}

void concatenations_consume(struct concatenations *all, const struct context *context,
                            const struct event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        if (event->kind > EVENT_FREE)
            continue;
        if (all->joiner_of[event->stack])
            see_result(all, context, event, context->first_index + i);
        else if (event->kind == EVENT_ALLOC && event->bucket == BUCKET_ACTIVATION)
            all->work += event->bytes;
    }
}

static struct growth largest_growth(struct joiner *joiner, const struct context *context)
{
    end_visit(joiner, context);
    struct growth growth = describe(&joiner->chain);
    if (growth.bytes <= joiner->best.bytes)
        return joiner->best;
    if (pace_lasts_to_the_end(&joiner->chain.pace, context)) {
        growth.endless = growth.per_step > 0 || context->loopless;
        growth.at_failure = context->died && (growth.endless || joiner->tick + 1 >= context->tick);
    }
    return growth;
}

void concatenations_finish(struct concatenations *all, const struct context *context,
                           growth_list *growths)
{
    ARRAY_FOREACH (joiner, &all->joiners) {
        if (!joiner->size)
            continue;
        struct growth growth = largest_growth(joiner, context);
        bool is_cache =
            growth.inferring && context_evidence(context, growth.stack) & SEEN_MODULE_CALL;
        if (growth.bytes && !is_cache && (growth.endless || !context->loopless))
            *ARRAY_PUSH(growths) = growth;
    }
    ARRAY_FREE(&all->joiners);
    free(all->joiner_of);
    free(all);
}
