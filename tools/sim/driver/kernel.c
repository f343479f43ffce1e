/* Kernels are never run. These answer what launch code asks about them. */
#include "tools/sim/driver/contents.h"
#include "tools/sim/driver/regions.h"
#include "tools/sim/driver/stream.h"

/* What a kernel was compiled for. CUB refuses any architecture that the build did not name, and
 * PyTorch's builds name no 8.9: such a GPU runs their 8.6 code. */
static int kernel_architecture(const struct gpu_profile *profile)
{
    int architecture = profile->major * 10 + profile->minor;
    return architecture == 89 ? 86 : architecture;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    (void)function, (void)grid_x, (void)grid_y, (void)grid_z, (void)block_x, (void)block_y;
    (void)block_z, (void)shared_bytes, (void)arguments, (void)extra;
    TRY(check_stream_usable(stream));
    stream_capture_work(stream);
    contents_see_launch();
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuLaunchCooperativeKernel, cuLaunchKernel);

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra)
{
    (void)function, (void)arguments, (void)extra;
    TRY(check_stream_usable(config->hStream));
    stream_capture_work(config->hStream);
    contents_see_launch();
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    (void)graph, (void)stream;
    contents_forget_exposed();
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function)
{
    (void)function;
    const struct gpu_profile *profile = settings()->profile;
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = 1024;
        break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        *value = 32;
        break;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        *value = kernel_architecture(profile);
        break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        *value = profile->shared_kib_per_block << 10;
        break;
    default:
        *value = 0;
    }
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuKernelGetAttribute, cuFuncGetAttribute);

/* Only the threads limit it here: a kernel's registers and shared memory are unknown. */
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function,
                                                     int block_size, size_t shared_bytes)
{
    (void)function, (void)shared_bytes;
    if (block_size <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    *blocks = settings()->profile->threads_per_multiprocessor / block_size;
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
           cuOccupancyMaxActiveBlocksPerMultiprocessor);

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config)
{
    (void)function, (void)config;
    *clusters = settings()->profile->multiprocessors;
    return CUDA_SUCCESS;
}

/* A module's constants are not charged, and their sizes are not known. Each gets room for the
 * largest copy that really happens, and is said to be larger than any. */
CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    (void)module, (void)name;
    const size_t span = (size_t)4 << 30;
    static struct region constants = {.kind = REGION_RESERVED};
    static size_t next;
    LOCKED;
    if (!constants.address) {
        constants.size = 2 * span;
        TRY(region_add(&constants, DEVICE_PAGE));
    }
    next = (next + SIM_LARGEST_COPY) % span;
    contents_wipe(constants.address + next, SIM_LARGEST_COPY);
    if (address)
        *address = constants.address + next;
    if (size)
        *size = span;
    return CUDA_SUCCESS;
}

CUresult cuLinkComplete(CUlinkState state, void **image, size_t *size)
{
    *image = state;
    if (size)
        *size = 1;
    return CUDA_SUCCESS;
}

CUresult cuLinkCreate_v2(unsigned option_count, CUjit_option *options, void **values,
                         CUlinkState *state)
{
    (void)option_count, (void)options, (void)values;
    static char nothing;
    *state = (CUlinkState)&nothing;
    return CUDA_SUCCESS;
}
