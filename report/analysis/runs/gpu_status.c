#include "report/analysis/runs/gpu_status.h"

#include <string.h>

#define MOST_SITES 40
/* Step 1 makes the optimizer's state, so step 2 is the first that starts with it. */
#define FIRST_STEADY_STEP 2

struct step_walk {
    struct gpu_status *status;
    struct live_totals live;
    struct step_levels open;
    uint32_t step;
    bool whole; /* the open step was seen from its start */
};

static void close_step(struct step_walk *walk)
{
    struct gpu_status *status = walk->status;
    if (!walk->whole || walk->step < FIRST_STEADY_STEP)
        return;
    if (status->step_count == STATUS_STEPS)
        memmove(status->steps, status->steps + 1, --status->step_count * sizeof *status->steps);
    status->steps[status->step_count++] = walk->open;
}

static void find_steps(void *context, const struct event *events, size_t count,
                       uint64_t first_index)
{
    struct step_walk *walk = context;
    const struct ledger *ledger = &walk->live.ledger;
    for (size_t i = 0; i < count; i++) {
        if (events[i].kind == EVENT_GAP) {
            walk->status->step_count = 0;
            walk->whole = false;
        } else if (events[i].step != walk->step) {
            close_step(walk);
            walk->open = (struct step_levels){.lowest = UINT64_MAX};
            walk->whole = true;
        }
        walk->step = events[i].step;
        live_totals_apply(&walk->live, &events[i]);
        if (ledger->allocated < walk->open.lowest)
            walk->open.lowest = ledger->allocated;
        if (ledger->allocated > walk->open.highest) {
            walk->open.highest = ledger->allocated;
            walk->open.highest_event = first_index + i;
        }
        walk->open.reserved = ledger->reserved;
    }
    walk->status->now = live_totals_mark(&walk->live, &events[count - 1], first_index + count - 1);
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
    model_walk(model, find_steps, &(struct step_walk){.status = status});

    struct peak_walk walk = {.peak = &status->peak, .event = model->totals.allocated.event};
    if (status->step_count) {
        const struct step_levels *first = &status->steps[0];
        const struct step_levels *last = &status->steps[status->step_count - 1];
        double steps = last > first ? (double)(last - first) : 1;
        status->kept_growth = ((double)last->lowest - (double)first->lowest) / steps;
        status->reserved_growth = ((double)last->reserved - (double)first->reserved) / steps;
        walk.event = last->highest_event;
    }
    model_walk(model, picture_peak, &walk);
    live_set_deinit(&walk.live);
    status->sites = sites_at(&status->device, &status->peak, MOST_SITES);
}

void gpu_status_deinit(struct gpu_status *status)
{
    sites_free(&status->sites);
    moment_deinit(&status->peak);
    model_deinit(&status->device.model);
}
