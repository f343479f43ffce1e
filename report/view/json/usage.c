/* The peaks and who holds them. */
#include "report/analysis/usage/explanation.h"
#include "report/read/shape_text.h"
#include "report/view/json/json.h"

json_t *json_mark(const struct level_mark *mark)
{
    return json_pack("{so ss so so so so}", "step", json_count(mark->step), "phase",
                     phase_name(mark->phase), "time_ns", json_count(mark->time_ns), "allocated",
                     json_count(mark->allocated), "reserved", json_count(mark->reserved), "buckets",
                     json_buckets(mark->buckets));
}

static json_t *json_share(const struct share *share)
{
    json_t *buckets = json_object();
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (share->buckets[bucket])
            json_object_set_new(buckets, bucket_name(bucket), json_count(share->buckets[bucket]));
    return json_pack("{so* so so so}", "name", share->name ? json_text(share->name) : NULL, "bytes",
                     json_count(share->bytes), "blocks", json_count(share->blocks), "buckets",
                     buckets);
}

static json_t *json_shares(const share_list *shares)
{
    return JSON_LIST(share, shares, json_share(share));
}

static json_t *json_site(const struct site *site)
{
    json_t *object = json_share(&site->share);
    json_add_code_line(object, &site->at);
    return object;
}

json_t *json_sites(const site_list *sites)
{
    json_t *array = json_array();
    ARRAY_FOREACH (site, sites) {
        json_t *object = json_site(site);
        SET("inner", JSON_LIST(inner, &site->inner, json_site(inner)));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *json_size_classes(const struct breakdown *breakdown)
{
    json_t *array = json_array();
    for (int i = 0; i < SIZE_CLASS_COUNT; i++) {
        const struct size_class *size_class = &breakdown->size_classes[i];
        json_t *object = json_share(&size_class->share);
        SET("name", json_string(size_class->name));
        SET("up_to", size_class->up_to == UINT64_MAX ? json_null() : json_count(size_class->up_to));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *json_reasons(const struct device_report *device)
{
    json_t *array = json_array();
    ARRAY_FOREACH (reason, &device->explanation->reasons) {
        json_t *object = json_pack(
            "{ss ss sb so ss ss so so}", "bucket", bucket_name(verdict_bucket(reason->verdict)),
            "reason", reason->text, "observed", reason->is_observed, "operator",
            json_text(reason->operator_name), "phase", phase_name(reason->phase), "largest",
            SHAPE(device->catalog, reason->largest_shape), "allocations",
            json_count(reason->allocations), "bytes", json_count(reason->bytes));
        json_add_code_line(object, &reason->at);
        json_array_append_new(array, object);
    }
    return array;
}

void json_usage(json_t *object, const struct device_report *device)
{
    const struct totals *totals = &device->model.totals;
    const struct usage *usage = device->usage;
    const struct breakdown *breakdown = device->breakdown;
    SET("allocations", json_count(totals->allocations));
    SET("steps", json_count(device->model.steps));
    SET("backward_passes", json_count(device->model.backward_passes));
    SET("peak_allocated", json_count(totals->allocated.bytes));
    SET("peak_reserved", json_count(totals->reserved.bytes));
    SET("peak_requested", json_count(totals->requested.bytes));
    SET("unknown_requests", json_count(totals->unknown_requests));
    SET("corrections", json_count(totals->corrections));
    SET("missing_allocations", json_count(totals->missing_allocations));
    SET("at_peak", json_buckets(usage->peak.mark.buckets));
    SET("highest", json_buckets(usage->bucket_peaks));
    SET("peak", json_mark(&usage->peak.mark));
    SET("peak_is_warm_up", json_boolean(usage->peak_is_warm_up));
    SET("warm_up", usage->warm_up.allocated ? json_mark(&usage->warm_up) : json_null());
    SET("steady", usage->steady.allocated ? json_mark(&usage->steady) : json_null());
    SET("call_sites", json_sites(&breakdown->sites));
    SET("size_classes", json_size_classes(breakdown));
    SET("forward", json_pack("{so so so}", "by_layer", json_shares(&breakdown->by_layer_kind),
                             "by_module", json_shares(&breakdown->by_module), "by_operator",
                             json_shares(&breakdown->by_operator)));
    if (device->explanation)
        SET("why", json_reasons(device));
}
