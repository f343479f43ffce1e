/* The keys "bloat", "what_if", "replay" and "out_of_memory". docs/json.md describes them. */
#include "report/analysis/cache/cache.h"
#include "report/read/shape_text.h"
#include "report/view/json/json.h"

static json_t *json_account(const struct account *account)
{
    if (!account->reached)
        return json_null();
    json_t *parts = json_object(), *lines = json_object();
    for (enum part part = 0; part < PART_COUNT; part++) {
        json_object_set_new(parts, part_name(part), json_count(account->parts[part]));
        if (part != PART_ROUNDING)
            json_object_set_new(lines, part_name(part), json_sites(&account->lines[part]));
    }
    json_t *object = json_mark(&account->mark);
    SET("cached", json_count(account->cached));
    SET("parts", parts);
    SET("pinned_by_earlier_steps", json_count(account->pinned_for_long));
    SET("largest_free", json_count(account->largest_free));
    SET("lines", lines);
    return object;
}

static json_t *json_prediction(const struct cache_report *cache,
                               const struct prediction *prediction)
{
    const struct replay_outcome *outcome = &prediction->outcome;
    bool passes = prediction_passes(prediction);
    json_t *object = json_pack(
        "{so so sb so so sb sb so}", "setting", json_text(prediction->setting), "peak_reserved",
        json_count(outcome->peak_reserved), "fits", cache->fatal ? passes : !outcome->stopped,
        "flushes", json_count(outcome->flushes), "smallest_memory",
        json_known(prediction->smallest_memory, prediction->smallest_memory), "estimated",
        cache->what_if.why_estimated != NULL, "recommended", prediction == cache->what_if.best,
        "caveat", json_optional(prediction->caveat));
    if (cache->fatal)
        SET("spare_after_request", json_known(outcome->room_after, passes));
    return object;
}

static void add_what_if(json_t *object, const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    const struct what_if *what_if = &cache->what_if;
    json_t *replay = json_pack("{so}", "unavailable", json_optional(what_if->why_not));
    SET("replay", replay);
    if (what_if->why_not)
        return;
    json_t *listed = json_array(), *others = json_array();
    ARRAY_FOREACH (prediction, &what_if->predictions)
        json_array_append_new(prediction->asked || !device->request->what_if_count ? listed
                                                                                   : others,
                              json_prediction(cache, prediction));
    SET("what_if", listed);
    json_object_update_new(
        replay,
        json_pack("{sb so so so so so so so so}", "exact", !what_if->check.stopped, "allocations",
                  json_count(what_if->allocations), "addresses_predicted",
                  json_count(what_if->check.allocations), "segments_predicted",
                  json_count(what_if->check.segments), "why_estimated",
                  json_optional(what_if->why_estimated), "as_run",
                  json_prediction(cache, &what_if->recorded), "also_tried", others, "paste",
                  json_optional(what_if->paste), "warning", json_optional(what_if->warning)));
}

static json_t *json_failure(const struct device_report *device, const struct failure *failure)
{
    const struct need *need = failure->need;
    json_t *object =
        json_pack("{ss so sb so ss so so so so so so so}", "where",
                  failure->in_library ? "library" : "allocator", "library",
                  json_optional(failure->library), "fatal", failure->fatal, "bytes",
                  json_count(failure->bytes), "cause", cause_name(failure->cause), "shape",
                  json_optional(device->catalog->shapes.items[failure->shape].rank >= 0
                                    ? SHAPE(device->catalog, failure->shape)
                                    : NULL),
                  "shortfall", json_known(failure->shortfall, failure->device), "outside",
                  json_known(failure->outside, device->info->total_bytes), "free",
                  json_known(failure->free, failure->device), "allowed",
                  json_known(failure->allowed, failure->allowed), "rest_of_step_estimate",
                  json_known(failure->rest_of_step, need && !need->is_lower_bound), "account",
                  json_account(&failure->account));
    SET("need", need ? json_count(need->bytes) : json_null());
    SET("need_is_lower_bound", need ? json_boolean(need->is_lower_bound) : json_null());
    SET("need_buckets", need ? json_buckets(need->buckets) : json_null());
    SET("need_basis", json_optional(need ? need->basis : NULL));
    SET("need_once_cured",
        json_known(device->need_once_cured, failure->fatal && device->need_once_cured));
    SET("asleep", json_count(failure->asleep));
    SET("room", json_known(failure->room, failure->device));
    json_add_location(object, &failure->location);
    return object;
}

void json_cache(json_t *object, const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    SET("bloat",
        json_pack("{so so so}", "at_peak", json_account(&cache->at_peak), "at_step_end",
                  json_account(&cache->at_step_end), "flushes", json_count(cache->flushes.count)));
    add_what_if(object, device);
    json_t *failures = JSON_LIST(failure, &cache->failures, json_failure(device, failure));
    SET("out_of_memory", json_pack("{so sb so}", "count", json_count(cache->failure_count), "fatal",
                                   cache->fatal != NULL, "failures", failures));
}
