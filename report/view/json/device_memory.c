#include "report/analysis/device/device_memory.h"
#include "report/analysis/device/pinned.h"
#include "report/view/json/json.h"

static json_t *json_owners(const struct device_memory *memory)
{
    json_t *owners = json_array();
    ARRAY_FOREACH (owner, &memory->owners) {
        json_t *object =
            json_pack("{so sb so so so}", "name", json_text(owner->taker.name), "allocator",
                      owner->is_allocator, "bytes", json_count(owner->bytes), "peak",
                      json_count(owner->peak), "allocations", json_count(owner->allocations));
        SET("pool", json_boolean(owner->is_pool));
        json_add_location(object, &owner->location);
        json_array_append_new(owners, object);
    }
    return owners;
}

static json_t *json_kinds(const struct device_memory *memory)
{
    json_t *kinds = json_object();
    for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        const struct kind_usage *usage = &memory->kinds[kind];
        if (usage->peak || usage->at_end)
            json_object_set_new(
                kinds, memory_kind_name(kind),
                json_pack("{so so so}", "allocations", json_count(usage->allocations), "peak",
                          json_count(usage->peak), "at_end", json_count(usage->at_end)));
    }
    return kinds;
}

static json_t *json_pinned_line(const struct pinned_line *line)
{
    json_t *object = json_pack("{so so so}", "requested", json_count(line->requested), "bytes",
                               json_count(line->bytes), "blocks", json_count(line->blocks));
    json_add_location(object, &line->location);
    return object;
}

static json_t *json_pinned(const struct pinned_memory *pinned)
{
    if (!pinned)
        return json_null();
    return json_pack("{so so so}", "requested", json_count(pinned->requested), "bytes",
                     json_count(pinned->bytes), "lines",
                     JSON_LIST(line, &pinned->lines, json_pinned_line(line)));
}

void json_device_memory(json_t *parent, const struct device_report *device)
{
    const struct device_memory *memory = device->memory;
    if (!memory)
        return;
    const struct device_parts *parts = &memory->parts;
    uint64_t total = device->info->total_bytes;
    bool is_shared = device->info->is_system_memory;
    json_t *object = json_object();
    SET("moment", json_string(memory->at_failure ? "failure" : "peak"));
    SET("total", json_known(total, total != 0));
    SET("owners", json_owners(memory));
    SET("context", json_known(parts->context, parts->context_is_known));
    SET("unattributed", parts->has_reading ? json_integer(parts->unattributed) : json_null());
    SET("other_processes",
        json_known(parts->other_processes, parts->others_are_known && !is_shared));
    SET("system", json_known(parts->system, parts->others_are_known && is_shared));
    SET("free", json_known(parts->free, parts->has_reading));
    SET("process", json_known(parts_process(parts), parts->others_are_known));
    SET("estimated", json_boolean(!parts->process_is_known || !parts->reading_is_fresh));
    SET("asleep", json_count(memory->asleep));
    SET("most_asleep", json_count(memory->most_asleep));
    SET("pinned", json_pinned(device->pinned));
    SET("kinds", json_kinds(memory));
    json_object_set_new(parent, "whole_device", object);
}
