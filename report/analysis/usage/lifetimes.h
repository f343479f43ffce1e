/* Each allocation together with its free, in the order of allocation. */
#pragma once

#include "report/model/model.h"

struct lifetime {
    struct event allocation;
    bool freed;
    uint32_t free_step;
    uint64_t free_ns;
};

typedef void lifetime_consumer(void *context, const struct lifetime *lifetime);

/* Gives the allocations in the model's window, and not the blocks that were only restored. Memory
 * goes to a queue of fixed size and to the few blocks that outlive it. */
void lifetimes_walk(const struct model *model, lifetime_consumer *consume, void *context);
