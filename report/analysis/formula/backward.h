/* A network's backward pass, with what is done a layer at a time: running a checkpointed layer
 * again, gathering sharded weights, and reducing gradients. */
#pragma once

#include "report/analysis/formula/network.h"

/* Adds the sharded weights that were gathered during the forward pass just run. */
void backward_gather_for_forward(struct network *network);

/* From `network->loss`. Afterwards each trained weight's gradient is in its bucket for good. */
void backward_run(struct network *network);

/* The same where there are only weights: their gradients appear, and nothing else does. */
void backward_without_shapes(struct network *network);
