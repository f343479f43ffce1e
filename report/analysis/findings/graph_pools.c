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

static void finish(void *state, const struct context *context)
{
    AUTO_FREE struct captures *captures = state;
    const struct cache_report *cache = context->device->cache;
    const struct account *account = cache->worst;
    uint64_t idle = account->parts[PART_GRAPH_POOLS], pools = count_pools(account);
    bool is_compiled = captures->compiled > captures->count / 2;
    /* One pool is what a graph that was asked for costs. */
    if (!captures->count || (pools < 2 && !is_compiled))
        return;
    uint64_t replayed = cache->what_if.pool_peaks[is_compiled ? POOLS_NONE : POOLS_SHARED];
    uint64_t saving = replayed ? MIN(idle, less_or_zero(account->mark.reserved, replayed)) : 0;
    if (!cache_matters(saving, account->mark.reserved, GAP_SHARE) &&
        !(saving && died_of(cache, CAUSE_GRAPH_POOLS)))
        return;
    struct finding *finding = finding_add(context, saving, captures->stack);
    finding->estimated = true;
    finding->summary = xasprintf(
        "%s captured %" PRIu64 " CUDA graph%s, and %s lies idle in %" PRIu64 " private pool%s. "
        "Replayed %s, the run reserves %s.",
        is_compiled ? "torch.compile" : "The program", captures->count,
        captures->count == 1 ? "" : "s", SIZE(idle), pools, pools == 1 ? "" : "s",
        is_compiled ? "without them" : "with one shared pool", SIZE(replayed));
    finding->advice = xstrdup(
        is_compiled
            ? "Compile without CUDA graphs: the default mode, or "
              "`mode=\"max-autotune-no-cudagraphs\"`. Steps of small kernels get slower. If each "
              "new input shape is captured, padding to one shape helps too."
            : "Make `pool = torch.cuda.graph_pool_handle()` once, pass `pool=pool` to every "
              "capture, "
              "and capture the largest first. Such graphs must not run at the same time, and each "
              "may overwrite another's outputs.");
    finding_set(finding, "idle", idle);
    finding_set(finding, "pools", pools);
    finding_set(finding, "graphs", captures->count);
}

const struct detector graph_pools_detector = {start, consume, finish};
