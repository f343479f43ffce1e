#include "report/view/diff_views.h"

static const char *const side_keys[SIDES] = {"before", "after"};

static json_t *json_change(uint64_t before, uint64_t after)
{
    json_t *from = json_count(before);
    json_t *to = json_count(after);
    json_int_t change = json_integer_value(to) - json_integer_value(from);
    return json_pack("{so so sI}", side_keys[BEFORE], from, side_keys[AFTER], to, "change", change);
}

static json_t *json_bucket_changes(const uint64_t *before, const uint64_t *after)
{
    json_t *object = json_object();
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        SET(bucket_name(bucket), json_change(before[bucket], after[bucket]));
    return object;
}

static json_t *json_site_change(const struct site_change *site)
{
    json_t *object = json_change(site->bytes[BEFORE], site->bytes[AFTER]);
    json_add_code_line(object, &site->at[site_side(site)]);
    SET("line_before", site->exists[BEFORE] ? json_count(site->at[BEFORE].line) : json_null());
    SET("line_after", site->exists[AFTER] ? json_count(site->at[AFTER].line) : json_null());
    SET("bucket", json_string(bucket_name(site->main_bucket)));
    return object;
}

static json_t *json_site_changes(const struct diff *diff)
{
    json_t *array = json_array();
    ARRAY_FOREACH (site, &diff->sites) {
        json_t *object = json_site_change(site);
        SET("inner", JSON_LIST(inner, &site->inner, json_site_change(inner)));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *json_side(const struct diff *diff, enum side side)
{
    const struct device_report *device = diff->devices[side];
    const struct run_info *run = &device->source->run;
    json_t *findings = JSON_LIST(finding, &diff->only[side], json_finding(device, *finding));
    return json_pack("{so si sb sb sb so}", "trace", json_text(run->path), "device",
                     device->info->index, "complete", run->complete && !run->cut, "gave_up",
                     run->gave_up, "simulated", run->simulated_gpu[0] != 0, "findings_only_here",
                     findings);
}

json_t *json_diff(const struct diff *diff)
{
    const struct device_report *before = diff->devices[BEFORE];
    const struct device_report *after = diff->devices[AFTER];
    return json_pack(
        "{so so so so so so so}", side_keys[BEFORE], json_side(diff, BEFORE), side_keys[AFTER],
        json_side(diff, AFTER), "peak_allocated",
        json_change(before->model.totals.allocated.bytes, after->model.totals.allocated.bytes),
        "peak_reserved",
        json_change(before->model.totals.reserved.bytes, after->model.totals.reserved.bytes),
        "at_peak",
        json_bucket_changes(before->usage->peak.mark.buckets, after->usage->peak.mark.buckets),
        "highest", json_bucket_changes(before->usage->bucket_peaks, after->usage->bucket_peaks),
        "call_sites", json_site_changes(diff));
}
