/* Linear, pitched, managed, array and pinned host memory, and questions about pointers. */
#include <string.h>
#include <sys/mman.h>

#include "tools/sim/driver/ledger.h"
#include "tools/sim/driver/regions.h"

#define SMALL_UNIT 512

static CUresult allocate(CUdeviceptr *address, size_t size, enum region_kind kind)
{
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    if (!address || size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (size > SIZE_MAX / 2)
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t unit = size <= DEVICE_PAGE / 2 ? SMALL_UNIT : DEVICE_PAGE;
    struct region region = {
        .size = size,
        /* Managed memory takes none of the device until a kernel touches it. */
        .charged = kind == REGION_MANAGED ? 0 : round_up(size, unit),
        .kind = kind,
        .device = context->device,
        .owner = context,
    };
    LOCKED;
    TRY(region_add(&region, unit));
    *address = region.address;
    return CUDA_SUCCESS;
}

static CUresult release(uintptr_t address, enum region_kind kind)
{
    LOCKED;
    struct region *region = region_at(address);
    if (!region || region->kind != kind)
        return CUDA_ERROR_INVALID_VALUE;
    region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    return allocate(address, size, REGION_LINEAR);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size)
{
    (void)element_size;
    size_t size;
    *pitch = round_up(width, SMALL_UNIT);
    if (__builtin_mul_overflow(*pitch, height, &size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return allocate(address, size, REGION_LINEAR);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    (void)flags;
    return allocate(address, size, REGION_MANAGED);
}

CUresult free_device_memory(CUdeviceptr address)
{
    if (!address)
        return CUDA_SUCCESS;
    struct region *region = region_at(address);
    if (!region || (region->kind != REGION_LINEAR && region->kind != REGION_MANAGED &&
                    region->kind != REGION_POOLED && region->kind != REGION_GRAPH))
        return CUDA_ERROR_INVALID_VALUE;
    if (region->pool)
        pool_take_back(region->pool, region->size);
    region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    TRY(check_unsafe_call());
    LOCKED;
    TRY(free_device_memory(address));
    if (address)
        finish_all_work();
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    CUcontext context;
    TRY(current_context(&context));
    LOCKED;
    if (free_bytes)
        *free_bytes = ledger_free_bytes(context->device);
    if (total_bytes)
        *total_bytes = settings()->memory;
    return CUDA_SUCCESS;
}

static size_t channel_size(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    default:
        return 4;
    }
}

static size_t extent_at(size_t extent, unsigned level)
{
    return extent >> level ?: 1;
}

/* An array's handle is the address of its memory. */
static CUresult create_array(void *handle, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    if (!shape || shape->Width == 0)
        return CUDA_ERROR_INVALID_VALUE;
    bool layered = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    size_t elements = 0;
    for (unsigned level = 0; level < levels && level < 32; level++)
        elements += extent_at(shape->Width, level) * extent_at(shape->Height, level) *
                    extent_at(shape->Depth, layered ? 0 : level);
    CUdeviceptr address;
    TRY(allocate(&address, elements * shape->NumChannels * channel_size(shape->Format),
                 REGION_ARRAY));
    memcpy(handle, &address, sizeof(address));
    return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    CUDA_ARRAY3D_DESCRIPTOR solid = {.Width = shape->Width,
                                     .Height = shape->Height,
                                     .Format = shape->Format,
                                     .NumChannels = shape->NumChannels};
    return create_array(array, &solid, 1);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return create_array(array, shape, 1);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    return create_array(array, shape, levels ?: 1);
}

CUresult cuArrayDestroy(CUarray array)
{
    return release((uintptr_t)array, REGION_ARRAY);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    return release((uintptr_t)array, REGION_ARRAY);
}

static CUresult add_host_region(void *address, size_t size, enum region_kind kind)
{
    CUcontext context;
    TRY(current_context(&context));
    struct region region = {.address = (uintptr_t)address,
                            .size = size,
                            .kind = kind,
                            .device = context->device,
                            .owner = context};
    LOCKED;
    return address && size ? region_add(&region, 1) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags)
{
    (void)flags;
    *address = NULL;
    TRY(check_unsafe_call());
    if (size == 0)
        return CUDA_SUCCESS;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = add_host_region(memory, size, REGION_PINNED);
    if (result == CUDA_SUCCESS)
        *address = memory;
    else
        munmap(memory, size);
    return result;
}

CUresult cuMemAllocHost_v2(void **address, size_t size)
{
    return cuMemHostAlloc(address, size, 0);
}

CUresult cuMemFreeHost(void *address)
{
    return address ? release((uintptr_t)address, REGION_PINNED) : CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags)
{
    (void)flags;
    return add_host_region(address, size, REGION_REGISTERED);
}
ALSO_NAMED(cuMemHostRegister, cuMemHostRegister_v2);

CUresult cuMemHostUnregister(void *address)
{
    return release((uintptr_t)address, REGION_REGISTERED) == CUDA_SUCCESS
               ? CUDA_SUCCESS
               : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *device_address, void *address, unsigned flags)
{
    (void)flags;
    *device_address = (uintptr_t)address;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    LOCKED;
    struct region *region = region_holding(address);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = region->address;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    LOCKED;
    struct region *region = region_holding(address);
    if (!region)
        return CUDA_ERROR_INVALID_VALUE;
    bool on_host = region->kind == REGION_PINNED || region->kind == REGION_REGISTERED;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = region->owner;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(CUdeviceptr *)value = address;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = region->kind == REGION_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = region->device;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = region->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = region->size;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

/* A handle carries the size alone: the importer gets an address, and none of the contents. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    size_t size;
    TRY(cuMemGetAddressRange_v2(NULL, &size, address));
    const uint64_t identity[] = {size, address};
    *handle = (CUipcMemHandle){0};
    memcpy(handle->reserved, identity, sizeof(identity));
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    (void)flags;
    struct region region = {.kind = REGION_IMPORTED};
    TRY(current_context(&region.owner));
    region.device = region.owner->device;
    memcpy(&region.size, handle.reserved, sizeof(region.size));
    LOCKED;
    TRY(region.size ? region_add(&region, DEVICE_PAGE) : CUDA_ERROR_INVALID_VALUE);
    *address = region.address;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    return release(address, REGION_IMPORTED);
}
