/* The calling thread's stack as a number in the trace: its Python frames, then the native frames
 * that the innermost of them called. A training loop repeats a few hundred stacks, so they are
 * cached, and unwound only at first sight. A cache serves one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "preload/base/map.h"
#include "preload/output/events.h"
#include "preload/python/python.h"

/* All zeros is an empty cache. */
struct stack_cache {
    struct map python, native;
    struct native_record *previous; /* of the last capture, or NULL */
    uint64_t *records;
    uint32_t records_used;
    unsigned python_generation, native_generation;
    struct map frames; /* of native addresses */
    struct stack_scratch *scratch;
};

struct captured_stack {
    uint32_t number;
    uint8_t allocator;    /* the row of `frameworks` whose module it runs through, plus one; or 0 */
    uint8_t module_frame; /* the innermost Python frame of a module's method, from 1; or 0 */
    struct site_hint *hint; /* kept with the stack, until the next capture; may be NULL */
};

/* Where a stack starts: in the body of a function that is still running when it is captured. */
#define STACK_ORIGIN() ((const uintptr_t *)__builtin_frame_address(0))

/* `caller` is the stack to put the frames under, or 0. The origin's function is left out, and so is
 * every other of the tracer's. */
struct captured_stack stack_capture(struct stack_cache *cache, const uintptr_t *origin,
                                    uint32_t caller);
uint32_t stack_capture_python(struct stack_cache *cache, uint32_t caller);
/* The two halves of stack_capture(), for a caller that puts frames of its own between them. */
struct captured_stack stack_capture_frames(struct stack_cache *cache);
uint32_t stack_capture_native(struct stack_cache *cache, const uintptr_t *origin, uint32_t caller);

/* For struct site. An instance is no part of a stack, or stacks would multiply by the layers. */
static inline uint32_t stack_module(struct captured_stack stack)
{
    return stack.module_frame ? trace_module_number(python_first_argument(stack.module_frame - 1U))
                              : 0;
}

/* With VRAMTRACE_CHECK_STACKS=1, each stack that the cache knew is also unwound, and compared. */
struct stack_checks {
    bool is_on;
    uint64_t compared, different;
};

extern HIDDEN struct stack_checks stack_checks;
