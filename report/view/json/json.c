#include "report/view/json/json.h"

#include "report/base/utf8.h"
#include "report/view/doubts.h"

static json_section *const sections[] = {json_usage,   json_modules, json_xla,   json_holders,
                                         json_cells,   json_theory,  json_cache, json_device_memory,
                                         json_serving, json_advice};

json_t *json_text(const char *text)
{
    AUTO_FREE char *repaired = utf8_repair(text ?: "");
    return json_string(repaired);
}

json_t *json_count(uint64_t count)
{
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

json_t *json_known(uint64_t count, bool known)
{
    return known ? json_count(count) : json_null();
}

json_t *json_optional(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

json_t *json_buckets(const uint64_t bytes[BUCKET_COUNT])
{
    json_t *object = json_object();
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        SET(bucket_name(bucket), json_count(bytes[bucket]));
    return object;
}

void json_add_code_line(json_t *object, const struct code_line *line)
{
    SET("file", json_text(line->file));
    SET("line", json_count(line->line));
    SET("function", json_text(line->function));
    SET("source", json_text(line->text));
    if (line->text_is_newer)
        SET("source_is_newer", json_true());
}

void json_add_location(json_t *object, const struct location *location)
{
    json_add_code_line(object, &location->at);
    if (location->inner.file[0]) {
        json_t *inner = json_object();
        json_add_code_line(inner, &location->inner);
        SET("inner", inner);
    }
}

json_t *json_finding(const struct device_report *device, const struct finding *finding)
{
    json_t *object =
        json_pack("{ss so si sb so so}", "kind", finding->kind, "bytes", json_count(finding->bytes),
                  "device", device->info->index, "estimated", finding->estimated, "summary",
                  json_text(finding->summary), "advice", json_text(finding->advice));
    if (finding->paste) {
        /* A script that prints only the advice should not lose the line that carries it out. */
        AUTO_FREE char *advice = xasprintf("%s %s", finding->advice ?: "", finding->paste);
        SET("advice", json_text(advice));
        SET("paste", json_text(finding->paste));
    }
    for (size_t i = 0; i < COUNT_OF(finding->figures); i++)
        if (finding->figures[i].is_set)
            SET(finding->figures[i].name, json_count(finding->figures[i].value));
    SET("holder", json_optional(finding->holder.path));
    if (finding->holder.path)
        SET("holder_function", json_optional(finding->holder.scope.function));
    json_add_location(object, &finding->location);
    return object;
}

json_t *json_device(const struct device_report *device)
{

    const struct device_info *info = device->info;
    json_t *object = json_pack("{si so so so ss s{} s[]}", "index", info->index, "name",
                               json_text(info->name), "uuid", json_text(info->uuid), "total",
                               info->total_bytes ? json_count(info->total_bytes) : json_null(),
                               "level", info->framework->key, "theory", "what_if");
    json_t *allocators = json_array();
    FOR_EACH_FRAMEWORK (framework)
        if (framework == info->framework || has_allocator(info, framework))
            json_array_append_new(allocators, json_string(framework->key));
    SET("allocators", allocators);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        sections[i](object, device);
    return object;
}

json_t *json_run_info(const struct run_info *run)
{
    json_t *object = json_object();
    const struct {
        const char *key, *text;
    } texts[] = {
        {"path", run->path},
        {"command", run->command},
        {"directory", run->directory},
        {"host", run->host},
        {"python", run->python_version},
        {"torch", run->torch_version},
        {"driver", run->driver_version},
        {"simulated_gpu", run->simulated_gpu},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        SET(texts[i].key, json_optional(texts[i].text));
    const struct {
        const char *key;
        int value;
        bool known;
    } numbers[] = {
        {"pid", run->pid, run->pid > 0},
        {"rank", run->rank, run->rank >= 0},
        {"world_size", run->world_size, run->world_size >= 0},
        {"exit_status", run->exit_status, run->has_exit_status},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        SET(numbers[i].key, json_known(numbers[i].value, numbers[i].known));
    SET("notes", JSON_LIST(note, &run->notes, json_text(*note)));
    return object;
}

/* Each device's findings are ranked already, so this merges them. */
static json_t *json_findings(const struct report *report)
{
    json_t *findings = json_array();
    AUTO_FREE size_t *taken = xcalloc(report->devices.count, sizeof *taken);
    for (;;) {
        const struct finding *largest = NULL;
        size_t owner = 0;
        for (size_t i = 0; i < report->devices.count; i++) {
            const struct device_report *device = &report->devices.items[i];
            if (taken[i] < device->findings.count &&
                (!largest || device->findings.items[taken[i]].bytes > largest->bytes)) {
                largest = &device->findings.items[taken[i]];
                owner = i;
            }
        }
        if (!largest)
            return findings;
        json_array_append_new(findings, json_finding(&report->devices.items[owner], largest));
        taken[owner]++;
    }
}

json_t *json_report(const struct report *report)
{
    const struct run_info *run = &report->source->run;
    json_t *devices = JSON_LIST(device, &report->devices, json_device(device));
    return json_pack("{si sb sb sb sb sb so so so so}", "schema", JSON_SCHEMA, "complete",
                     run->complete && !run->cut, "cut", run->cut, "gave_up", run->gave_up,
                     "running", run->running, "simulated", run->simulated_gpu[0] != 0, "doubts",
                     json_doubts(&run->doubts), "run", json_run_info(run), "devices", devices,
                     "findings", json_findings(report));
}

void json_print(FILE *out, json_t *root)
{
    json_dumpf(root, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(root);
}
