/* The end of a first forward pass that a failure kept from running: the last linear layers, and the
 * loss. In both, the pass is the blocks from `first` on, and `reached` its last module. */
#pragma once

#include "report/analysis/step/traits.h"
#include "report/read/inventory.h"

/* Adds the results of the few linear layers that are left. Returns false where more than such a
 * head is left to run, or where the model's modules do not show its head. */
bool forward_add_head(struct sample *draft, size_t first, uint32_t reached,
                      const struct inventory *inventory, const struct traits *traits);

/* Has a cross-entropy follow the model's last linear layer, unless another loss has begun. Most
 * others take as much: one saved tensor of the result's size, and two gradients. */
void forward_add_loss(struct sample *draft, size_t first, uint32_t reached,
                      const struct inventory *inventory, const struct traits *traits);
