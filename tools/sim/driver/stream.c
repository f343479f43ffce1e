/* Streams and events. Work is done as soon as it is queued, but events can be made to lag. */
#include "tools/sim/driver/stream.h"

#include <stdlib.h>
#include <time.h>

struct CUevent_st {
    uint64_t synchronisation; /* how many there had been when it was recorded */
    uint64_t queries_left;
    uint64_t capture;
    struct timespec time;
};

static uint64_t synchronisations;

void finish_all_work(void)
{
    synchronisations++;
    pools_shrink();
}

CUresult cuStreamCreateWithPriority(CUstream *created, unsigned flags, int priority)
{
    static _Atomic unsigned long long last_id = 2;
    CUcontext context;
    TRY(current_context(&context));
    CUstream stream = malloc(sizeof(*stream));
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *stream = (struct CUstream_st){
        .context = context, .flags = flags, .priority = priority, .id = ++last_id};
    *created = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *created, unsigned flags)
{
    return cuStreamCreateWithPriority(created, flags, 0);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    if (is_default_stream(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_stream_not_captured(stream));
    free(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    if (is_default_stream(stream))
        return current_context(context);
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice *device)
{
    CUcontext context;
    TRY(cuStreamGetCtx(stream, &context));
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream stream, int *priority)
{
    *priority = is_default_stream(stream) ? 0 : stream->priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags)
{
    *flags = is_default_stream(stream) ? 0 : stream->flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
    *id = is_default_stream(stream) ? (uintptr_t)stream ?: 1 : stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    return check_stream_not_captured(stream);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    TRY(check_stream_not_captured(stream));
    LOCKED;
    finish_all_work();
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_stream_usable(stream));
    LOCKED;
    return capture_join(event->capture, stream);
}

/* Nothing is ever queued ahead of a callback, so it runs at once. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument)
{
    TRY(check_stream_usable(stream));
    if (!stream_capture_work(stream))
        function(argument);
    return CUDA_SUCCESS;
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *argument,
                             unsigned flags)
{
    (void)flags;
    TRY(check_stream_not_captured(stream));
    callback(stream, CUDA_SUCCESS, argument);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    (void)flags;
    *event = calloc(1, sizeof(**event));
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuIpcOpenEventHandle(CUevent *event, CUipcEventHandle handle)
{
    (void)handle;
    return cuEventCreate(event, 0);
}

CUresult cuEventDestroy_v2(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(check_stream_usable(stream));
    LOCKED;
    CUgraph capture = stream_capture(stream);
    event->synchronisation = synchronisations;
    event->queries_left = settings()->event_lag;
    event->capture = capture ? capture->id : 0;
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    (void)flags;
    return cuEventRecord(event, stream);
}

static CUresult check_event_not_captured(CUevent event)
{
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    LOCKED;
    return check_capture_ended(event->capture);
}

/* The lag counts each event's own queries, so that neither time nor other threads bear on it. */
CUresult cuEventQuery(CUevent event)
{
    TRY(check_event_not_captured(event));
    TRY(check_unsafe_call());
    LOCKED;
    if (event->queries_left == 0 || event->synchronisation != synchronisations)
        return CUDA_SUCCESS;
    event->queries_left--;
    return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    TRY(check_event_not_captured(event));
    TRY(check_unsafe_call());
    LOCKED;
    event->queries_left = 0;
    pools_shrink();
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    if (!start || !end)
        return CUDA_ERROR_INVALID_HANDLE;
    LOCKED;
    *milliseconds = (float)(end->time.tv_sec - start->time.tv_sec) * 1e3F +
                    (float)(end->time.tv_nsec - start->time.tv_nsec) / 1e6F;
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuEventElapsedTime, cuEventElapsedTime_v2);
