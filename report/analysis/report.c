#include "report/analysis/report.h"

#include <string.h>

#include "report/analysis/advice/advice.h"
#include "report/analysis/cache/cache.h"
#include "report/analysis/device/device_memory.h"
#include "report/analysis/device/pinned.h"
#include "report/analysis/findings/findings.h"
#include "report/analysis/serving/serving.h"
#include "report/analysis/theory/theory.h"
#include "report/analysis/usage/breakdown.h"
#include "report/analysis/usage/cells.h"
#include "report/analysis/usage/explanation.h"
#include "report/analysis/usage/holders.h"
#include "report/analysis/usage/modules.h"
#include "report/analysis/usage/timeline.h"
#include "report/analysis/usage/usage.h"
#include "report/analysis/usage/xla.h"

static const struct analysis *const analyses[] = {
    &usage_analysis,         &xla_analysis,      &breakdown_analysis,   &modules_analysis,
    &holders_analysis,       &timeline_analysis, &explanation_analysis, &cells_analysis,
    &device_memory_analysis, &pinned_analysis,   &theory_analysis,      &cache_analysis,
    &serving_analysis,       &findings_analysis, &advice_analysis,
};

/* These two touch only their own state as they consume, and even out the two threads' work. */
static bool runs_early(const struct analysis *analysis)
{
    return analysis == &usage_analysis || analysis == &timeline_analysis;
}

static void feed(void **states, bool early, const struct event *events, size_t count,
                 uint64_t first_index)
{
    for (size_t i = 0; i < COUNT_OF(analyses); i++)
        if (states[i] && analyses[i]->consume && runs_early(analyses[i]) == early)
            analyses[i]->consume(states[i], events, count, first_index);
}

static void feed_early(void *states, const struct event *events, size_t count, uint64_t first_index)
{
    feed((void **)states, true, events, count, first_index);
}

static void feed_rest(void *states, const struct event *events, size_t count, uint64_t first_index)
{
    feed((void **)states, false, events, count, first_index);
}

static void analyse(struct device_report *device)
{
    void *states[COUNT_OF(analyses)];
    for (size_t i = 0; i < COUNT_OF(analyses); i++) {
        states[i] = own(device, xcalloc(1, analyses[i]->state_size));
        if (analyses[i]->start && !analyses[i]->start(states[i], device))
            states[i] = NULL;
    }
    model_walk_in_two(&device->model, feed_early, feed_rest, (void *)states);
    for (size_t i = 0; i < COUNT_OF(analyses); i++)
        if (states[i])
            analyses[i]->finish(states[i], device);
}

static void device_report_deinit(struct device_report *device)
{
    for (size_t i = COUNT_OF(analyses); i-- > 0;)
        if (analyses[i]->release)
            analyses[i]->release(device);

    ARRAY_FOREACH (memory, &device->owned)
        free(*memory);
    ARRAY_FREE(&device->owned);
    model_deinit(&device->model);
}

static void add_device(struct report *report, const struct report_request *request, size_t position)
{
    struct device_report *device = &report->devices.items[report->devices.count];
    *device = (struct device_report){
        .request = request,
        .source = report->source,
        .catalog = &report->source->catalog,
        .origins = &report->origins,
        .info = &report->source->devices.items[position],
    };
    model_init(&device->model, report->source, position, &report->origins, request->progress);
    if (model_narrow(&device->model, &request->window)) {
        analyse(device);
        report->devices.count++;
    } else {
        model_deinit(&device->model);
    }
}

struct report *report_create(const char *path, const struct report_request *request,
                             struct error *error)
{
    struct source *source = source_open(path, error);
    if (!source)
        return NULL;
    struct report *report = xcalloc(1, sizeof *report);
    report->source = source;
    source_show_allocator(source, request->allocator);
    origins_init(&report->origins, &source->catalog, &request->user_code);
    /* Results may point to their device's report, so the array never moves. */
    report->devices.items = xcalloc(source->devices.count, sizeof *report->devices.items);
    size_t chosen = 0;
    for (size_t i = 0; i < source->devices.count; i++) {
        if (!request->one_device || source->devices.items[i].index == request->device) {
            add_device(report, request, i);
            chosen++;
        }
    }
    if (request->one_device && !chosen)
        fail(error, "%s: the run did not use GPU %d", path, request->device);
    else if (chosen && !report->devices.count)
        fail(error, "%s: no event falls in the chosen %s", path,
             request->window.by_time ? "span of time" : "steps");
    else
        return report;
    report_destroy(report);
    return NULL;
}

void report_destroy(struct report *report)
{
    if (!report)
        return;
    ARRAY_FOREACH (device, &report->devices)
        device_report_deinit(device);
    ARRAY_FREE(&report->devices);
    origins_deinit(&report->origins);
    source_close(report->source);
    free(report);
}
