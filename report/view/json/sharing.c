#include "report/view/json/sharing.h"

static json_t *json_columns(const struct sharer *sharer)
{
    json_t *tensors = json_array(), *cache = json_array(), *outside = json_array();
    for (size_t column = 0; column < SHARING_COLUMNS; column++) {
        json_array_append_new(tensors, json_count(sharer->columns[column].tensors));
        json_array_append_new(cache, json_count(sharer->columns[column].cache));
        json_array_append_new(outside, json_count(sharer->columns[column].outside));
    }
    return json_pack("{so so so so so}", "trace", json_text(sharer->member->path), "command",
                     json_text(sharer->member->command), "tensors", tensors, "cache", cache,
                     "outside", outside);
}

static json_t *json_timeline(const struct sharing *sharing)
{
    json_t *times = json_array();
    for (size_t column = 0; column < SHARING_COLUMNS; column++)
        json_array_append_new(times,
                              json_count(sharing->instants[column] - sharing->start_unix_ns));
    return json_pack("{so so so so}", "total", json_count(sharing->sharers.items[0].member->total),
                     "peak", json_count(sharing->peak), "times_ns", times, "processes",
                     JSON_LIST(sharer, &sharing->sharers, json_columns(sharer)));
}

static json_t *json_holding(const struct sharer *sharer)
{
    json_t *object = json_pack(
        "{so so so so so}", "trace", json_text(sharer->member->path), "tensors",
        json_count(sharer->held.tensors), "cache", json_count(sharer->held.cache), "releasable",
        json_count(sharer->releasable), "outside", json_count(sharer->held.outside));
    json_add_location(object, &sharer->last_work);
    return object;
}

static json_t *json_failure(const struct sharing *sharing)
{
    if (!sharing->failed)
        return json_null();
    const struct member *failed = sharing->failed->member;
    json_t *others = json_array();
    ARRAY_FOREACH (sharer, &sharing->sharers)
        if (sharer != sharing->failed)
            json_array_append_new(others, json_holding(sharer));
    return json_pack("{so so sb sb so}", "trace", json_text(failed->path), "lacked",
                     json_known(failed->failure.lacked, failed->failure.lacked), "waking",
                     failed->failure.was_waking, "only_cache", sharing->was_only_cache, "others",
                     others);
}

void json_add_sharing(json_t *object, const struct sharing *sharing)
{
    SET("timeline", json_timeline(sharing));
    SET("failure", json_failure(sharing));
}
