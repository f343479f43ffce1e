#include "preload/cuda/driver.h"

#include <stdio.h>

struct current driver_current(void)
{
    struct current current = {0};
    if (DRIVER(cuCtxGetCurrent, &current.context) != CUDA_SUCCESS || !current.context ||
        DRIVER(cuCtxGetDevice, &current.device) != CUDA_SUCCESS)
        return (struct current){0};
    return current;
}

bool driver_free_memory(CUcontext context, uint64_t *bytes)
{
    bool must_push = driver_current().context != context;
    if (must_push && DRIVER(cuCtxPushCurrent_v2, context) != CUDA_SUCCESS)
        return false;
    /* In the default mode, a query on this thread could invalidate any thread's graph capture. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool relaxed = DRIVER(cuThreadExchangeStreamCaptureMode, &mode) == CUDA_SUCCESS;
    size_t free_bytes = 0, total_bytes = 0;
    bool known = relaxed && DRIVER(cuMemGetInfo_v2, &free_bytes, &total_bytes) == CUDA_SUCCESS;
    if (relaxed)
        DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
    if (must_push)
        DRIVER(cuCtxPopCurrent_v2, &context);
    *bytes = free_bytes;
    return known;
}

bool driver_stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return DRIVER(cuStreamIsCapturing, stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool driver_uuid(int device, bool is_mig, char text[UUID_TEXT_SIZE])
{
    CUuuid uuid;
    if (DRIVER(cuDeviceGetUuid_v2, &uuid, device) != CUDA_SUCCESS)
        return false;
    size_t length = (size_t)snprintf(text, UUID_TEXT_SIZE, "%s", is_mig ? "MIG" : "GPU");
    for (size_t i = 0; i < sizeof(uuid.bytes); i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        length += (size_t)snprintf(text + length, UUID_TEXT_SIZE - length, "%s%02x",
                                   starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return true;
}
