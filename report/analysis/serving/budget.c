#include "report/analysis/serving/budget.h"

#include <math.h>
#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/base/size.h"

/* Whatever its budget, vLLM 0.35 leaves the larger of these free beside an extensible cache: a
 * floor, and a share of the transient that it measured. */
#define LEAST_MARGIN GIB
#define MARGIN_SHARE 0.75

const char *budget_part_name(enum budget_part part)
{
    return (const char *[]){"weights", "kv_cache", "graphs", "transient", "rest"}[part];
}

void budget_start(struct budget_walk *walk, const struct device_report *device)
{
    walk->device = device;
    walk->ledger = device_ledger_of(device->info);
}

/* What passes' tensors are measured from. Those in graphs' pools count with the graphs. */
static uint64_t loose_tensors(const struct budget_walk *walk)
{
    return less_or_zero(walk->totals.ledger.allocated, walk->totals.buckets[BUCKET_PARAMETER] +
                                                           walk->cached_tensors + walk->in_graphs);
}

static void weigh_moment(struct budget_walk *walk, uint64_t request)
{
    uint64_t cache = walk->cached_tensors + walk->cached_pages, loose = loose_tensors(walk);
    if (!cache || walk->ledger.asleep)
        return;
    uint64_t resting = walk->is_starting ? loose : MIN(walk->resting, loose);
    const uint64_t parts[BUDGET_PART_COUNT] = {
        [BUDGET_WEIGHTS] = walk->totals.buckets[BUCKET_PARAMETER],
        [BUDGET_CACHE] = cache,
        [BUDGET_GRAPHS] = walk->graphs,
        [BUDGET_TRANSIENT] = loose - resting + request,
        [BUDGET_REST] =
            resting + less_or_zero(device_ledger_outside(&walk->ledger), walk->cached_pages),
    };
    uint64_t sum = 0;
    for (int part = 0; part < BUDGET_PART_COUNT; part++)
        sum += parts[part];
    if (walk->is_starting || sum > walk->fullest)
        memcpy(walk->budget.parts, parts, sizeof parts);
    walk->fullest = walk->is_starting ? 0 : MAX(walk->fullest, sum);
}

static void see_request(struct budget_walk *walk, uint64_t evidence)
{
    bool is_starting = evidence & SEEN_SERVER_START;
    if (is_starting && !walk->at_start)
        walk->at_start = device_ledger_outside(&walk->ledger);
    if (walk->is_starting && !is_starting)
        walk->resting = loose_tensors(walk);
    walk->budget.has_traffic = !is_starting && (walk->budget.has_traffic || evidence & SEEN_SERVER);
    walk->is_starting = is_starting;
}

static void count_graphs(struct budget_walk *walk, const struct event *event)
{
    if (event->kind == EVENT_GRAPH)
        walk->is_capturing = event->bytes == GRAPH_BEGIN;
    if (!event->pool)
        return;
    bool *is_graphs = ARRAY_AT(&walk->is_graph_pool, event->pool);
    *is_graphs |= walk->is_capturing && event->kind == EVENT_SEGMENT_ADD;
    if (*is_graphs && (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE))
        walk->in_graphs += event->kind == EVENT_ALLOC ? event->bytes : -event->bytes;
    if (*is_graphs && (event->kind == EVENT_SEGMENT_ADD || event->kind == EVENT_SEGMENT_REMOVE))
        walk->graphs += event->kind == EVENT_SEGMENT_ADD ? event->bytes : -event->bytes;
}

static void count_cache(struct budget_walk *walk, const struct event *event, uint64_t evidence)
{
    bool is_taken = event->kind == EVENT_ALLOC || event->kind == EVENT_CUDA_ALLOC;
    uint64_t change = is_taken ? event->bytes : -event->bytes;
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE) {
        if (event->verdict != VERDICT_KV_CACHE)
            return;
        walk->cached_tensors += change;
    } else if (evidence & SEEN_KV_CACHE && takes_device_room(event->memory) &&
               (event->kind == EVENT_CUDA_ALLOC || event->kind == EVENT_CUDA_FREE)) {
        walk->cached_pages += change;
    } else {
        return;
    }
    if (is_taken && evidence & SEEN_SERVER_START)
        walk->cache_stack = event->stack;
}

void budget_see(struct budget_walk *walk, const struct event *event)
{
    uint64_t evidence = origin_of(walk->device->origins, event->stack)->evidence;
    bool is_failure = event->kind == EVENT_OUT_OF_MEMORY;
    bool is_request = is_failure || event->kind == EVENT_ALLOC || event->kind == EVENT_CUDA_ALLOC;
    if (is_request)
        see_request(walk, evidence);
    live_totals_apply(&walk->totals, event);
    if (event->kind != EVENT_ALLOC && event->kind != EVENT_FREE)
        device_ledger_apply(&walk->ledger, event);
    count_graphs(walk, event);
    count_cache(walk, event, evidence);
    if (walk->is_starting && event->phase == PHASE_INFERENCE)
        walk->start_up_peak = MAX(walk->start_up_peak, loose_tensors(walk));
    if (is_request || walk->is_starting)
        weigh_moment(walk, is_failure ? event->bytes : 0);
}

static const json_t *latest_settings(const struct source *source)
{
    const json_t *settings = NULL;
    ARRAY_FOREACH (inventory, &source->inventories)
        settings = inventory->server ?: settings;
    return settings;
}

/* A model with several kinds of layer keeps each kind's blocks for different tokens. */
static void count_tokens(struct budget *budget, const json_t *settings)
{
    double bytes = (double)budget->parts[BUDGET_CACHE];
    double block_size = setting_number(settings, "block_size");
    double block_bytes = setting_number(settings, "bytes_per_block");
    double blocks =
        block_bytes ? floor(bytes / block_bytes) : setting_number(settings, "num_blocks");
    if (setting_number(settings, "kv_cache_groups") != 1 || !(block_size >= 1 && blocks >= 1) ||
        blocks * block_size > bytes)
        return;
    budget->tokens = (uint64_t)(blocks * block_size);
    budget->bytes_per_token = (uint64_t)((block_bytes ?: floor(bytes / blocks)) / block_size);
}

/* How the cache's size follows the setting. */
struct sizing {
    double total, cache;
    double utilization;
    double ceiling; /* past it an extensible cache grows no more, and with any other vLLM does not
                       start */
    bool is_extensible;
};

static double cache_under(const struct sizing *sizing, double utilization)
{
    return sizing->cache + sizing->total * (fmin(utilization, sizing->ceiling) -
                                            fmin(sizing->utilization, sizing->ceiling));
}

static bool is_safe(const struct sizing *sizing, const struct cache_report *cache, int percent)
{
    double crowding = cache_under(sizing, percent / 100.0) - sizing->cache;
    if (!sizing->is_extensible && percent / 100.0 > fmax(sizing->ceiling, sizing->utilization))
        return false;
    struct replay_outcome outcome =
        replay(cache->what_if.requests, &(struct replay_plan){
                                            .device_bytes = (uint64_t)sizing->total,
                                            .crowding = (int64_t)crowding,
                                            .ties = cache->what_if.ties,
                                        });
    return !outcome.stopped &&
           (!cache->fatal ||
            (outcome.last_failure_passes && outcome.room_after >= cache->fatal->rest_of_step));
}

static void find_safe(struct budget_walk *walk, const json_t *settings)
{
    const struct cache_report *cache = walk->device->cache;
    struct budget *budget = &walk->budget;
    struct sizing sizing = {.total = (double)walk->device->info->total_bytes,
                            .cache = (double)budget->parts[BUDGET_CACHE],
                            .utilization = budget->utilization,
                            .is_extensible =
                                walk->cached_pages ||
                                setting_number(settings, "enable_extensible_kv_cache")};
    double measured = setting_number(settings, "reserved_headroom_bytes");
    double margin =
        fmax(LEAST_MARGIN, MARGIN_SHARE * fmax(measured, (double)budget->start_up_transient));
    sizing.ceiling =
        1 - ((double)walk->at_start + (sizing.is_extensible ? margin : 0)) / sizing.total;
    int low = 0, high = 101;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(is_safe(&sizing, cache, middle) ? &low : &high) = middle;
    }
    double bytes = cache_under(&sizing, low / 100.0);
    budget->safe = bytes > 0 ? low / 100.0 : 0;
    budget->safe_cache = bytes > 0 ? (uint64_t)bytes : 0;
    budget->is_upper_bound = cache->fatal;
}

const struct budget *budget_finish(struct budget_walk *walk)
{
    const struct device_report *device = walk->device;
    const json_t *settings = latest_settings(device->source);
    struct budget *budget = &walk->budget;
    uint64_t total = device->info->total_bytes;
    ARRAY_FREE(&walk->is_graph_pool);
    if (!budget->parts[BUDGET_CACHE])
        return NULL;
    budget->spare = total;
    for (int part = 0; part < BUDGET_PART_COUNT; part++)
        budget->spare = less_or_zero(budget->spare, budget->parts[part]);
    budget->start_up_transient =
        less_or_zero(walk->start_up_peak, walk->is_starting ? loose_tensors(walk) : walk->resting);
    count_tokens(budget, settings);
    if (!total || setting_number(settings, "kv_cache_memory_bytes") ||
        setting_number(settings, "num_gpu_blocks_override"))
        return budget;
    double utilization =
        setting_number(settings, "gpu_memory_utilization")
            ?: round(setting_number(settings, "requested_memory") / (double)total * 100) / 100;
    budget->utilization = utilization > 0 && utilization <= 1 ? utilization : 0;
    if (budget->utilization && budget->has_traffic && device->cache->what_if.requests)
        find_safe(walk, settings);
    return budget;
}
