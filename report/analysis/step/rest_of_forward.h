/* The part of a first forward pass that a failure kept from running. */
#pragma once

#include "report/analysis/step/traits.h"
#include "report/read/inventory.h"

struct rest_of_forward {
    size_t layers;       /* that were added, whole or in part */
    uint64_t recomputed; /* what a checkpointed layer would save when backward runs it again */
    uint32_t reached;    /* the index of the last module to run, or NOT_LISTED */
};

/* Goes on repeating what the pass was repeating, for as long as the model has like modules. The
 * pass is the blocks from `first` on. */
struct rest_of_forward forward_add_layers(struct sample *draft, size_t first,
                                          const struct inventory *inventory);

/* False where a model that is trained has yet to start, as a GAN's second has. */
bool forward_ran_all_trained(const struct sample *draft, size_t first,
                             const struct inventory *inventory);
