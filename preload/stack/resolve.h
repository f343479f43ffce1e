/* The slow way to a stack's number: walk it, name each frame, and define what is new. */
#pragma once

#include "preload/stack/slots.h"
#include "preload/stack/stacks.h"

/* Deeper stacks have TRACE_CUT_MARK for their outer frames. */
#define MAX_PYTHON_FRAMES 1024
#define MAX_NATIVE_FRAMES 256

struct captured_stack resolve_python(struct stack_cache *cache, uint32_t caller);

struct resolved_stack {
    struct captured_stack stack;
    const slot_check *checks; /* valid until the next call */
    size_t check_count;       /* 0 if the stack cannot be cached */
};

/* With `has_python`, the native frames end at the interpreter's. */
struct resolved_stack resolve_native(struct stack_cache *cache, const uintptr_t *origin,
                                     uint32_t caller, bool has_python);
