/* Copies and fills. Small ones really happen; a large one leaves zeros. */
#include <string.h>

#include "tools/sim/driver/contents.h"
#include "tools/sim/driver/stream.h"
#include "tools/sim/driver/warnings.h"

static __thread struct operator_hints hints;

struct operator_hints *vramtrace_sim_hints(void)
{
    return &hints;
}

static void move(void *to, const void *from, size_t size)
{
    if (is_shielded(&hints, to))
        return;
    enum contents contents = vramtrace_sim_contents(from, size);
    if (vramtrace_sim_is_device(to)) {
        if (size > SIM_LARGEST_COPY)
            contents = CONTENTS_UNKNOWN;
        if (contents != CONTENTS_UNKNOWN)
            memmove(to, from, size);
        vramtrace_sim_mark(to, size, contents);
        return;
    }
    if (hints.count && size >= sizeof(*hints.count)) {
        memset(to, 0, size);
        memcpy(to, hints.count, sizeof(*hints.count));
        return;
    }
    if (contents == CONTENTS_UNKNOWN)
        memset(to, 0, size);
    else
        memmove(to, from, size);
    if (contents != CONTENTS_EXACT)
        warn_of_computed_value(size, contents);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    TRY(check_stream_usable(stream));
    if (size == 0 || stream_capture_work(stream))
        return CUDA_SUCCESS;
    if (!to || !from)
        return CUDA_ERROR_INVALID_VALUE;
    move((void *)(uintptr_t)to, (const void *)(uintptr_t)from, size);
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuMemcpyAsync, copy);
ALSO_NAMED(cuMemcpyHtoDAsync_v2, copy);
ALSO_NAMED(cuMemcpyDtoHAsync_v2, copy);
ALSO_NAMED(cuMemcpyDtoDAsync_v2, copy);

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream)
{
    (void)to_context, (void)from_context;
    return copy(to, from, size, stream);
}

static CUresult copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    TRY(copy(to, from, size, NULL));
    return cuStreamSynchronize(NULL);
}
ALSO_NAMED(cuMemcpy, copy_and_wait);
ALSO_NAMED(cuMemcpyHtoD_v2, copy_and_wait);
ALSO_NAMED(cuMemcpyDtoH_v2, copy_and_wait);
ALSO_NAMED(cuMemcpyDtoD_v2, copy_and_wait);

static CUresult fill(CUdeviceptr address, uint32_t value, size_t width, size_t count,
                     CUstream stream)
{
    size_t size = width * count;
    TRY(check_stream_usable(stream));
    if (size == 0 || stream_capture_work(stream))
        return CUDA_SUCCESS;
    if (!address)
        return CUDA_ERROR_INVALID_VALUE;
    char *memory = (char *)(uintptr_t)address;
    if (is_shielded(&hints, memory))
        return CUDA_SUCCESS;
    if (vramtrace_sim_is_device(memory)) {
        contents_wipe(address, size);
        if (size > SIM_LARGEST_COPY)
            return CUDA_SUCCESS;
        /* Inexact, because a buffer is mostly cleared for a kernel to accumulate into. */
        vramtrace_sim_mark(memory, size, value ? CONTENTS_EXACT : CONTENTS_INEXACT);
        if (value == 0)
            return CUDA_SUCCESS;
    }
    for (size_t offset = 0; offset < size; offset += width)
        memcpy(memory + offset, &value, width);
    return CUDA_SUCCESS;
}

#define FILLS(bits, type)                                                                          \
    CUresult cuMemsetD##bits##_v2(CUdeviceptr address, type value, size_t count)                   \
    {                                                                                              \
        return fill(address, value, sizeof(value), count, NULL);                                   \
    }                                                                                              \
    CUresult cuMemsetD##bits##Async(CUdeviceptr address, type value, size_t count,                 \
                                    CUstream stream)                                               \
    {                                                                                              \
        return fill(address, value, sizeof(value), count, stream);                                 \
    }

FILLS(8, unsigned char)
FILLS(16, unsigned short)
FILLS(32, unsigned)

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                 unsigned flags)
{
    (void)flags;
    return fill(address, value, sizeof(value), 1, stream);
}
