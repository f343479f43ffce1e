/* The keys "holders" and "census". */
#include "report/analysis/usage/holders.h"

#include "report/view/json/json.h"
#include "report/view/wording.h"

static json_t *json_holder(const struct holder *row)
{
    static const char *const roots[ROOT_COUNT] = {
        [ROOT_NONE] = "none",
        [ROOT_USER] = "user",
        [ROOT_LIBRARY] = "library",
        [ROOT_HANDLED] = "exception",
        [ROOT_LAST_TRACEBACK] = "last_traceback",
        [ROOT_NATIVE] = "native",
        [ROOT_CYCLE] = "cycle",
    };
    const struct listed_holder *listed = row->listed;
    json_t *object = json_object();
    SET("path", json_text(row->path));
    SET("bytes", json_count(row->bytes));
    SET("tensors", json_count(row->tensors));
    SET("graph_bytes", json_count(listed->graph_bytes));
    SET("type", json_optional(listed->type));
    SET("root", json_string(roots[listed->root]));
    SET("function", json_optional(listed->function));
    SET("file", json_optional(listed->file));
    SET("length", json_known(listed->length, listed->length));
    SET("bound", json_known(listed->bound, listed->bound));
    SET("will_reach", json_known(row->will_reach, row->will_reach));
    return object;
}

static json_t *json_census(const struct device_report *device)
{
    const struct sighting *shown = device->holders->shown;
    uint64_t count = 0, took_ns = 0;
    ARRAY_FOREACH (census, &device->source->censuses) {
        count += census->device == device->info->index;
        took_ns += census->device == device->info->index ? census->took_ns : 0;
    }
    json_t *object = json_object();
    SET("when", json_text(phrase_sighting(shown).text));
    SET("step", json_known(shown->mark.step, !shown->is_in_gap));
    SET("partial", json_boolean(shown->census->search == SEARCH_PARTIAL));
    SET("objects", json_count(shown->census->objects));
    SET("count", json_count(count));
    SET("seconds", json_real((double)took_ns / 1e9));
    return object;
}

void json_holders(json_t *object, const struct device_report *device)
{
    const struct holder_usage *usage = device->holders;
    SET("holders", usage ? JSON_LIST(row, &usage->rows, json_holder(row)) : json_array());
    SET("census", usage ? json_census(device) : json_null());
}
