/* Full unwinding of the native stack: by libunwind on x86-64 if it is there, or else by libgcc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/stack/modules.h"

/* A frame's registers, as they will be when its callee returns. */
struct native_frame {
    uintptr_t ip, sp, fp;
};

/* Loads libunwind, unless VRAMTRACE_UNWINDER is `libgcc`. This takes the loader's lock, under which
 * a library's constructor may be calling a hook, so hold no lock. */
void unwind_prepare(void);

/* Whether this thread is inside libunwind on the tracer's behalf. */
bool unwind_is_under_way(void);

/* Stores frames from the caller's outwards, and returns how many. A frame whose code is in `stop`
 * is the last. */
size_t unwind(struct native_frame *frames, size_t capacity, struct address_range stop);
