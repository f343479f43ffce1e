/* One look at a running job: a line for each process and GPU, and the fullest in detail. */
#pragma once

#include "report/analysis/runs/gpu_status.h"
#include "report/read/folder.h"

struct gpu_line {
    int rank, pid, device;
    uint32_t step;
    uint64_t allocated, reserved, total;
    double kept_growth;
};

/* All zeros is a watch that has not looked yet. */
struct job_status {
    ARRAY(struct gpu_line) gpus;
    struct gpu_status *fullest; /* NULL until a GPU is in use */
    size_t running, ended;      /* processes */

    struct source *source; /* these two are the fullest's */
    struct origins *origins;
    struct intern_table seen_running;
};

/* Forgets the last look. */
void job_status_begin(struct job_status *job);
/* Takes over the source. */
void job_status_add(struct job_status *job, struct source *source,
                    const struct report_request *request);
void job_status_deinit(struct job_status *job);
