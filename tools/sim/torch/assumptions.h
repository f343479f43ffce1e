/* What stands for a result that cannot be known. Each is called after the GPU's kernel. */
#pragma once

#include "tools/sim/torch/call.h"

/* Scripts use all() to check that nothing is amiss: no padding, no NaN. So it passes. */
void assume_all(const struct call *call);

/* The indices of topk, sort, argmax and the like, over unknown floats. The call is held. */
void assume_choices(const struct call *call);

/* The indices of nonzero, where it was told that every element counts. The call is held. */
void assume_full_selection(const struct call *call);
