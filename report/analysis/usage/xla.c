#include "report/analysis/usage/xla.h"

#include <string.h>

#include "report/analysis/usage/usage.h"

COMPARATOR(by_temporaries, struct compiled_row,
           COMPARE(b->function->temporaries, a->function->temporaries)
               ?: strcmp(a->function->name, b->function->name))

static bool start(void *state, struct device_report *device)
{
    (void)state;
    return device->info->framework->names_work;
}

static void finish(void *state, struct device_report *device)
{
    struct xla_usage *usage = device->xla = state;
    const struct model *model = &device->model;
    usage->pool = model->totals.reserved.bytes;
    usage->unused = less_or_zero(usage->pool, model->totals.allocated.bytes);
    usage->dwarfs_tensors = usage->unused > usage->pool / 2;
    if (device->usage->peak.mark.phase == PHASE_AUTOTUNING)
        usage->peak_without_tuning = model->labels.work_peak;
    ARRAY_FOREACH (function, &model->labels.functions)
        *ARRAY_PUSH(&usage->functions) = (struct compiled_row){
            function, location_of(device->source, device->origins, function->stack)};
    ARRAY_SORT(&usage->functions, by_temporaries);
    own(device, usage->functions.items);
}

const struct analysis xla_analysis = {sizeof(struct xla_usage), start, NULL, finish, NULL};
