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

struct block_report {
    uint64_t address; /* 0 for a failure */
    int64_t bytes, allocated, reserved;
    int device;
};

/* Returns whether more is being kept than at the last census. */
static __attribute__((noinline, flatten)) bool record_block(const struct block_report *report)
{
    ENTER_DEVICE(device, report->device, DEVICE_ALWAYS);
    if (UNLIKELY(!device))
        return false;
    events_expect(&device->events, SPACE_TORCH, report->address);
    struct torch_request *request = torch_thread.request;
    struct site site = {
        .bytes =
            (uint64_t)report->bytes < TRACE_MAX_BLOCK ? (uint64_t)report->bytes : TRACE_MAX_BLOCK,
        .layer = TRACE_LAYER_TORCH_TENSOR,
    };
    struct shape_key shape = {.rank = -1};
    request_describe(device, &site, &shape);
    if (UNLIKELY(shape.requested > site.bytes))
        shape = (struct shape_key){.rank = -1};
    struct moment moment = moment_now(device, autograd_flags());
    const uintptr_t *origin = LIKELY(request) ? request->origin : STACK_ORIGIN();
    struct captured_stack stack = stack_capture(&device->stacks, origin, autograd_caller());
    site.stack = stack.number;
    site.module = stack_module(stack);
    if (LIKELY(request)) {
        request->is_taken = true;
        request->address = report->address;
    }
    torch_thread.last_device = report->device;
    torch_thread.recorded_event_count = 0;

    settings_write_if_changed(device, &moment);
    if (LIKELY(report->address))
        events_alloc(&device->events, &moment, report->address, &site, &shape, stack.hint);
    else
        events_failed(&device->events, &moment, &site, &shape);
    events_totals(&device->events, report->allocated, report->reserved);
    if (torch_thread.cast_source && report->address)
        events_cast(&device->events, torch_thread.cast_source);
    torch_thread.cast_source = 0;
    if (UNLIKELY(shape.rank < 0 && !shape.number))
        savers_note_scratch(device, report->address);
    struct growth_watch *growth = &torch_devices[device->index].growth;
    if (LIKELY(report->address))
        return growth_is_due(growth, (uint64_t)report->allocated, site.bytes);
    growth_watch_see_failure(growth);
    return false;
}

static __attribute__((noinline, flatten)) void record_free(const struct block_report *report)
{
    ENTER_DEVICE(device, report->device, DEVICE_IF_USED);
    if (UNLIKELY(!device))
        return;
    events_expect(&device->events, SPACE_TORCH, report->address);
    uint32_t flags = autograd_flags() | (python_is_collecting() ? TRACE_IN_COLLECTOR : 0);
    if (UNLIKELY(torch_thread.recorded_event_count) && deferred_begin(device, report->address))
        flags |= TRACE_DEFERS;
    if (UNLIKELY(torch_thread.request))
        request_remember_storage(device, SPACE_TORCH, report->address);
    struct moment moment = moment_now(device, flags);
    events_free(&device->events, &moment, SPACE_TORCH, report->address, 0);
    events_totals(&device->events, report->allocated, report->reserved);
}

EXPORT void report_memory_hook(word address, int64_t bytes, int64_t allocated, int64_t reserved,
                               word device) __asm__(REPORT_MEMORY);
void report_memory_hook(word address, int64_t bytes, int64_t allocated, int64_t reserved,
                        word device)
{
    if (DEVICE_TYPE(device) == DEVICE_TYPE_CUDA && address) {
        struct block_report report = {address, bytes, allocated, reserved, DEVICE_INDEX(device)};
        if (bytes <= 0)
            record_free(&report);
        else if (UNLIKELY(record_block(&report)))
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
        record_block(&(struct block_report){0, bytes, allocated, reserved, DEVICE_INDEX(device)});
        census_request(TRACE_CENSUS_FAILURE);
    }
    __typeof__(&report_failure_hook) real = REAL(REPORT_FAILURE);
    if (real)
        real(bytes, allocated, reserved, device);
}
