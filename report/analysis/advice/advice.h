/* Changes to the training script that it does not use yet, each with the peak that it should give.
 */
#pragma once

#include "report/analysis/core/analysis.h"

struct remedy {
    const char *kind; /* a name that scripts rely on, such as "checkpointing" */
    uint64_t peak;    /* of allocated memory, estimated */
    bool helps;       /* it lowers the peak by enough to be worth the change */
    char *title, *change;
    const char *cost;
};

struct advice_report {
    uint32_t step;
    uint64_t peak; /* of that step, as traced */
    bool partial;  /* the step was cut short, so all figures are of its first part */
    ARRAY(struct remedy) remedies; /* the lowest peak first */
};

/* Runs after the theory, on its sample of one step. */
extern const struct analysis advice_analysis;
