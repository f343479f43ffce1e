/* Changes to the training script that it has not made yet, each with the peak that it should give.
 * It also makes the device's plan, for a target or for a run that died. */
#pragma once

#include "report/analysis/advice/plan.h"
#include "report/analysis/core/analysis.h"

#define LEAST_SAVING 50 /* one part in this many of the peak */

struct advice_report {
    uint32_t step;
    uint64_t peak; /* of that step */
    bool partial;  /* the step was cut short, so all figures are of its first part */
    ARRAY(struct remedy) remedies;      /* the lowest peak first */
    ARRAY(struct remedy) withheld;      /* those that have no estimate */
    const struct remedy *smaller_batch; /* where it alone would do in place of the plan; or NULL */
};

/* Runs after the theory, on its sample of one step, and after the findings. */
extern const struct analysis advice_analysis;
