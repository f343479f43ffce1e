/* CUDA graphs keep all that their capture needed, in pools that nothing else may use. */
#include <inttypes.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"

struct captures {
    uint64_t count, compiled;
    uint32_t stack; /* of the latest */
};

static void *start(const struct context *context)
{
    (void)context;
    return xcalloc(1, sizeof(struct captures));
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct captures *captures = state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind != EVENT_GRAPH || event->bytes != GRAPH_BEGIN)
            continue;
        captures->count++;
        captures->compiled += !!(context_evidence(context, event->stack) & SEEN_COMPILED);
        captures->stack = event->stack;
    }
}

static uint64_t count_pools(const struct account *account)
{
    struct intern_table pools = {0};
    ARRAY_FOREACH (segment, &account->map.segments)
        if (segment->range.pool)
            intern(&pools, &segment->range.pool, sizeof segment->range.pool);
    uint64_t count = pools.count;
    intern_deinit(&pools);
    return count;
}

struct cure {
    uint64_t peak; /* reserved; 0 where unknown */
    const char *how, *advice;
};

static struct cure cure_by_hand(const struct what_if *what_if)
{
    return (struct cure){
        what_if->pool_peaks[POOLS_SHARED], "with one shared pool",
        "Make `pool = torch.cuda.graph_pool_handle()` once, pass `pool=pool` to "
        "every capture, and capture the largest first. Such graphs must not run at "
        "the same time, and each may overwrite another's outputs."};
}

/* Its graphs share a pool already. Where each outgrew the segments of the last, a run with the
 * largest first reserves what one with expandable segments does. */
static struct cure cure_compiled(const struct what_if *what_if, uint64_t captures,
                                 uint64_t reserved)
{
    struct cure without = {what_if->pool_peaks[POOLS_NONE], "without them",
                           "Compile without CUDA graphs: the default mode, or "
                           "`mode=\"max-autotune-no-cudagraphs\"`. Steps of small kernels get "
                           "slower."};
    ARRAY_FOREACH (prediction, &what_if->predictions) {
        uint64_t peak = prediction->outcome.peak_reserved;
        if (captures > 1 && prediction->usual && prediction->settings.expandable &&
            !prediction->outcome.stopped &&
            cache_matters(less_or_zero(without.peak ?: reserved, peak), reserved, GAP_SHARE))
            return (struct cure){peak, "with no segment outgrown",
                                 "Each new input shape is captured anew. Run the largest shape "
                                 "first, as a warm-up, or pad all inputs to one shape."};
    }
    return without;
}

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct captures *captures = state;
    const struct cache_report *cache = context->device->cache;
    const struct account *account = cache->worst;
    uint64_t idle = account->parts[PART_GRAPH_POOLS], pools = count_pools(account);
    uint64_t reserved = account->mark.reserved;
    bool is_compiled = captures->compiled > captures->count / 2;
    /* One pool is what a graph that was asked for costs. */
    if (!captures->count || (pools < 2 && !is_compiled))
        return;
    struct cure cure = is_compiled ? cure_compiled(&cache->what_if, captures->count, reserved)
                                   : cure_by_hand(&cache->what_if);
    uint64_t saving = cure.peak ? MIN(idle, less_or_zero(reserved, cure.peak)) : 0;
    if (!cache_matters(saving, reserved, GAP_SHARE) &&
        !(saving && died_of(cache, CAUSE_GRAPH_POOLS)))
        return;
    struct finding *finding = finding_add(context, saving, captures->stack);
    finding->estimated = true;
    finding->summary = xasprintf("%s captured %" PRIu64
                                 " CUDA graph%s, and %s lies idle in %" PRIu64 " private pool%s. "
                                 "Replayed %s, the run reserves %s.",
                                 is_compiled ? "torch.compile" : "The program", captures->count,
                                 captures->count == 1 ? "" : "s", SIZE(idle), pools,
                                 pools == 1 ? "" : "s", cure.how, SIZE(cure.peak));
    finding->advice = xstrdup(cure.advice);
    finding_set(finding, "idle", idle);
    finding_set(finding, "pools", pools);
    finding_set(finding, "graphs", captures->count);
}

const struct detector graph_pools_detector = {start, consume, finish};
