/* Whether a thread is working on a backward pass, and which line asked for that. */
#pragma once

#include "preload/format.h"
#include "preload/thread.h"
#include "preload/torch/state.h"

struct autograd {
    unsigned passes;   /* calls of backward() that are under way, but for nested ones */
    uint32_t caller;   /* their stack, or 0 if they have different ones */
    uint32_t kind;     /* their arguments as enum trace_thread_flag, or 0 likewise */
    bool is_hook_live; /* else the engine is asked at each event */
};

extern HIDDEN struct autograd autograd;

bool autograd_ask_engine(void);
void autograd_forget_parent(void);

/* TRACE_IN_BACKWARD with the call's kind, or 0. */
static inline uint32_t autograd_flags(void)
{
    bool is_in_backward = torch_thread.is_autograd_worker || torch_thread.backward_depth ||
                          (UNLIKELY(ACQUIRE(autograd.passes) || !ACQUIRE(autograd.is_hook_live)) &&
                           autograd_ask_engine());
    return is_in_backward ? TRACE_IN_BACKWARD | ACQUIRE(autograd.kind) : 0;
}

/* The stack to put this thread's under. Call autograd_flags() first. */
static inline uint32_t autograd_caller(void)
{
    return torch_thread.is_autograd_worker ? ACQUIRE(autograd.caller) : this_thread.starter;
}
