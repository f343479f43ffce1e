/*
 * A place in PyTorch's dispatcher below autograd, autocast and tensor subclasses, and just above
 * the kernels. It is the key BackendSelect, which every call has and nearly every operator skips.
 */
#pragma once

#include <stdbool.h>

#include "tools/sim/torch/value.h"

struct dispatch {
    const void *handle;   /* c10::OperatorHandle */
    uint64_t keys;        /* c10::DispatchKeySet */
    struct values *stack; /* ends in the arguments, which the kernel replaces by its results */
};

/* Runs the kernel that the call was on its way to. It may throw. */
void dispatch_onward(const struct dispatch *dispatch);

/* Calls `action` with everything above the kernels switched off. False where it throws. */
bool dispatch_plainly(void (*action)(void *), void *argument);

/* Within such an action: runs the same operator's CPU kernel on another stack. */
void dispatch_to_cpu(const struct dispatch *dispatch, struct values *stack);
