/* The refined formula: one steady-state step of the job, played on a tape, and its highest point.
 * The step is `loss = model(ids, labels=ids).loss`, backward, the optimizer, and zero_grad(). */
#pragma once

#include "report/analysis/formula/estimate.h"

/* The model's parameters, as transformers counts them. */
double refined_count(const struct model_config *model);

/* From the estimate's job and parameter count, these fill in its buckets and its layer's tensors.
 */
void refined_estimate(struct estimate *estimate);
void refined_layer(struct estimate *estimate);

/* refined_estimate() without the allocator's rounding. The caller owns the step's tape. */
struct autograd refined_play(struct estimate *estimate);
