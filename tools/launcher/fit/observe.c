#include "tools/launcher/fit/observe.h"

#include <string.h>

#include "report/analysis/runs/gpu_status.h"

static struct footprint footprint_of(const struct gpu_status *status, size_t trace)
{
    const struct device_report *device = &status->device;
    struct footprint footprint = {
        .trace = trace,
        .device = device->info->index,
        .rank = device->source->run.rank,
        .simulated = *device->source->run.simulated_gpu,
        .total = device->info->total_bytes,
        .usable = less_or_zero(device->info->total_bytes, device_ledger_outside(&status->ledger)),
        .peak_allocated = device->model.totals.allocated.bytes,
        .peak_reserved = device->model.totals.reserved.bytes,
        .growth = status->growth.is_steady ? (uint64_t)status->growth.kept : 0,
    };
    memcpy(footprint.at_peak, status->at_peak.buckets, sizeof footprint.at_peak);
    return footprint;
}

/* `stepping` counts the devices that have taken steps. */
static void add_device(struct observation *all, size_t *stepping, const struct gpu_status *status,
                       size_t trace)
{
    const struct model *model = &status->device.model;
    struct footprint footprint = footprint_of(status, trace);
    uint32_t completed = step_table_completed(&status->table);
    if (model->totals.allocations &&
        (!all->devices++ || footprint_load(&footprint) > footprint_load(&all->fullest)))
        all->fullest = footprint;
    if (model->steps || model->forward_passes) {
        uint32_t steps =
            model->backward_passes ? completed : MAX(model->forward_passes, model->steps) - 1;
        steps += model->source->run.complete && model->source->run.exit_status == 0;
        bool first = !(*stepping)++;
        all->steps = first ? steps : MIN(all->steps, steps);
        all->repeats = (first || all->repeats) && step_table_repeats(&status->table);
    }
    all->failures += status->failures;
    if (status->last_failure.happened) {
        all->ends_refused |= completed <= status->last_failure.step;
        all->refused_in = status->last_failure.step;
        footprint.peak_allocated = status->last_failure.wanted;
        all->refused_load = footprint_load(&footprint);
    }
}

static void add_trace(struct observation *all, size_t *stepping, struct source *source,
                      size_t trace)
{
    const struct report_request request = {0};
    struct origins origins;
    origins_init(&origins, &source->catalog, &request.user_code);
    for (size_t i = 0; i < source->devices.count; i++) {
        struct gpu_status status;
        gpu_status_init(&status, source, i, &origins, &request);
        add_device(all, stepping, &status, trace);
        gpu_status_deinit(&status);
    }
    origins_deinit(&origins);
}

struct observation observe(const path_list *traces)
{
    struct observation all = {0};
    size_t stepping = 0;
    for (size_t i = 0; i < traces->count; i++) {
        struct error error;
        struct source *source = source_open(traces->items[i], &error);
        if (source) {
            add_trace(&all, &stepping, source, i);
            source_close(source);
        }
    }
    return all;
}

void observe_doubts(const path_list *traces, doubt_list *doubts)
{
    ARRAY_FOREACH (path, traces) {
        struct error error;
        struct source *source = source_open(*path, &error);
        if (source) {
            doubts_merge(doubts, &source->run.doubts);
            source_close(source);
        }
    }
}

double footprint_load(const struct footprint *footprint)
{
    return footprint->usable ? (double)footprint->peak_allocated / (double)footprint->usable : 0;
}
