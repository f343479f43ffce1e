/* A job in a few words: "llama, 1.24B parameters, batch 4 x 512, autocast, AdamW". */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/traits.h"

/* The caller frees the text. */
char *describe_estimate(const struct estimate *estimate);
char *describe_traits(const struct traits *traits);
