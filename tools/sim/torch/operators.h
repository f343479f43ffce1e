/*
 * Gives values to the results that steer scripts: masks, counts, indices. The GPU's kernel always
 * runs, so it allocates as ever. Where its inputs are known, the CPU's kernel then fills in what it
 * would have written.
 */
#pragma once

#include "tools/sim/torch/dispatcher.h"

/* For any operator on ordinary CUDA tensors. */
void operators_run(const struct dispatch *dispatch);
