/* A step that failed, told from one that got through: the same work, on the batch that failed. */
#pragma once

#include "report/analysis/step/traits.h"

/* Resizes the blocks of `draft`, which ran before, to match those of `failed`, whose last block is
 * the request. Adds what has piled up since. Returns false, and changes nothing, where `draft` has
 * no such request. */
bool precedent_apply(struct sample *draft, const struct sample *failed,
                     const struct traits *traits);

/* Whether two blocks come from the same innermost line and operator. Outer lines may differ. */
bool same_work(const struct sample *sample, const struct sample_block *left,
               const struct sample_block *right);
