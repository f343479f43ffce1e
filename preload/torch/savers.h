/* Which autograd graph holds a block. Each saved block is noted with the number of the node that
 * saved it, and a census follows the edges from each tensor's grad_fn to find those numbers. */
#pragma once

#include "preload/census/census.h"
#include "preload/session.h"

/* Before PyTorch's first allocation. */
void savers_attach(void);
/* Inside the device: the node that this thread made last saves the block. */
void savers_note_saved(struct device *device, uint64_t address);
/* Inside the device: the block is no tensor's, so a census need not search for it. */
void savers_note_scratch(struct device *device, uint64_t address);

/* Fills in each block's `saver` and `is_scratch`. */
void savers_describe_blocks(struct census *census);
uint64_t graph_age(uintptr_t grad_fn);
/* Claims the saved blocks for the tensors from this one on. */
void savers_claim(struct census *census, size_t first_tensor);
