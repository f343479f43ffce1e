/* How a running job stands on one GPU. It leaves out the analyses that judge a whole run. */
#pragma once

#include "report/analysis/usage/breakdown.h"

#define STATUS_STEPS 256

struct step_levels {
    uint64_t lowest, highest; /* allocated */
    uint64_t reserved;        /* at its end */
    uint64_t highest_event;
};

struct gpu_status {
    struct device_report device; /* has its model, and no analysis */
    struct level_mark now;
    /* The peak of the latest whole step, or of the run before there is one, and who holds it. */
    struct moment peak;
    site_list sites;
    /* The latest whole steps since the warm-up and since any gap, the oldest first. */
    struct step_levels steps[STATUS_STEPS];
    size_t step_count;
    /* Bytes a step over those, in what stays allocated throughout a step and in what is reserved.
     * Both are 0 with fewer than two steps. */
    double kept_growth, reserved_growth;
};

/* `source`, `origins` and `request` must outlast the status. */
void gpu_status_init(struct gpu_status *status, struct source *source, size_t device,
                     const struct origins *origins, const struct report_request *request);
void gpu_status_deinit(struct gpu_status *status);
