#include "report/analysis/findings/findings.h"

#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

#define GROWTH_PARTS 8

enum requirement {
    NEEDS_NOTHING,
    NEEDS_DEVICE,
    NEEDS_CACHE,
    NEEDS_LOOPS,
    NEEDS_STEPS /* run operator by operator, under PyTorch's autograd */
};

#define FINDING(kind, ...) extern const struct detector kind##_detector;
#include "report/analysis/findings/kinds.def"
#undef FINDING

static const struct row {
    const struct detector *detector;
    enum requirement need;
    struct finding_kind kind;
} rows[] = {
#define FINDING(kind, need, traits, ...) {&kind##_detector, need, {#kind, traits, {__VA_ARGS__}}},
#include "report/analysis/findings/kinds.def"
};

struct findings_walk {
    struct context context;
    void *states[COUNT_OF(rows)];
};

static bool applies(const struct row *row, const struct device_report *device)
{
    const struct framework *framework = device->info->framework;
    return (bool[]){[NEEDS_NOTHING] = true,
                    [NEEDS_DEVICE] = !device->source->run.is_snapshot,
                    [NEEDS_CACHE] = framework->has_replay,
                    [NEEDS_LOOPS] = framework->has_steps,
                    [NEEDS_STEPS] = framework->has_steps && !framework->names_work}[row->need];
}

static bool start(void *state, struct device_report *device)
{
    struct findings_walk *walk = state;
    context_init(&walk->context, device);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].detector->start && applies(&rows[i], device))
            walk->states[i] = rows[i].detector->start(&walk->context);
    return true;
}

static void feed_detectors(void *state, const struct context *context, const struct event *events,
                           size_t count)
{
    struct findings_walk *walk = state;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (walk->states[i])
            rows[i].detector->consume(walk->states[i], context, events, count);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct findings_walk *walk = state;
    context_feed(&walk->context, events, count, first_index, feed_detectors, walk);
}

/* A failure comes before what explains its very bytes. */
COMPARATOR(by_bytes_at_stake, struct finding, COMPARE(b->bytes, a->bytes) ?: COMPARE(!strcmp(b->kind, "oom"), !strcmp(a->kind, "oom")) ?: strcmp(a->kind, b->kind) ?: COMPARE(a->stack, b->stack))

/* Where the tensors as they were would have fitted, but for the cache. What was still growing would
 * have filled that room too, if it had already taken more than that. */
static bool outweighs_cache(const struct finding *finding, const struct failure *failure)
{
    if (!strcmp(finding->kind, "graph_pools"))
        return failure->cause == CAUSE_GRAPH_POOLS;
    uint64_t unused = less_or_zero(failure->room, failure->account.mark.allocated);
    return finding->traits & KIND_GROWS &&
           finding->bytes >=
               MAX(MAX(failure->bytes, unused), failure->account.mark.allocated / GROWTH_PARTS);
}

/* The largest finding that can fill the GPU, and whose cure would make up for what the job lacks.
 * A story comes before those, in the table's order. */
static const struct finding *find_culprit(const struct device_report *device)
{
    const struct failure *failure = device->cache->fatal;
    if (!failure)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        ARRAY_FOREACH (finding, &device->findings)
            if (finding->traits & KIND_IS_STORY && finding->kind == rows[i].kind.name)
                return finding;
    bool tensors_fill = failure->cause == CAUSE_TENSORS || failure->cause == CAUSE_FULL;
    /* One that was measured at the failure would have grown with the rest of the step. */
    uint64_t enough = MIN(failure->lacking ?: failure->bytes, failure->account.mark.allocated / 2);
    ARRAY_FOREACH (finding, &device->findings)
        if (finding->traits & KIND_FILLS &&
            (tensors_fill ? finding->bytes >= enough
                          : failure->cause != CAUSE_OUTSIDE && outweighs_cache(finding, failure)))
            return finding;
    return NULL;
}

static uint64_t need_once_cured(const struct device_report *device)
{
    const struct need *need = device->culprit ? device->cache->fatal->need : NULL;
    return need && device->culprit->traits & KIND_ONLY_HOLDS
               ? less_or_zero(need->bytes, device->culprit->bytes)
               : 0;
}

static void finish(void *state, struct device_report *device)
{
    struct findings_walk *walk = state;
    context_conclude(&walk->context);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walk->context.kind = &rows[i].kind;
        if (walk->states[i] || (!rows[i].detector->start && applies(&rows[i], device)))
            rows[i].detector->finish(walk->states[i], &walk->context);
    }
    ARRAY_SORT(&device->findings, by_bytes_at_stake);
    own(device, device->findings.items);
    ARRAY_FOREACH (finding, &device->findings) {
        own(device, finding->summary);
        own(device, finding->advice);
        own(device, finding->paste);
    }
    device->culprit = find_culprit(device);
    device->need_once_cured = need_once_cured(device);
}

const struct analysis findings_analysis = {sizeof(struct findings_walk), start, consume, finish,
                                           NULL};
