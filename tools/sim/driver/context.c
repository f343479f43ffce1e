/* Initialisation, contexts and the driver's lock. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "tools/sim/driver/contents.h"
#include "tools/sim/driver/ledger.h"
#include "tools/sim/driver/regions.h"

#define CONTEXT_STACK_DEPTH 32

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool initialised;
static struct CUctx_st primary_contexts[SIM_MAX_GPUS];
static __thread CUcontext context_stack[CONTEXT_STACK_DEPTH];
static __thread int context_depth;

int driver_lock(void)
{
    return pthread_mutex_lock(&mutex);
}

void driver_unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

static void before_fork(void)
{
    driver_lock();
    contents_lock();
}

static void after_fork(void)
{
    contents_unlock(NULL);
    driver_unlock(NULL);
}

static void after_fork_in_child(void)
{
    ledger_leave();
    after_fork();
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

CUresult cuInit(unsigned flags)
{
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (settings()->visible_count == 0)
        return CUDA_ERROR_NO_DEVICE;
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult check_device(CUdevice device)
{
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < settings()->visible_count ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    if (!initialised)
        return CUDA_ERROR_NOT_INITIALIZED;
    *context = context_depth ? context_stack[context_depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult current_context(CUcontext *context)
{
    TRY(cuCtxGetCurrent(context));
    if (!*context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return (*context)->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static CUresult activate(CUcontext context, CUdevice device)
{
    if (context->active)
        return CUDA_SUCCESS;
    if (!ledger_charge(device, settings()->context_size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->device = device;
    context->active = true;
    return CUDA_SUCCESS;
}

static void deactivate(CUcontext context)
{
    if (!context->active)
        return;
    regions_remove_owned(context);
    ledger_refund(context->device, settings()->context_size);
    context->active = false;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    TRY(check_device(device));
    LOCKED;
    TRY(activate(&primary_contexts[device], device));
    primary_contexts[device].references++;
    *context = &primary_contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    TRY(check_device(device));
    LOCKED;
    if (primary_contexts[device].references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary_contexts[device].references == 0)
        deactivate(&primary_contexts[device]);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2);

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    TRY(check_device(device));
    LOCKED;
    deactivate(&primary_contexts[device]);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2);

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    TRY(check_device(device));
    LOCKED;
    *flags = 0;
    *active = primary_contexts[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    if (!context || context_depth == CONTEXT_STACK_DEPTH)
        return CUDA_ERROR_INVALID_CONTEXT;
    context_stack[context_depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    if (context_depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    context_depth--;
    if (context)
        *context = context_stack[context_depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    cuCtxPopCurrent_v2(NULL);
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

#undef cuCtxCreate
CUresult cuCtxCreate_v2(CUcontext *created, unsigned flags, CUdevice device)
{
    (void)flags;
    TRY(check_device(device));
    LOCKED;
    CUcontext context = calloc(1, sizeof(*context));
    if (!context || activate(context, device) != CUDA_SUCCESS) {
        free(context);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *created = context;
    return cuCtxPushCurrent_v2(context);
}
ALSO_NAMED(cuCtxCreate, cuCtxCreate_v2);

static CUresult create_with_affinity(CUcontext *created, const void *affinities, int count,
                                     unsigned flags, CUdevice device)
{
    (void)affinities, (void)count;
    return cuCtxCreate_v2(created, flags, device);
}
ALSO_NAMED(cuCtxCreate_v3, create_with_affinity);

static CUresult create_with_parameters(CUcontext *created, const void *parameters, unsigned flags,
                                       CUdevice device)
{
    (void)parameters;
    return cuCtxCreate_v2(created, flags, device);
}
ALSO_NAMED(cuCtxCreate_v4, create_with_parameters);

/* The structure is never freed: other threads may still have it as their current context. */
CUresult cuCtxDestroy_v2(CUcontext context)
{
    LOCKED;
    if (!context || !context->active || context == &primary_contexts[context->device])
        return CUDA_ERROR_INVALID_CONTEXT;
    deactivate(context);
    if (context_depth && context_stack[context_depth - 1] == context)
        context_depth--;
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuCtxDestroy, cuCtxDestroy_v2);

CUresult cuCtxGetDevice(CUdevice *device)
{
    CUcontext context;
    TRY(cuCtxGetCurrent(&context));
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    if (!context)
        return cuCtxGetDevice(device);
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_context_not_captured());
    LOCKED;
    finish_all_work();
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuCtxSynchronize_v2, cuCtxSynchronize);

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
    *value = limit == CU_LIMIT_STACK_SIZE ? 1024 : (size_t)8 << 20;
    return CUDA_SUCCESS;
}
