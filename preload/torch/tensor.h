/* Finds a tensor's memory by reading PyTorch's structures. Its own functions for that throw, log or
 * run Python for a tensor that has no plain storage. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "preload/torch/abi.h"

struct tensor_storage {
    uint64_t address; /* of the storage's start, which is its block's */
    int device;
};

/* In words: what TensorImpl and StorageImpl have ahead of their first member. 0 until learnt. */
extern HIDDEN unsigned tensor_header;

/* Learns the layout from a new tensor, whose storage is known. */
void tensor_learn_layout(const void *impl, struct tensor_storage known);

/* Takes a TensorImpl. False where it has no memory of its own on a GPU, as undefined, fake, meta,
 * sparse and wrapper tensors have not, and while the layout is unknown. */
bool tensor_storage(const void *impl, struct tensor_storage *storage);

/* In every version's TensorImpl these three follow each other, within its first words. */
struct tensor_tail {
    int64_t storage_offset, elements;
    uint16_t scalar_type;
};

/* In words, or 0 until learnt. It moves between versions, and no exported function reads it. */
extern HIDDEN size_t tensor_tail_offset;
