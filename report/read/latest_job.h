/* Tells the traces of a folder's latest job from those that earlier jobs left there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* For each path, whether it is of that job. A file that has no trace's header counts as one, so
 * that it gets reported. The caller frees the array. */
bool *find_latest_job(char *const *paths, size_t count);
