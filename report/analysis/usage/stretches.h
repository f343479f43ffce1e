/* The steps and phases of a device, as stretches of time. */
#pragma once

#include "report/model/model.h"

/* Events of one step and one phase. It ends where the next begins. */
struct stretch {
    uint32_t step;
    enum phase phase;
    uint64_t first_event, end_event;
    uint64_t start_ns, end_ns;
};

typedef void stretch_consumer(void *context, const struct stretch *stretch);

/* Gives those in the model's window, in order, up to the end of its work. */
void stretches_walk(const struct model *model, stretch_consumer *consume, void *context);
