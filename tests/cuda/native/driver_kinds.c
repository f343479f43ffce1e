/* The strict driver's other kinds of memory, with NVIDIA's own declarations. */
#include <cuda.h>
#include <stdint.h>
#include <stdlib.h>

struct context;
int driver_take(uint64_t *address, uint64_t bytes, int device, struct context *owner);
int driver_take_here(uint64_t *address, uint64_t bytes, int is_host);
int driver_give(uint64_t address);

#define ALIAS(name, target) __typeof__(target) name __attribute__((alias(#target)))

static int device_of(const CUmemLocation *location)
{
    const int locality_domain = 6;
    if ((int)location->type == locality_domain)
        return *(const unsigned char *)&location->id;
    return location->type == CU_MEM_LOCATION_TYPE_DEVICE ? location->id : -1;
}

/* Calls an export, as a real driver might: the tracer's hook is entered a second time. */
CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                         unsigned element)
{
    *pitch = (width + 511) / 512 * 512;
    return cuMemAlloc(address, *pitch * height);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    const char *error = getenv("DRIVER_MANAGED_ERROR");
    return error ? atoi(error) : driver_take_here((uint64_t *)address, bytes, 1);
}

CUresult cuMemAllocHost(void **address, size_t bytes)
{
    return driver_take_here((uint64_t *)address, bytes, 1);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    return driver_take_here((uint64_t *)address, bytes, 1);
}

CUresult cuMemFreeHost(void *address)
{
    return driver_give((uintptr_t)address);
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags)
{
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    CUdevice device;
    return cuCtxGetDevice(&device) ?: driver_take((uint64_t *)address, bytes, device, NULL);
}

/* A pool's handle is its device's number. */
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream)
{
    return driver_take((uint64_t *)address, bytes, (int)(intptr_t)pool, NULL);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    return driver_give(address);
}

ALIAS(cuMemAllocAsync_ptsz, cuMemAllocAsync);
ALIAS(cuMemAllocFromPoolAsync_ptsz, cuMemAllocFromPoolAsync);
ALIAS(cuMemFreeAsync_ptsz, cuMemFreeAsync);

CUresult cuArrayCreate(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *descriptor)
{
    return driver_take_here((uint64_t *)array, 1, 0);
}

CUresult cuArray3DCreate(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *descriptor)
{
    return driver_take_here((uint64_t *)array, 1, 0);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *descriptor,
                                unsigned levels)
{
    return driver_take_here((uint64_t *)array, 1, 0);
}

CUresult cuArrayDestroy(CUarray array)
{
    return driver_give((uintptr_t)array);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    return driver_give((uintptr_t)array);
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
    return driver_take((uint64_t *)&parameters->dptr, parameters->bytesize,
                       device_of(&parameters->poolProps.location), NULL);
}

CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                               size_t count, CUdeviceptr address)
{
    return driver_give(address);
}

static CUresult add_node(CUgraphNodeParams *any)
{
    if (any->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return driver_give(any->free.dptr);
    return driver_take((uint64_t *)&any->alloc.dptr, any->alloc.bytesize,
                       device_of(&any->alloc.poolProps.location), NULL);
}

#undef cuGraphAddNode
CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *any)
{
    return add_node(any);
}

/* Another function, as in NVIDIA's driver, and no alias. */
CUresult cuGraphAddNode_v3(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *any)
{
    return add_node(any);
}

/* A handle is the address of a block. It is free for reuse as soon as it is released, and a retain
 * gives the handle that was mapped last. */
static CUmemGenericAllocationHandle last_mapped;

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    return driver_take((uint64_t *)handle, bytes, device_of(&properties->location), NULL);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return driver_give(handle);
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    last_mapped = handle;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    *handle = last_mapped;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    static CUdeviceptr next = 1ULL << 44;
    *address = next;
    next += bytes;
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    *graph = (CUgraph)1;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    static uintptr_t last;
    *stream = (CUstream)(last += 0x100);
    return CUDA_SUCCESS;
}
