/* One detector for each kind of finding. */
#pragma once

#include "report/analysis/findings/context.h"

/* One that needs only the worst moment has neither `start` nor `consume`. */
struct detector {
    /* Returns the working state, or NULL where the run cannot have this fault. */
    void *(*start)(const struct context *context);
    context_consumer *consume;
    /* Adds the findings, and frees the state. */
    void (*finish)(void *state, const struct context *context);
};

extern const struct detector leak_detector, gc_delay_detector, no_backward_detector,
    optimizer_peak_detector, logits_detector, upcast_detector, ddp_copy_detector,
    checkpoint_load_detector;
