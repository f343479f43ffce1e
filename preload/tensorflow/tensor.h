/* The shape and dtype of the tensor that this thread is constructing, if any. */
#pragma once

#include "preload/record.h"

#define TENSOR_MAX_RANK 6

/* Sets the block's dims (stored in `dims`), rank and dtype, where they account for exactly its
 * requested bytes. Else its rank is -1. */
void tensor_describe(struct tensor_block *block, int64_t dims[TENSOR_MAX_RANK]);
