/* An estimate from a run: transformers' own model, on the simulated GPU. */
#pragma once

#include <jansson.h>

#include "report/analysis/formula/estimate.h"
#include "report/analysis/report.h"
#include "report/base/gpus.h"

/* The caller sets the first three. It must not move. */
struct built {
    const char *python; /* or NULL */
    const struct gpu_profile *gpu;
    struct report_request request;

    json_t *answer;
    struct report *report; /* NULL for a job without a batch */
};

/* What such a run cannot do, as the start of a sentence, or NULL. */
const char *built_obstacle(const struct job *job);

/* `built` must outlast the estimate, and needs built_deinit() even after a failure. */
bool built_estimate(struct built *built, struct estimate *estimate, const struct job *job,
                    struct error *error);
void built_deinit(struct built *built);
