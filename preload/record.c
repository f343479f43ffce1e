/* Events at the level of CUDA, and TensorFlow's. */
#include "preload/record.h"

#include "preload/python/python.h"
#include "preload/session.h"
#include "preload/torch/autograd.h"
#include "preload/torch/request.h"
#include "preload/torch/settings.h"

/* A reading that came before the device's first event. */
static struct waiting_reading {
    uint64_t free_bytes, process_bytes;
    bool is_set;
} waiting_readings[TRACE_MAX_DEVICES];

bool record_is_wanted(void)
{
    return tracing_is_on() && !this_thread.is_inside;
}

static void write_waiting_reading(struct device *device, const struct moment *moment)
{
    struct waiting_reading *reading = &waiting_readings[device->index];
    if (UNLIKELY(ACQUIRE(reading->is_set))) {
        PUBLISH(reading->is_set, false);
        events_record(&device->events, moment, TRACE_DEVICE_MEMORY,
                      FIELDS(ACQUIRE(reading->free_bytes), ACQUIRE(reading->process_bytes)));
    }
}

void record_device_memory(int index, uint64_t free_bytes, uint64_t process_bytes)
{
    if (index < 0 || index >= TRACE_MAX_DEVICES)
        return;
    PUBLISH(waiting_readings[index].free_bytes, free_bytes);
    PUBLISH(waiting_readings[index].process_bytes, process_bytes);
    PUBLISH(waiting_readings[index].is_set, true);
    ENTER_DEVICE(device, index, DEVICE_IF_USED);
    if (device) {
        struct moment moment = moment_now(device, autograd_flags());
        write_waiting_reading(device, &moment);
    }
}

static uint64_t within_limit(uint64_t bytes)
{
    return bytes < TRACE_MAX_BLOCK ? bytes : TRACE_MAX_BLOCK;
}

/* Not inlined, because the stack starts here. */
static __attribute__((noinline)) void record_cuda(const struct cuda_memory *memory, bool is_refused)
{
    ENTER_DEVICE(device, memory->device, DEVICE_ALWAYS);
    if (!device)
        return;
    struct moment moment = moment_now(device, autograd_flags());
    struct captured_stack stack = stack_capture(&device->stacks, STACK_ORIGIN(), autograd_caller());
    struct site site = {
        .bytes = within_limit(memory->bytes),
        .stream = memory->stream,
        .context = memory->context,
        .stack = stack.number,
        .memory = memory->kind,
        .layer = memory->kind == TRACE_MEMORY_PINNED_HOST       ? TRACE_LAYER_HOST
                 : stack.is_in_torch_allocator && memory->bytes ? TRACE_LAYER_TORCH_SEGMENT
                 : this_thread.tensorflow_depth                 ? TRACE_LAYER_TENSORFLOW_SEGMENT
                                                                : TRACE_LAYER_CUDA,
    };
    struct shape_key shape = {.requested = site.bytes, .rank = -1};
    if (site.layer == TRACE_LAYER_TORCH_SEGMENT) {
        this_thread.last_device = device->index;
        settings_write_if_changed(device, &moment);
        request_describe(device, &site, &shape);
    }
    write_waiting_reading(device, &moment);
    if (is_refused)
        events_failed(&device->events, &moment, &site, &shape);
    else
        events_alloc(&device->events, &moment, memory->address, &site, &shape, stack.hint);
}

void record_cuda_alloc(const struct cuda_memory *memory)
{
    record_cuda(memory, false);
}

void record_cuda_refused(const struct cuda_memory *memory)
{
    record_cuda(memory, true);
}

struct freeing {
    enum address_space space;
    uint64_t address;
    struct cuda_memory *freed;
};

static bool free_if_live(struct device *device, void *data)
{
    const struct freeing *freeing = data;
    const struct known_site *known = events_find(&device->events, freeing->space, freeing->address);
    if (!known)
        return false;
    const struct site *site = &known->site;
    if (freeing->freed)
        *freeing->freed = (struct cuda_memory){device->index, site->memory, freeing->address,
                                               site->bytes,   site->stream, site->context};
    if (site->layer == TRACE_LAYER_TORCH_SEGMENT && this_thread.request)
        request_remember_storage(device, SPACE_CUDA, freeing->address);
    /* Why a segment went tells empty_cache() from a flush for want of memory. */
    uint32_t stack = 0;
    if (site->layer == TRACE_LAYER_TORCH_SEGMENT &&
        events_have_seen(&device->events, TRACE_LAYER_TORCH_TENSOR))
        stack = stack_capture(&device->stacks, STACK_ORIGIN(), autograd_caller()).number;
    struct moment moment =
        moment_now(device, autograd_flags() | (python_is_collecting() ? TRACE_IN_COLLECTOR : 0));
    return events_free(&device->events, &moment, freeing->space, freeing->address, stack);
}

bool record_cuda_free(int device, uint64_t address, struct cuda_memory *freed)
{
    return session_visit_devices(device, free_if_live,
                                 &(struct freeing){SPACE_CUDA, address, freed});
}

void record_context_create(int index, uint64_t bytes)
{
    ENTER_DEVICE(device, index, DEVICE_ALWAYS);
    if (!device)
        return;
    struct moment moment = moment_now(device, autograd_flags());
    uint32_t stack = stack_capture(&device->stacks, STACK_ORIGIN(), autograd_caller()).number;
    events_record(&device->events, &moment, TRACE_CONTEXT_CREATE,
                  FIELDS(stack_in_file(stack), within_limit(bytes)));
    write_waiting_reading(device, &moment);
}

static bool free_context(struct device *device, void *context)
{
    struct moment moment = moment_now(device, autograd_flags());
    events_free_context(&device->events, &moment, context);
    return false;
}

void record_context_destroy(int index, const void *context)
{
    if (context)
        session_visit_devices(index, free_context, (void *)context);
    ENTER_DEVICE(device, index, DEVICE_IF_USED);
    if (!device)
        return;
    struct moment moment = moment_now(device, autograd_flags());
    uint32_t stack = stack_capture(&device->stacks, STACK_ORIGIN(), autograd_caller()).number;
    events_record(&device->events, &moment, TRACE_CONTEXT_DESTROY, FIELDS(stack_in_file(stack)));
}

void record_tensorflow_enter(void)
{
    this_thread.tensorflow_depth++;
}

void record_tensorflow_leave(void)
{
    this_thread.tensorflow_depth--;
}

static __attribute__((noinline)) void record_tensorflow(const struct tensorflow_block *block,
                                                        bool has_failed)
{
    ENTER_DEVICE(device, block->device, DEVICE_ALWAYS);
    if (!device)
        return;
    struct moment moment = moment_now(device, 0);
    struct site site = {
        .bytes = within_limit(block->bytes),
        .stack = stack_capture(&device->stacks, STACK_ORIGIN(), 0).number,
        .layer = TRACE_LAYER_TENSORFLOW_TENSOR,
    };
    struct shape_key shape = {.requested = within_limit(block->requested),
                              .dims = block->dims,
                              .rank = block->rank,
                              .dtype = block->dtype};
    write_waiting_reading(device, &moment);
    if (has_failed)
        events_failed(&device->events, &moment, &site, &shape);
    else
        events_alloc(&device->events, &moment, block->address, &site, &shape, NULL);
}

void record_tensorflow_alloc(const struct tensorflow_block *block)
{
    record_tensorflow(block, false);
}

void record_tensorflow_out_of_memory(const struct tensorflow_block *block)
{
    record_tensorflow(block, true);
}

void record_tensorflow_free(int device, uint64_t address)
{
    session_visit_devices(device, free_if_live, &(struct freeing){SPACE_TENSORFLOW, address, NULL});
}
