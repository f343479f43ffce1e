/* What PyTorch's allocator adds to a tape's tensors. It rounds each up to 512 bytes, and hands out
 * a whole cached block where less than 1 MiB would be left: up to 3% for a small model. */
#pragma once

#include "report/analysis/formula/autograd.h"

/* The most that is allocated at once, in whole blocks, as the tape's step is run again and again.
 * Returns 0 where a tensor is too large for any allocator. */
uint64_t rounding_peak(const struct autograd *tape);
