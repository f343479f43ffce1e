#include "report/analysis/serving/serving.h"

#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/theory/theory.h"
#include "report/analysis/usage/due.h"
#include "report/model/survey.h"

/* The live part of a cache. A layer's keys or values are [batch, heads, tokens, width]; other
 * tensors, such as a recurrent layer's state, do not grow with the tokens. */
struct cache_level {
    uint64_t bytes, token_bytes, bytes_per_token;
};

/* What a live block adds to that. */
struct cached_block {
    bool is_cached;
    uint32_t place; /* one layer's keys or its values, which each kept cache has; else 0 */
};

struct place_use {
    uint64_t blocks, bytes_per_token;
};

struct pass {
    enum stage stage;  /* STAGE_COUNT until its embedding has shown it */
    uint64_t embedded; /* elements of its first embedding */
    uint64_t tokens, peak;
    uint64_t due[BUCKET_COUNT];
};

struct serving_walk {
    const struct device_report *device;
    struct serving serving;
    struct cache_level live, largest;
    uint32_t latest_stack;
    ARRAY(struct cached_block) blocks; /* by slot */
    struct intern_table place_ids;
    ARRAY(struct place_use) places;
    struct ledger ledger;
    struct due due;
    struct pass pass, highest[STAGE_COUNT];
    struct budget_walk budget;
};

const char *stage_name(enum stage stage)
{
    return stage == STAGE_PREFILL ? "prefill" : "decoding";
}

static bool start(void *state, struct device_report *device)
{
    struct serving_walk *walk = state;
    walk->device = device;
    walk->due.model = &device->model;
    walk->pass.stage = STAGE_COUNT;
    budget_start(&walk->budget, device);
    return device->model.evidence & SEEN_SERVER ||
           (device->model.evidence & SEEN_KV_CACHE && !device->model.only_trains);
}

static uint32_t place_of_block(struct serving_walk *walk, const struct event *event)
{
    const struct origin *origin = origin_of(walk->device->origins, event->stack);
    if (!event->module || !(origin->evidence & SEEN_ATTENTION))
        return 0;
    const uint32_t key[] = {event->module,
                            walk->device->catalog->stacks.items[origin->python].frame};
    return intern(&walk->place_ids, key, sizeof key).id + 1;
}

static void count_block(struct serving_walk *walk, const struct shape *shape,
                        const struct event *event, uint32_t place)
{
    struct cache_level *level = &walk->live;
    uint64_t bytes = logical_size(shape, event->bytes);
    uint64_t sign = event->kind == EVENT_ALLOC ? 1 : UINT64_MAX;
    uint64_t tokens = shape->rank == 4 ? shape->dims[0] * shape->dims[2] : 0;
    level->bytes += sign * bytes;
    level->token_bytes += tokens ? sign * bytes : 0;
    if (!tokens)
        return;
    struct place_use *use = ARRAY_AT(&walk->places, place);
    bool is_only = !place || use->blocks == (event->kind == EVENT_FREE);
    if (!place || !use->blocks)
        use->bytes_per_token = bytes / tokens;
    use->blocks += sign;
    level->bytes_per_token += is_only ? sign * use->bytes_per_token : 0;
}

/* While a layer's cache is extended, the old and the new are both there. So the level counts only
 * when other work goes on. */
static void keep_largest(struct serving_walk *walk)
{
    if (walk->live.bytes <= walk->largest.bytes)
        return;
    walk->largest = walk->live;
    walk->serving.cache.stack = walk->latest_stack;
}

static void see_cache(struct serving_walk *walk, const struct event *event, uint64_t evidence)
{
    struct cached_block *block = ARRAY_AT(&walk->blocks, event->slot);
    const struct shape *shape = &walk->device->catalog->shapes.items[event->shape];
    if (event->kind == EVENT_ALLOC) {
        block->is_cached = evidence & SEEN_KV_CACHE && may_be_floating(shape) &&
                           (event->phase == PHASE_INFERENCE || event->verdict == VERDICT_KV_CACHE);
        if (block->is_cached) {
            walk->latest_stack = event->stack;
            block->place = place_of_block(walk, event);
        } else {
            keep_largest(walk);
        }
    }
    if (block->is_cached)
        count_block(walk, shape, event, block->place);
}

static void end_pass(struct serving_walk *walk)
{
    const struct pass *pass = &walk->pass;
    if (pass->stage != STAGE_COUNT) {
        struct stage_usage *usage = &walk->serving.stages[pass->stage];
        usage->passes++;
        usage->most_tokens = MAX(usage->most_tokens, pass->tokens);
        if (pass->peak > walk->highest[pass->stage].peak)
            walk->highest[pass->stage] = *pass;
    }
    walk->pass = (struct pass){.stage = STAGE_COUNT};
}

/* A pass's first embedding is [batch, tokens, width], or flat until the next tensor of its size. */
static void see_pass(struct serving_walk *walk, const struct event *event, uint64_t evidence)
{
    const struct shape *shape = &walk->device->catalog->shapes.items[event->shape];
    struct pass *pass = &walk->pass;
    if (event->starts != STARTS_NOTHING)
        end_pass(walk);
    if (event->phase != PHASE_INFERENCE)
        return;
    if (!pass->embedded && evidence & SEEN_EMBEDDING && shape->rank >= 2 && may_be_floating(shape))
        pass->embedded = shape->elements;
    if (pass->stage == STAGE_COUNT && shape->elements == pass->embedded && shape->rank == 3) {
        pass->stage = shape->dims[1] > 1 ? STAGE_PREFILL : STAGE_DECODING;
        pass->tokens = shape->dims[0] * shape->dims[1];
    }
    if (walk->ledger.allocated > pass->peak) {
        pass->peak = walk->ledger.allocated;
        memcpy(pass->due, walk->due.buckets, sizeof pass->due);
    }
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct serving_walk *walk = state;
    const struct device_report *device = walk->device;
    for (const struct event *event = events; event < events + count; event++) {
        uint64_t index = first_index++;
        if (index >= device->model.totals.end_event)
            return;
        if (device->model.evidence & SEEN_SERVER) {
            budget_see(&walk->budget, event);
            continue;
        }
        uint64_t evidence = origin_of(device->origins, event->stack)->evidence;
        ledger_apply(&walk->ledger, event);
        due_apply(&walk->due, event);
        if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE)
            see_cache(walk, event, evidence);
        if (event->kind == EVENT_ALLOC && totals_hold(&device->model.totals, index))
            see_pass(walk, event, evidence);
    }
}

/* Its tokens are of two kinds, each with a cache and a size of its own. */
static bool has_encoder(const struct inventory *inventory)
{
    if (inventory)
        ARRAY_FOREACH (model, &inventory->models)
            if (setting_number(model->config, "is_encoder_decoder") > 0)
                return true;
    return false;
}

static void finish_generation(struct serving_walk *walk, const struct device_report *device)
{
    struct serving *serving = &walk->serving;
    const struct theory_line *line = &device->theory->line;
    end_pass(walk);
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        serving->stages[stage].peak = walk->highest[stage].peak;
        serving->stages[stage].theory =
            line->source ? line_total(line, walk->highest[stage].due) : 0;
    }
    struct kv_cache *cache = &serving->cache;
    cache->bytes = walk->largest.bytes;
    cache->bytes_per_token =
        has_encoder(device->model.inventory) ? 0 : walk->largest.bytes_per_token;
    cache->tokens = cache->bytes_per_token ? walk->largest.token_bytes / cache->bytes_per_token : 0;
    uint64_t decoding = serving->stages[STAGE_DECODING].peak;
    uint64_t room =
        less_or_zero(device->info->total_bytes, device->cache->what_if.outside + decoding);
    if (cache->tokens && decoding && device->info->total_bytes)
        cache->most_tokens = cache->tokens + room / cache->bytes_per_token;
}

static void finish(void *state, struct device_report *device)
{
    struct serving_walk *walk = state;
    struct serving *serving = &walk->serving;
    if (device->model.evidence & SEEN_SERVER) {
        serving->budget = budget_finish(&walk->budget);
        if (serving->budget)
            serving->cache = (struct kv_cache){
                .bytes = serving->budget->parts[BUDGET_CACHE],
                .bytes_per_token = serving->budget->bytes_per_token,
                .tokens = serving->budget->tokens,
                .stack = walk->budget.cache_stack,
            };
    } else {
        finish_generation(walk, device);
    }
    serving->cache.location = location_of(device->source, device->origins, serving->cache.stack);
    device->serving = serving->cache.bytes ? serving : NULL;
    ARRAY_FREE(&walk->blocks);
    ARRAY_FREE(&walk->places);
    intern_deinit(&walk->place_ids);
    due_deinit(&walk->due);
}

const struct analysis serving_analysis = {sizeof(struct serving_walk), start, consume, finish,
                                          NULL};
