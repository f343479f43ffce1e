/* What the parts of the stand-in driver share. Unless said otherwise, callers hold the lock. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

#include "tools/sim/driver/settings.h"
#include "tools/sim/services.h"

/* The unit in which a GPU maps memory. */
#define DEVICE_PAGE ((size_t)2 << 20)

static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* Holds the driver's one lock to the end of the scope. */
#define LOCKED __attribute__((cleanup(driver_unlock), unused)) int locked_ = driver_lock()
int driver_lock(void);
void driver_unlock(const int *unused);

/* Returns from the caller unless `call` succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
        if (result_ != CUDA_SUCCESS)                                                               \
            return result_;                                                                        \
    } while (0)

/* Exports `function` under the name of another revision that takes the same leading arguments. */
#define ALSO_NAMED(name, function)                                                                 \
    extern __typeof__(function) also_##name __asm__(#name) __attribute__((alias(#function)))

struct CUctx_st {
    CUdevice device;
    bool active;
    int references; /* of a primary context */
};

/* These four are called without the lock. */
CUresult check_device(CUdevice device);
CUresult current_context(CUcontext *context);
/* Fails, and invalidates them, where captures forbid this thread what CUDA calls "potentially
 * unsafe". That depends on their modes and on the thread's. */
CUresult check_unsafe_call(void);
/* The same for any capture in the current context, whatever the modes. */
CUresult check_context_not_captured(void);

/* Completes all recorded events, and lets memory pools shrink. */
void finish_all_work(void);
void pools_shrink(void);
