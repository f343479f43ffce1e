/* How a running job stands on one GPU. It leaves out the analyses that judge a whole run. */
#pragma once

#include "report/analysis/usage/breakdown.h"
#include "report/model/device_ledger.h"
#include "report/model/step_levels.h"

struct gpu_status {
    struct device_report device; /* has its model, and no analysis */
    struct level_mark now, at_peak;
    struct device_ledger ledger; /* after the last work */
    struct step_table table;
    struct step_growth growth;

    uint64_t failures; /* of the allocator, but for those that PyTorch itself works around */
    struct {
        bool happened;
        uint32_t step;
        uint64_t wanted; /* what would have been allocated, where it is one of `failures` */
    } last_failure;      /* of any kind */

    /* The peak of the latest whole step, or of the run before there is one, and who holds it. */
    struct moment peak;
    site_list sites;
};

/* `source`, `origins` and `request` must outlast the status. */
void gpu_status_init(struct gpu_status *status, struct source *source, size_t device,
                     const struct origins *origins, const struct report_request *request);
/* Sets `peak`, `sites` and the device's `holders`, from further walks. */
void gpu_status_picture(struct gpu_status *status);
void gpu_status_deinit(struct gpu_status *status);
