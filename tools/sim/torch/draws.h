/* Random tensors. A CPU kernel would take them from the host's generator, and so change what the
 * script itself draws there. These come from a sequence of their own, the same in every run. */
#pragma once

#include "tools/sim/torch/call.h"

/* For a call with a random role, after the GPU's kernel. */
void draw(const struct call *call);
