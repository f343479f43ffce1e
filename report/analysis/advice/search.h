/* Finds the cheapest changes with which a job fits on a GPU. */
#pragma once

#include "report/analysis/advice/subject.h"

/* Returns false where none do. */
bool search_changes(const struct subject *subject, uint64_t gpu_bytes, struct changes *found);

/* The smallest GPU, in whole MiB, on which the job fits: with these changes, and with any. 0 where
 * there is none. */
uint64_t search_memory_with(const struct subject *subject, const struct changes *changes);
uint64_t search_least_memory(const struct subject *subject);
