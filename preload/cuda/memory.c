/* Linear, pitched, managed, stream-ordered and pinned host memory. */
#include "preload/cuda/memory.h"

#include "preload/cuda/device.h"
#include "preload/cuda/driver.h"

/* CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN, which headers before CUDA 13.4 lack. The lowest byte
 * of its `id` is the device, and the next one is the domain. */
#define LOCATION_LOCALITY_DOMAIN 6

struct cuda_memory memory_at(const CUmemLocation *location, enum trace_memory kind, uint64_t bytes)
{
    struct cuda_memory memory = {.device = location->id, .kind = kind, .bytes = bytes};
    if ((int)location->type == LOCATION_LOCALITY_DOMAIN) {
        memory.device &= 0xff;
    } else if (location->type != CU_MEM_LOCATION_TYPE_DEVICE) {
        memory.device = driver_current().device;
        memory.kind = TRACE_MEMORY_PINNED_HOST;
    }
    return memory;
}

static void record_result(int result, const struct cuda_memory *memory)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        device_refused(memory, 0);
    else if (result == CUDA_SUCCESS && memory->address && memory->bytes)
        device_allocated(memory);
}

static uint64_t stored_address(const struct call *call, int result)
{
    const uint64_t *address = call->args[0].pointer;
    return result == CUDA_SUCCESS && address ? *address : 0;
}

static int finish_in_context(int result, struct cuda_memory memory)
{
    struct current current = driver_current();
    memory.device = current.device;
    memory.context = current.context;
    record_result(result, &memory);
    return result;
}

int finish_allocation(const struct call *call, int result, struct cuda_memory memory)
{
    memory.address = stored_address(call, result);
    return finish_in_context(result, memory);
}

int free_around_call(struct call *call, uint64_t address)
{
    struct cuda_memory freed;
    bool was_live = address && record_cuda_free(-1, address, &freed);
    int result = call_real(call);
    /* A free is refused during a capture, for one. At exit, the memory went with the driver. */
    if (was_live && result != CUDA_SUCCESS && result != CUDA_ERROR_DEINITIALIZED)
        record_cuda_alloc(&freed);
    return result;
}

/* (address, ...) */
int on_free(struct call *call)
{
    return free_around_call(call, call->args[0].number);
}

/* (&address, bytes, ...) */
static int allocate(struct call *call, enum trace_memory kind)
{
    struct cuda_memory memory = {.kind = kind, .bytes = call->args[1].number};
    return finish_allocation(call, call_real(call), memory);
}

int on_alloc(struct call *call)
{
    return allocate(call, TRACE_MEMORY_LINEAR);
}

int on_alloc_managed(struct call *call)
{
    return allocate(call, TRACE_MEMORY_MANAGED);
}

int on_alloc_host(struct call *call)
{
    return allocate(call, TRACE_MEMORY_PINNED_HOST);
}

/* (&address, &pitch, width, height, ...) */
int on_alloc_pitched(struct call *call)
{
    const size_t *pitch = call->args[1].pointer;
    int result = call_real(call);
    uint64_t row = result == CUDA_SUCCESS && pitch ? *pitch : call->args[2].number;
    struct cuda_memory memory = {.kind = TRACE_MEMORY_PITCHED, .bytes = row * call->args[3].number};
    return finish_allocation(call, result, memory);
}

/* (address, bytes, flags) */
int on_register_host(struct call *call)
{
    struct cuda_memory memory = {.kind = TRACE_MEMORY_PINNED_HOST,
                                 .address = call->args[0].number,
                                 .bytes = call->args[1].number};
    return finish_in_context(call_real(call), memory);
}

/* The stream or the pool decides where the memory lies, and not the current context. */
static void locate_in_pool(struct cuda_memory *memory)
{
    unsigned type;
    int device;
    if (DRIVER(cuPointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory->address) ==
            CUDA_SUCCESS &&
        type == CU_MEMORYTYPE_HOST)
        memory->kind = TRACE_MEMORY_PINNED_HOST;
    else if (DRIVER(cuPointerGetAttribute, &device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                    memory->address) == CUDA_SUCCESS &&
             device >= 0)
        memory->device = device;
}

/* A pool belongs to the device, so its memory names no context and outlives a reset. */
static int allocate_on_stream(struct call *call, CUstream stream)
{
    if (!stream && call->hook->default_stream == PER_THREAD)
        stream = CU_STREAM_PER_THREAD;
    int result = call_real(call);
    struct cuda_memory memory = {.device = driver_current().device,
                                 .kind = TRACE_MEMORY_STREAM_ORDERED,
                                 .address = stored_address(call, result),
                                 .bytes = call->args[1].number,
                                 .stream = stream};
    if (memory.address && driver_stream_is_capturing(stream))
        memory.kind = TRACE_MEMORY_GRAPH;
    else if (memory.address)
        locate_in_pool(&memory);
    record_result(result, &memory);
    return result;
}

/* (&address, bytes, stream) */
int on_alloc_async(struct call *call)
{
    return allocate_on_stream(call, call->args[2].pointer);
}

/* (&address, bytes, pool, stream) */
int on_alloc_from_pool(struct call *call)
{
    return allocate_on_stream(call, call->args[3].pointer);
}
