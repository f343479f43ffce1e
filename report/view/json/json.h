/* The report as JSON. Sizes are in bytes. Keys are only ever added. */
#pragma once

#include <jansson.h>

#include "report/analysis/formula/estimate.h"
#include "report/analysis/report.h"
#include "report/analysis/usage/breakdown.h"

#define JSON_SCHEMA 1

json_t *json_report(const struct report *report);
json_t *json_run_info(const struct run_info *run);
json_t *json_device(const struct device_report *device);
json_t *json_finding(const struct device_report *device, const struct finding *finding);
json_t *json_plan(const struct plan *plan);
json_t *json_estimate(const struct estimate *estimate);
/* Indented, with a final newline. Takes the reference. */
void json_print(FILE *out, json_t *root);

/* A section adds its keys to the device's object. */
typedef void json_section(json_t *object, const struct device_report *device);

json_section json_usage, json_modules, json_xla, json_holders, json_cells, json_theory, json_cache,
    json_device_memory, json_serving, json_advice;

/* Pieces for sections to share. Use json_text() for all of the user's text: it need not be UTF-8.
 */
json_t *json_text(const char *text);
json_t *json_count(uint64_t count);
json_t *json_buckets(const uint64_t bytes[BUCKET_COUNT]);
json_t *json_mark(const struct level_mark *mark);
json_t *json_sites(const site_list *sites);
/* Adds "file", "line", "function" and "source"; and the same under "inner", where there is one. */
void json_add_location(json_t *object, const struct location *location);
void json_add_code_line(json_t *object, const struct code_line *line);

/* null for a number that is not known, and for a text that is NULL or empty. */
json_t *json_known(uint64_t count, bool known);
json_t *json_optional(const char *text);

/* A list of `value` for each `item` of an ARRAY. */
#define JSON_LIST(item, array, value)                                                              \
    ({                                                                                             \
        json_t *list_##item = json_array();                                                        \
        ARRAY_FOREACH (item, array)                                                                \
            json_array_append_new(list_##item, value);                                             \
        list_##item;                                                                               \
    })

/* Into the `object` at hand. */
#define SET(key, value) json_object_set_new(object, key, value)
