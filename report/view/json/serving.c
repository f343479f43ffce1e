/* The keys "kv_cache", "stages" and "kv_budget". */
#include "report/analysis/serving/serving.h"
#include "report/view/json/json.h"

static json_t *json_kv_cache(const struct kv_cache *cache)
{
    json_t *object = json_object();
    SET("bytes", json_count(cache->bytes));
    SET("bytes_per_token", json_known(cache->bytes_per_token, cache->bytes_per_token));
    SET("tokens", json_known(cache->tokens, cache->tokens));
    SET("most_tokens_estimate", json_known(cache->most_tokens, cache->most_tokens));
    json_add_location(object, &cache->location);
    return object;
}

static json_t *json_stages(const struct serving *serving)
{
    json_t *object = json_object();
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        const struct stage_usage *usage = &serving->stages[stage];
        SET(stage_name(stage),
            json_pack("{so so so so}", "passes", json_count(usage->passes), "most_tokens",
                      json_count(usage->most_tokens), "peak", json_count(usage->peak), "theory",
                      json_known(usage->theory, usage->theory)));
    }
    return object;
}

static json_t *json_share(double share)
{
    return share ? json_real(share) : json_null();
}

static json_t *json_budget(const struct budget *budget)
{
    json_t *object = json_object();
    for (int part = 0; part < BUDGET_PART_COUNT; part++)
        SET(budget_part_name(part), json_count(budget->parts[part]));
    SET("spare", json_count(budget->spare));
    SET("start_up_transient", json_count(budget->start_up_transient));
    SET("utilization", json_share(budget->utilization));
    SET("safe_utilization", json_share(budget->safe));
    SET("safe_is_upper_bound", json_boolean(budget->is_upper_bound));
    return object;
}

void json_serving(json_t *object, const struct device_report *device)
{
    const struct serving *serving = device->serving;
    SET("kv_cache", serving ? json_kv_cache(&serving->cache) : json_null());
    SET("stages", has_stages(serving) ? json_stages(serving) : json_null());
    SET("kv_budget", serving && serving->budget ? json_budget(serving->budget) : json_null());
}
