/* What the simulated GPU says on standard error about its own limits. Call these with no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "tools/sim/services.h"

/* How many native frames are searched for a cause. */
#define NATIVE_DEPTH 48

bool is_first_mention(const char *subject);

/* Prints one line, and returns true, unless the same was printed before. */
__attribute__((format(printf, 1, 2))) bool say_once(const char *format, ...);

/* The program has read `size` bytes that a kernel would have computed. */
void warn_of_computed_value(size_t size, enum contents contents);
/* At the launch of one of TensorFlow's kernels, which may write a count straight to the host. */
void warn_of_foreign_selection(void);
