#include "report/view/page/html.h"

#include <string.h>

#include "report/analysis/cache/map.h"
#include "report/view/json/fleet.h"
#include "report/view/page/html_data.h"
#include "report/view/text/fleet.h"
#include "report/view/text/text.h"

/* The page shows no more of any list of call sites. */
#define MOST_SITES 10

/* html_files.S */
extern const char page_markup[], page_style[], page_script[];

static void trim_sites(json_t *value) // NOLINT(misc-no-recursion): as deep as our own JSON
{
    const char *key = NULL;
    size_t i = 0;
    json_t *child = NULL;
    json_object_del(value, "modules"); /* it shows the folded tree */
    json_object_foreach (value, key, child) {
        if (!strcmp(key, "call_sites") || !strcmp(key, "inner"))
            while (json_array_size(child) > MOST_SITES)
                json_array_remove(child, json_array_size(child) - 1);
        /* Of the failures, it shows only the last one's account. */
        if (!strcmp(key, "failures"))
            for (size_t earlier = 0; earlier + 1 < json_array_size(child); earlier++)
                json_object_del(json_array_get(child, earlier), "account");
        trim_sites(child);
    }
    json_array_foreach (value, i, child) {
        trim_sites(child);
    }
}

/* A part of the terminal's report, which the page shows as it is. */
static json_t *json_printed(text_section *print, const struct device_report *device)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct screen screen = {.out = xopen_memstream(&text, &size), .width = SCREEN_COLUMNS};
    print(&screen, device);
    fclose(screen.out);
    return json_text(text);
}

static json_t *json_remarks(const struct fleet *fleet, remarker *make)
{
    remark_list remarks = {0};
    make(&remarks, fleet);
    json_t *array =
        JSON_LIST(remark, &remarks,
                  json_pack("[i s o]", remark->indent, remark->label, json_text(remark->text)));
    remarks_free(&remarks);
    return array;
}

static json_t *json_names(void)
{
    json_t *buckets = json_array();
    json_t *stacking = json_array();
    json_t *phases = json_array();
    json_t *parts = json_array();
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        json_array_append_new(buckets, json_string(bucket_name(bucket)));
        json_array_append_new(stacking, json_integer(bucket_stacking[bucket]));
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        json_array_append_new(phases, json_string(phase_name(phase)));
    for (int part = 0; part < PART_COUNT; part++)
        json_array_append_new(parts, json_string(part_name(part)));
    return json_pack("{so so so so}", "buckets", buckets, "stacking", stacking, "phases", phases,
                     "parts", parts);
}

static json_t *json_members(const struct fleet *fleet)
{
    json_t *members = json_array();
    ARRAY_FOREACH (each, &fleet->by_rank) {
        const struct member *member = *each;
        json_t *at_peak = json_array();
        for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
            json_array_append_new(at_peak, json_count(member->at_peak[bucket]));
        json_array_append_new(
            members, json_pack("[o o o o o s b o]", json_text(WHO(fleet, member)),
                               json_text(member->host), json_count(member->allocated),
                               json_count(member->reserved), json_count(member->steps),
                               ending_name(member->ending), member == fleet->worst, at_peak));
    }
    return members;
}

static json_t *json_page_device(const struct charts *charts)
{
    const struct device_report *device = charts->device;
    json_t *object = html_charts(charts);
    SET("text", json_printed(text_device, device));
    SET("postMortem", json_printed(text_oom, device));
    return object;
}

static json_t *json_page(const struct fleet *fleet, const struct charts *charts)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < fleet->worst_report->devices.count; i++)
        json_array_append_new(devices, json_page_device(&charts[i]));
    json_t *report = json_worst_report(fleet);
    trim_sites(report);
    json_t *page = json_pack("{so so so ss}", "report", report, "names", json_names(), "devices",
                             devices, "version", VRAMTRACE_VERSION);
    if (fleet->worst && fleet_is_many(fleet)) {
        json_object_set_new(page, "remarks", json_remarks(fleet, remark_on_job));
        json_object_set_new(page, "findings", json_remarks(fleet, remark_on_findings));
        json_object_set_new(page, "members", json_members(fleet));
    }
    return page;
}

/* Without a '<', no text in the data can end its script element or open a comment. */
static int put_escaped(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<')
            fputs_unlocked("\\u003c", out);
        else
            fputc_unlocked(text[i], out);
    }
    return 0;
}

/* Prints the markup up to `slot`, and returns what follows that. */
static const char *put_until(FILE *out, const char *markup, const char *slot)
{
    const char *found = strstr(markup, slot);
    fwrite(markup, 1, (size_t)(found - markup), out);
    return found + strlen(slot);
}

char *html_page(const struct fleet *fleet, const struct charts *charts)
{
    char *page = NULL;
    size_t size = 0;
    FILE *out = xopen_memstream(&page, &size);
    const char *markup = put_until(out, page_markup, "/* STYLE */");
    fputs(page_style, out);
    markup = put_until(out, markup, "/* DATA */");
    json_t *data = json_page(fleet, charts);
    json_dump_callback(data, put_escaped, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(data);
    markup = put_until(out, markup, "/* SCRIPT */");
    fputs(page_script, out);
    fputs(markup, out);
    fclose(out);
    return page;
}
