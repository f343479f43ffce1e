/* The formula that calculators use, after Korthikanti et al. (2022) and the ZeRO paper. */
#pragma once

#include "report/analysis/formula/estimate.h"

/* From the estimate's job and parameter count, these fill in its buckets and its layer's terms. */
void textbook_estimate(struct estimate *estimate);
void textbook_layer(struct estimate *estimate);
