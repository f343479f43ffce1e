/* What follows the forward pass in a first step that failed, and what makes that step a steady one.
 */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/traits.h"

/* What backward needs beyond the gradients of the tensors that were saved. */
struct backward_extras {
    uint64_t loss; /* at its start. Where given, it stands for all of the outputs' gradients */
    uint64_t recomputed; /* a checkpointed layer's activations */
};

/* Frees what the pass from block `first` on holds, last first, and gives each trained weight the
 * gradient that it lacks. */
void step_add_backward(struct sample *draft, size_t first, const struct traits *traits,
                       struct backward_extras extras);

/* Replaces an update that did not finish, or adds one. Returns false where the optimizer is not
 * known, and so neither is all of its state. */
bool step_add_update(struct sample *draft, const struct traits *traits);

/* Later steps start with the optimizer's state, and with the gradients under accumulation, or
 * where zero_grad() comes after forward. */
void step_make_steady(struct sample *draft, bool accumulates);
