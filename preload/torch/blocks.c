/* Hooks on what PyTorch's allocator tells its profiler: each block, and each failure. They run
 * under the allocator's lock, and mostly without the GIL. */
#include "preload/python/python.h"
#include "preload/torch/abi.h"
#include "preload/torch/autograd.h"
#include "preload/torch/census.h"
#include "preload/torch/deferred.h"
#include "preload/torch/request.h"
#include "preload/torch/savers.h"
#include "preload/torch/settings.h"

#define REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

/* A block has its segment's stream. Asking PyTorch would be a fifteenth of an event's cost. */
static inline bool is_surely_on_default_stream(const struct device *device, uint64_t address,
                                               int64_t reserved)
{
    return address && !torch_devices[device->index].has_side_stream &&
           reserved == device->events.layers[TRACE_LAYER_TORCH_SEGMENT].bytes;
}

/* The address is 0 for a failure. Returns whether more is being kept than at the last census. */
static __attribute__((noinline, flatten)) bool
record_block(uint64_t address, int64_t bytes, int64_t allocated, int64_t reserved, int index)
{
    ENTER_DEVICE(device, index, DEVICE_ALWAYS);
    if (UNLIKELY(!device))
        return false;
    events_expect(&device->events, SPACE_TORCH, address);
    struct torch_request *request = torch_thread.request;
    struct site site = {
        .bytes = (uint64_t)bytes < TRACE_MAX_BLOCK ? (uint64_t)bytes : TRACE_MAX_BLOCK,
        .layer = TRACE_LAYER_TORCH_TENSOR,
    };
    struct shape_key shape = {.rank = -1};
    request_describe(device, &site, &shape);
    if (UNLIKELY(!is_surely_on_default_stream(device, address, reserved)))
        site.stream = request_stream(index);
    if (UNLIKELY(shape.requested > site.bytes))
        shape = (struct shape_key){.rank = -1};
    struct moment moment = moment_now(device, autograd_flags());
    const uintptr_t *origin = LIKELY(request) ? request->origin : STACK_ORIGIN();
    struct captured_stack stack = stack_capture(&device->stacks, origin, autograd_caller());
    site.stack = stack.number;
    site.module = stack_module(stack);
    if (LIKELY(request)) {
        request->is_taken = true;
        request->address = address;
    }
    torch_thread.last_device = index;
    torch_thread.recorded_event_count = 0;

    settings_write_if_changed(device, &moment);
    if (LIKELY(address))
        events_alloc(&device->events, &moment, address, &site, &shape, stack.hint);
    else
        events_failed(&device->events, &moment, &site, &shape);
    events_totals(&device->events, allocated, reserved);
    if (torch_thread.cast_source && address)
        events_cast(&device->events, torch_thread.cast_source);
    torch_thread.cast_source = 0;
    if (UNLIKELY(shape.rank < 0 && !shape.number))
        savers_note_scratch(device, address);
    struct growth_watch *growth = &torch_devices[device->index].growth;
    if (LIKELY(address))
        return growth_is_due(growth, (uint64_t)allocated, site.bytes);
    growth_watch_see_failure(growth);
    return false;
}

static __attribute__((noinline, flatten)) void record_free(uint64_t address, int64_t allocated,
                                                           int64_t reserved, int index)
{
    ENTER_DEVICE(device, index, DEVICE_IF_USED);
    if (UNLIKELY(!device))
        return;
    uint32_t flags = autograd_flags() | (python_is_collecting() ? TRACE_IN_COLLECTOR : 0);
    if (UNLIKELY(torch_thread.recorded_event_count) && deferred_begin(device, address))
        flags |= TRACE_DEFERS;
    if (UNLIKELY(torch_thread.request))
        request_remember_storage(device, SPACE_TORCH, address);
    struct moment moment = moment_now(device, flags);
    events_free(&device->events, &moment, SPACE_TORCH, address, 0);
    events_totals(&device->events, allocated, reserved);
}

EXPORT void report_memory_hook(word address, int64_t bytes, int64_t allocated, int64_t reserved,
                               word device) __asm__(REPORT_MEMORY);
void report_memory_hook(word address, int64_t bytes, int64_t allocated, int64_t reserved,
                        word device)
{
    if (DEVICE_TYPE(device) == DEVICE_TYPE_CUDA && address) {
        if (bytes <= 0)
            record_free(address, allocated, reserved, DEVICE_INDEX(device));
        else if (UNLIKELY(record_block(address, bytes, allocated, reserved, DEVICE_INDEX(device))))
            census_request(TRACE_CENSUS_GROWTH);
    }
    __typeof__(&report_memory_hook) real = REAL(REPORT_MEMORY);
    if (LIKELY(real))
        real(address, bytes, allocated, reserved, device);
}

EXPORT void report_failure_hook(int64_t bytes, int64_t allocated, int64_t reserved,
                                word device) __asm__(REPORT_FAILURE);
void report_failure_hook(int64_t bytes, int64_t allocated, int64_t reserved, word device)
{
    if (DEVICE_TYPE(device) == DEVICE_TYPE_CUDA) {
        record_block(0, bytes, allocated, reserved, DEVICE_INDEX(device));
        census_request(TRACE_CENSUS_FAILURE);
    }
    __typeof__(&report_failure_hook) real = REAL(REPORT_FAILURE);
    if (real)
        real(bytes, allocated, reserved, device);
}
