/* The rest of a first forward pass through layers that do not repeat, as in a ResNet's stages. */
#pragma once

#include "report/analysis/step/traits.h"
#include "report/read/inventory.h"

enum coverage {
    COVERS_NONE,
    COVERS_SOME, /* a lower bound */
    COVERS_ALL,
};

/* Follows the batch's shape through the model's modules in their order, and has each one after
 * `reached` keep as much for an element of its result as did its like in the pass from block
 * `first` on. Adds nothing where that order does not give the shapes that were seen, or leads to a
 * module that cannot take what comes before it. */
enum coverage forward_add_unlike_layers(struct sample *draft, size_t first, uint32_t reached,
                                        const struct inventory *inventory,
                                        const struct traits *traits);
/* The most that one of those layers takes for its input and its result, as far as they can be
 * followed. */
uint64_t forward_widest_layer(const struct sample *draft, size_t first, uint32_t reached,
                              const struct inventory *inventory, const struct traits *traits);
