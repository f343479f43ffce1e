/* The forward pass of a whole model, operator by operator as transformers writes it. */
#pragma once

#include "report/analysis/formula/network.h"

/* From the token ids to `network->logits`, and in training to `network->loss`. It adds an entry to
 * `network->layers` for each layer, and under checkpointing saves nothing inside them. */
void transformer_forward(struct network *network);

/* One layer, which counts from 0 and on through an encoder-decoder's second stack. */
struct value transformer_layer(struct network *network, size_t layer, struct value input);
