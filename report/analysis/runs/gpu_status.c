#include "report/analysis/runs/gpu_status.h"

#include <string.h>

#include "report/analysis/usage/holders.h"

#define MOST_SITES 40

struct status_walk {
    struct gpu_status *status;
    struct live_totals live;
};

/* PyTorch answers a refused convolution workspace by trying an algorithm that needs less. */
static bool is_in_convolution(const struct catalog *catalog, uint32_t stack)
{
    for (; stack && !stack_frame(catalog, stack)->is_python; stack = stack_caller(catalog, stack)) {
        if (strstr(stack_frame(catalog, stack)->function, "cudnn_convolution"))
            return true;
    }
    return false;
}

static void see_failure(struct gpu_status *status, const struct event *event, uint64_t allocated)
{
    bool counts = event->kind == EVENT_OUT_OF_MEMORY &&
                  !is_in_convolution(status->device.catalog, event->stack);
    status->failures += counts;
    status->last_failure = (__typeof__(status->last_failure)){
        true, event->step, counts ? allocated + event->bytes : 0};
}

static void see_events(void *context, const struct event *events, size_t count, uint64_t index)
{
    struct status_walk *walk = context;
    struct gpu_status *status = walk->status;
    const struct totals *totals = &status->device.model.totals;
    for (const struct event *event = events; event < events + count; event++, index++) {
        live_totals_apply(&walk->live, event);
        step_table_see(&status->table, event, index);
        if (event->kind > EVENT_FREE && index < totals->end_of_work)
            device_ledger_apply(&status->ledger, event);
        if (is_failure(event))
            see_failure(status, event, walk->live.ledger.allocated);
        if (index == totals->allocated.event)
            status->at_peak = live_totals_mark(&walk->live, event, index);
    }
    status->now = live_totals_mark(&walk->live, &events[count - 1], index - 1);
}

struct peak_walk {
    struct moment *peak;
    uint64_t event;
    struct live_set live;
};

static void picture_peak(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct peak_walk *walk = context;
    for (size_t i = 0; i < count && !walk->peak->reached; i++) {
        live_set_apply(&walk->live, &events[i]);
        if (first_index + i == walk->event)
            moment_take(walk->peak, &walk->live,
                        live_totals_mark(&walk->live.totals, &events[i], walk->event));
    }
}

void gpu_status_init(struct gpu_status *status, struct source *source, size_t device,
                     const struct origins *origins, const struct report_request *request)
{
    *status = (struct gpu_status){.device = {.request = request,
                                             .source = source,
                                             .catalog = &source->catalog,
                                             .origins = origins,
                                             .info = &source->devices.items[device]}};
    struct model *model = &status->device.model;
    model_init(model, source, device, origins, request->progress);
    status->ledger = device_ledger_of(status->device.info);
    status->table.origins = origins;
    model_walk(model, see_events, &(struct status_walk){.status = status});
    status->growth = step_table_growth(&status->table);
}

void gpu_status_picture(struct gpu_status *status)
{
    const struct model *model = &status->device.model;
    struct peak_walk walk = {.peak = &status->peak, .event = model->totals.allocated.event};
    if (status->growth.steps)
        walk.event = status->table.steps.items[step_table_completed(&status->table)].highest_event;
    model_walk(model, picture_peak, &walk);
    live_set_deinit(&walk.live);
    status->sites = sites_at(&status->device, &status->peak, MOST_SITES);
    status->device.holders = holder_usage_create(&status->device);
}

void gpu_status_deinit(struct gpu_status *status)
{
    holder_usage_destroy(status->device.holders);
    sites_free(&status->sites);
    moment_deinit(&status->peak);
    ARRAY_FREE(&status->table.steps);
    model_deinit(&status->device.model);
}
