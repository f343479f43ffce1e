/* A batch that takes far more than the others, because one of its dimensions jumped. */
#include <inttypes.h>

#include "report/analysis/findings/saving.h"
#include "report/analysis/step/need.h"
#include "report/read/shape_text.h"

#define LEAST_EARLIER_BATCHES 2
/* More than one batch in so many is a stage of the run, or just its spread. */
#define RARITY 4
/* How many times a usual batch's work it must take. */
#define GAP 2.0
#define GAP_IF_FATAL 1.5
#define PARTS_OF_EXCESS 4
#define MOST_AXES 6

struct batch {
    uint64_t first_event, peak;
    uint64_t floor, work; /* allocated before it, and the most that its forward passes added */
    bool has_failed;
};

struct batches {
    ARRAY(struct batch) list;
    struct ledger ledger;
    uint32_t step;
    bool is_open, has_pass;
};

static bool is_batch_work(const struct event *event)
{
    return event->phase == PHASE_FORWARD || event->phase == PHASE_INFERENCE ||
           event->bucket == BUCKET_INPUT;
}

static void *start(const struct context *context)
{
    return context->loopless ? NULL : xcalloc(1, sizeof(struct batches));
}

/* A batch starts with its input or its forward pass, after a backward pass or a whole step. */
static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct batches *batches = state;
    for (const struct event *event = events; event < events + count; event++) {
        uint64_t before = batches->ledger.allocated;
        ledger_apply(&batches->ledger, event);
        if (event->kind == EVENT_OUT_OF_MEMORY && batches->list.count)
            batches->list.items[batches->list.count - 1].has_failed = true;
        if (event->kind != EVENT_ALLOC || event->flags & EVENT_RESTORED || !context->in_window)
            continue;
        bool is_next = event->step != batches->step ||
                       (event->phase == PHASE_BETWEEN && event->bucket == BUCKET_INPUT);
        batches->is_open &= event->phase != PHASE_BACKWARD && !(is_next && batches->has_pass);
        batches->step = event->step;
        if (!batches->is_open && event->step && is_batch_work(event)) {
            *ARRAY_PUSH(&batches->list) = (struct batch){
                .first_event = context->first_index + (uint64_t)(event - events), .floor = before};
            batches->is_open = true;
            batches->has_pass = false;
        }
        batches->has_pass |= is_batch_work(event) && event->bucket != BUCKET_INPUT;
        if (batches->list.count) {
            struct batch *batch = &batches->list.items[batches->list.count - 1];
            batch->peak = MAX(batch->peak, batches->ledger.allocated);
            batch->floor = MIN(batch->floor, before);
            if (batches->is_open && is_batch_work(event))
                batch->work =
                    MAX(batch->work, less_or_zero(batches->ledger.allocated, batch->floor));
        }
    }
}

enum age {
    EARLIER,
    PREVIOUS,
    SUSPECT
};

/* The largest of each dimension that one stack has made. */
struct extents {
    uint64_t dims[SUSPECT + 1][MOST_AXES];
    uint64_t bytes; /* in the suspect, as are the rest */
    uint32_t shape, order;
};

struct comparison {
    const struct batches *batches;
    size_t suspect, at;
    uint64_t bar;                  /* batches with more work are outliers too */
    ARRAY(struct extents) extents; /* by stack, twice: training, then inference */
    uint32_t seen;
};

static void compare_events(void *state, const struct context *context, const struct event *events,
                           size_t count)
{
    struct comparison *comparison = state;
    const struct batch *batches = comparison->batches->list.items;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        uint64_t index = context->first_index + i;
        while (comparison->at + 1 < comparison->batches->list.count &&
               batches[comparison->at + 1].first_event <= index)
            comparison->at++;
        bool is_suspect = comparison->at == comparison->suspect;
        if ((event->kind != EVENT_ALLOC && event->kind != EVENT_OUT_OF_MEMORY) ||
            !is_batch_work(event) || comparison->at > comparison->suspect ||
            (!is_suspect && batches[comparison->at].work > comparison->bar))
            continue;
        const struct shape *shape = context_shape(context, event->shape);
        struct extents *extents = ARRAY_AT(
            &comparison->extents, 2 * (size_t)event->stack + (event->phase == PHASE_INFERENCE));
        enum age age = is_suspect                                  ? SUSPECT
                       : comparison->at + 1 == comparison->suspect ? PREVIOUS
                                                                   : EARLIER;
        for (int axis = 0; axis < shape->rank && axis < MOST_AXES; axis++)
            extents->dims[age][axis] = MAX(extents->dims[age][axis], shape->dims[axis]);
        if (!is_suspect)
            continue;
        extents->bytes += event->bytes;
        extents->order = extents->order ?: ++comparison->seen;
        if (shape->elements > context_shape(context, extents->shape)->elements)
            extents->shape = event->shape;
    }
}

struct jump {
    uint64_t size, usual;
    uint64_t bytes;               /* in the tensors that show it */
    uint32_t stack, shape, order; /* of the first of them */
    int axis;
};

/* By a quarter or more. */
static bool jumps(uint64_t size, uint64_t usual)
{
    return usual && size > usual && size - usual >= (usual + 3) / 4;
}

static bool is_in_proportion(const struct jump *a, const struct jump *b)
{
    double ratio = (double)a->size / (double)a->usual * (double)b->usual / (double)b->size;
    return ratio > 0.9 && ratio < 1.1;
}

/* Of the dimensions that jumped, the one that the most bytes have. A sweep, in which the batch
 * before had jumped too, has none. Nor has a prompt, after passes of one token each. */
static struct jump find_jump(const struct comparison *comparison)
{
    struct intern_table known = {0};
    ARRAY(struct jump) all = {0};
    ARRAY_FOREACH (extents, &comparison->extents) {
        for (int axis = 0; axis < MOST_AXES; axis++) {
            uint64_t earlier = extents->dims[EARLIER][axis],
                     previous = extents->dims[PREVIOUS][axis];
            const uint64_t key[] = {extents->dims[SUSPECT][axis], MAX(earlier, previous)};
            if (!jumps(key[0], key[1]) || !earlier ||
                (jumps(previous, earlier) && key[0] / previous <= previous / earlier))
                continue;
            struct jump *jump = ARRAY_AT(&all, intern(&known, key, sizeof key).id);
            uint32_t stack = (uint32_t)((extents - comparison->extents.items) / 2);
            if (!jump->order || extents->order < jump->order)
                *jump = (struct jump){key[0],         key[1],         jump->bytes, stack,
                                      extents->shape, extents->order, axis};
            jump->bytes += extents->bytes;
        }
    }
    struct jump best = {0};
    ARRAY_FOREACH (jump, &all)
        if (jump->bytes > best.bytes)
            best = *jump;
    ARRAY_FOREACH (jump, &all)
        if (jump->usual == 1 && jump->bytes >= best.bytes / 4)
            best.bytes = 0;
    /* The user knows it by its size in the input, before strides and padding. */
    ARRAY_FOREACH (jump, &all) {
        if (best.bytes && jump->order < best.order && is_in_proportion(jump, &best)) {
            jump->bytes = best.bytes;
            best = *jump;
        }
    }
    intern_deinit(&known);
    ARRAY_FREE(&all);
    return best;
}

COMPARATOR(by_falling_size, uint64_t, COMPARE(*b, *a))

/* The most work of a usual batch: below the lowest wide gap that has few batches above it. 0 where
 * there is no such gap. */
static uint64_t usual_work(const struct batches *batches, double gap)
{
    ARRAY(uint64_t) work = {0};
    ARRAY_FOREACH (batch, &batches->list)
        *ARRAY_PUSH(&work) = batch->work;
    ARRAY_SORT(&work, by_falling_size);
    uint64_t usual = 0;
    for (size_t i = 1; i < work.count && i <= MAX(work.count / RARITY, 1); i++)
        if ((double)work.items[i - 1] >= gap * (double)work.items[i])
            usual = work.items[i];
    ARRAY_FREE(&work);
    return usual;
}

static void report(const struct context *context, const struct jump *jump, uint64_t peak,
                   uint64_t usual_peak)
{
    struct finding *finding = finding_add_at_call(context, peak - usual_peak, jump->stack);
    finding->estimated = context->died;
    finding->summary = xasprintf(
        "In step %" PRIu32 " a dimension jumped to %" PRIu64 ", after at most %" PRIu64
        " in earlier batches: dimension %d of %s. The usual batches peak at %s.%s",
        context->worst->mark.step, jump->size, jump->usual, jump->axis,
        SHAPE(context->device->catalog, jump->shape), SIZE(usual_peak), saving_caveat(context));
    finding->advice = xasprintf("Drop, cut or split the samples that take this dimension far past "
                                "%" PRIu64 ", in the dataset or where batches are formed.",
                                jump->usual);
    finding_set(finding, "dimension", jump->size);
    finding_set(finding, "usual_dimension", jump->usual);
    finding_set(finding, "step", context->worst->mark.step);
}

static void complete_failed_batch(struct batch *batch, const struct context *context)
{
    const struct need *need = context->device->need;
    batch->peak = context->worst->mark.allocated + context->failure.bytes;
    if (is_batch_work(&context->failure))
        batch->work = MAX(batch->work, less_or_zero(batch->peak, batch->floor));
    if (!need)
        return;
    batch->peak = MAX(batch->peak, need->bytes);
    batch->work = MAX(batch->work, need->buckets[BUCKET_ACTIVATION] + need->buckets[BUCKET_OUTPUT]);
}

static void judge(struct batches *batches, const struct context *context)
{
    struct comparison comparison = {.batches = batches};
    size_t count = batches->list.count;
    while (comparison.suspect + 1 < count &&
           batches->list.items[comparison.suspect + 1].first_event <= context->worst->mark.event)
        comparison.suspect++;
    if (comparison.suspect < LEAST_EARLIER_BATCHES)
        return;
    struct batch *suspect = &batches->list.items[comparison.suspect];
    if (context->died)
        complete_failed_batch(suspect, context);
    else if (suspect->has_failed) /* The program drops such batches already. */
        return;
    uint64_t bar = comparison.bar = usual_work(batches, context->died ? GAP_IF_FATAL : GAP);
    /* Two in a row are a new stage of the run. */
    if (suspect->work <= bar || suspect[-1].work > bar ||
        (comparison.suspect + 1 < count && suspect[1].work > bar))
        return;
    uint64_t usual_peak = 0;
    ARRAY_FOREACH (batch, &batches->list)
        usual_peak = batch->work > bar ? usual_peak : MAX(usual_peak, batch->peak);
    if (!is_worth_a_change(context, less_or_zero(suspect->peak, usual_peak)))
        return;
    context_revisit(context, compare_events, &comparison);
    struct jump jump = find_jump(&comparison);
    ARRAY_FREE(&comparison.extents);
    /* A few more boxes or labels do not fill a GPU. */
    uint64_t reached =
        context->died ? context->worst->mark.allocated + context->failure.bytes : suspect->peak;
    if (jump.bytes && jump.bytes >= less_or_zero(reached, usual_peak) / PARTS_OF_EXCESS)
        report(context, &jump, suspect->peak, usual_peak);
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct batches *batches = state;
    judge(batches, context);
    ARRAY_FREE(&batches->list);
}

const struct detector outlier_batch_detector = {start, consume, finish};
