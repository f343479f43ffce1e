/* What the tracer knows of the calling thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "preload/base/compiler.h"

struct thread_state {
    const struct framework *allocator; /* that is at work, where its module would not tell */
    int *errno_location;               /* NULL until the thread's first event */
    int saved_errno;
    uint32_t number;
    uint32_t starter; /* the stack to put its own under, or 0 */
    bool is_inside;   /* the tracer */
};

extern HIDDEN THREAD_LOCAL struct thread_state this_thread;
