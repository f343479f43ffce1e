/* The census of PyTorch's tensors. */
#pragma once

#include "preload/format.h"

/* Asks for one at the next safe point. Safe under the allocator's lock, but not inside a device. */
void census_request(enum trace_census reason);
/* The program enters a labelled region. */
void census_note_mark(const char *label);
/* Autograd trains a block for the first time, with so many bytes allocated. */
void census_note_new_leaf(uint64_t level);
void census_forget_progress(void);
