/*
 * Stream-ordered memory. A pool grows in chunks, and at each synchronisation gives back what it
 * holds beyond its release threshold. It never fragments.
 */
#include <stdlib.h>

#include "tools/sim/driver/ledger.h"
#include "tools/sim/driver/regions.h"
#include "tools/sim/driver/stream.h"

#define POOL_CHUNK ((size_t)32 << 20)
#define POOL_UNIT 512

struct CUmemPoolHandle_st {
    CUdevice device;
    uint64_t used, used_high;
    uint64_t reserved, reserved_high;
    uint64_t release_threshold;
    CUmemoryPool next;
};

static CUmemoryPool all_pools;
static CUmemoryPool default_pools[SIM_MAX_GPUS], current_pools[SIM_MAX_GPUS];

static CUresult create_pool(CUmemoryPool *created, CUdevice device)
{
    TRY(check_device(device));
    CUmemoryPool pool = calloc(1, sizeof(*pool));
    if (!pool)
        return CUDA_ERROR_OUT_OF_MEMORY;
    pool->device = device;
    pool->next = all_pools;
    *created = all_pools = pool;
    return CUDA_SUCCESS;
}

static void trim(CUmemoryPool pool, uint64_t keep)
{
    if (keep >= pool->reserved)
        return;
    uint64_t reserved = round_up(keep > pool->used ? keep : pool->used, POOL_CHUNK);
    ledger_refund(pool->device, pool->reserved - reserved);
    pool->reserved = reserved;
}

void pools_shrink(void)
{
    for (CUmemoryPool pool = all_pools; pool; pool = pool->next)
        trim(pool, pool->release_threshold);
}

void pool_take_back(CUmemoryPool pool, size_t size)
{
    pool->used -= size;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream)
{
    if (!address || !pool)
        return CUDA_ERROR_INVALID_VALUE;
    *address = 0;
    if (size == 0)
        return CUDA_SUCCESS;
    if (size > settings()->memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(check_stream_usable(stream));
    LOCKED;
    if (stream_capture_work(stream))
        return graph_allocate(address, size, pool->device);
    uint64_t needed = round_up(pool->used + size, POOL_CHUNK);
    if (needed > pool->reserved) {
        if (!ledger_charge(pool->device, needed - pool->reserved))
            return CUDA_ERROR_OUT_OF_MEMORY;
        pool->reserved = needed;
    }
    struct region region = {
        .size = size, .kind = REGION_POOLED, .device = pool->device, .pool = pool};
    TRY(region_add(&region, POOL_UNIT));
    pool->used += size;
    if (pool->used > pool->used_high)
        pool->used_high = pool->used;
    if (pool->reserved > pool->reserved_high)
        pool->reserved_high = pool->reserved;
    *address = region.address;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    CUcontext context;
    CUmemoryPool pool;
    TRY(cuStreamGetCtx(stream, &context));
    TRY(cuDeviceGetMemPool(&pool, context->device));
    return cuMemAllocFromPoolAsync(address, size, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    TRY(check_stream_usable(stream));
    LOCKED;
    stream_capture_work(stream);
    return free_device_memory(address);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    TRY(check_device(device));
    LOCKED;
    if (!default_pools[device])
        TRY(create_pool(&default_pools[device], device));
    *pool = default_pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    TRY(cuDeviceGetDefaultMemPool(pool, device));
    LOCKED;
    *pool = current_pools[device] ?: *pool;
    return CUDA_SUCCESS;
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool)
{
    TRY(check_device(device));
    LOCKED;
    current_pools[device] = pool;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    LOCKED;
    return create_pool(pool, properties->location.id);
}

/* The structure stays, since allocations may outlive their pool. */
CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    LOCKED;
    if (!pool || pool == default_pools[pool->device])
        return CUDA_ERROR_INVALID_VALUE;
    if (pool == current_pools[pool->device])
        current_pools[pool->device] = NULL;
    pool->release_threshold = 0;
    trim(pool, 0);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep)
{
    LOCKED;
    trim(pool, keep);
    return CUDA_SUCCESS;
}

/* NULL for the attributes that are switches, which the simulation has no use for. */
static uint64_t *counter_of(CUmemoryPool pool, CUmemPool_attribute attribute)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return &pool->release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        return &pool->reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return &pool->reserved_high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        return &pool->used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        return &pool->used_high;
    default:
        return NULL;
    }
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    TRY(check_unsafe_call());
    LOCKED;
    const uint64_t *counter = counter_of(pool, attribute);
    if (counter)
        *(uint64_t *)value = *counter;
    else
        *(int *)value = 1;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value)
{
    LOCKED;
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->release_threshold = *(uint64_t *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
        pool->reserved_high = pool->reserved;
    else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        pool->used_high = pool->used;
    return CUDA_SUCCESS;
}
