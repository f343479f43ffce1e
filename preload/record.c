/* Events at the level of CUDA, and the blocks of allocators that need no more. */
#include "preload/record.h"

#include "preload/python/python.h"
#include "preload/session.h"

const struct framework *const frameworks[] = {FRAMEWORKS(FRAMEWORK_ROW)};

/* A reading that came before the device's first event. */
static struct waiting_reading {
    uint64_t free_bytes, process_bytes;
    bool is_set;
} waiting_readings[TRACE_MAX_DEVICES];

bool record_is_wanted(void)
{
    return tracing_is_on() && !this_thread.is_inside;
}

static uint32_t thread_flags(void)
{
    uint32_t flags = 0;
    FOR_EACH_FRAMEWORK_WITH (row, thread_flags)
        flags |= (*row)->thread_flags();
    return flags;
}

static uint32_t thread_caller(void)
{
    uint32_t caller = 0;
    FOR_EACH_FRAMEWORK_WITH (row, thread_caller)
        caller = caller ?: (*row)->thread_caller();
    return caller;
}

const struct framework *record_allocator(void)
{
    FOR_EACH_FRAMEWORK_WITH (row, is_at_work)
        if ((*row)->is_at_work())
            return *row;
    return this_thread.allocator;
}

#define ASLEEP_AT(segment) ((segment) + 1)

#define CAPTURE_STACK(device) stack_capture(&(device)->stacks, STACK_ORIGIN(), thread_caller())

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
        struct moment moment = moment_now(device, thread_flags());
        write_waiting_reading(device, &moment);
    }
}

static uint64_t within_limit(uint64_t bytes)
{
    return bytes < TRACE_MAX_BLOCK ? bytes : TRACE_MAX_BLOCK;
}

static void describe_pinned(struct shape_key *shape)
{
    FOR_EACH_FRAMEWORK_WITH (row, describe_pinned)
        (*row)->describe_pinned(shape);
}

/* Not inlined, because the stack starts here. */
static __attribute__((noinline)) void record_cuda(const struct cuda_memory *memory, bool is_refused)
{
    ENTER_DEVICE(device, memory->device, DEVICE_ALWAYS);
    if (!device)
        return;
    struct moment moment = moment_now(device, thread_flags());
    struct captured_stack stack = CAPTURE_STACK(device);
    if (this_thread.allocator)
        stack.number = stack_capture_native(&device->stacks, STACK_ORIGIN(),
                                            this_thread.allocator->place_block(device).stack);
    bool is_pinned = memory->kind == TRACE_MEMORY_PINNED_HOST;
    const struct framework *owner = is_pinned ? NULL
                                    : stack.allocator && memory->bytes
                                        ? frameworks[stack.allocator - 1]
                                        : record_allocator();
    struct site site = {
        .bytes = within_limit(memory->bytes),
        .stream = memory->stream,
        .context = memory->context,
        .stack = stack.number,
        .memory = memory->kind,
        .layer = is_pinned ? TRACE_LAYER_HOST
                 : owner   ? owner->segments
                           : TRACE_LAYER_CUDA,
    };
    struct shape_key shape = {.requested = site.bytes, .rank = -1};
    if (owner && owner->describe_segment)
        owner->describe_segment(device, &moment, &site, &shape);
    if (is_pinned)
        describe_pinned(&shape);
    write_waiting_reading(device, &moment);
    if (device->events.layers[TRACE_LAYER_ASLEEP].bytes && !is_refused)
        events_free(&device->events, &moment, SPACE_CUDA, ASLEEP_AT(memory->address), 0);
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
                                               site->bytes,   site->stream, site->context,
                                               false};
    uint32_t stack = 0;
    FOR_EACH_FRAMEWORK_WITH (row, segment_goes)
        if (site->layer == (*row)->segments && (*row)->segment_goes(device, freeing->address))
            stack = CAPTURE_STACK(device).number;
    struct moment moment =
        moment_now(device, thread_flags() | (python_is_collecting() ? TRACE_IN_COLLECTOR : 0));
    if (device->events.layers[TRACE_LAYER_ASLEEP].bytes && freeing->space == SPACE_CUDA)
        events_free(&device->events, &moment, SPACE_CUDA, ASLEEP_AT(freeing->address), 0);
    return events_free(&device->events, &moment, freeing->space, freeing->address, stack);
}

bool record_cuda_free(int device, uint64_t address, struct cuda_memory *freed)
{
    return session_visit_devices(device, free_if_live,
                                 &(struct freeing){SPACE_CUDA, address, freed});
}

static bool sleep_if_segment(struct device *device, void *data)
{
    uint64_t address = *(const uint64_t *)data;
    const struct known_site *known = events_find(&device->events, SPACE_CUDA, address);
    bool is_segment = false;
    /* The pages of an expandable segment are virtual, and only their allocator unmaps them. */
    FOR_EACH_FRAMEWORK_WITH (row, is_at_work)
        is_segment |= known && known->site.layer == (*row)->segments &&
                      known->site.memory != TRACE_MEMORY_VIRTUAL && !(*row)->is_at_work() &&
                      events_have_seen(&device->events, (*row)->tensors);
    if (!is_segment || events_find(&device->events, SPACE_CUDA, ASLEEP_AT(address)))
        return is_segment;
    struct site site = {.bytes = known->site.bytes, .layer = TRACE_LAYER_ASLEEP};
    site.stack = CAPTURE_STACK(device).number;
    struct moment moment = moment_now(device, thread_flags());
    events_alloc(&device->events, &moment, ASLEEP_AT(address), &site,
                 &(struct shape_key){.rank = -1}, NULL);
    return true;
}

bool record_sleep(int device, uint64_t address)
{
    return session_visit_devices(device, sleep_if_segment, &address);
}

bool record_wake(int device, uint64_t address)
{
    return record_cuda_free(device, ASLEEP_AT(address), NULL);
}

bool record_has_asleep(int index)
{
    ENTER_DEVICE(device, index, DEVICE_IF_USED);
    return device && device->events.layers[TRACE_LAYER_ASLEEP].bytes;
}

void record_context_create(int index, uint64_t bytes)
{
    ENTER_DEVICE(device, index, DEVICE_ALWAYS);
    if (!device)
        return;
    struct moment moment = moment_now(device, thread_flags());
    uint32_t stack = CAPTURE_STACK(device).number;
    events_record(&device->events, &moment, TRACE_CONTEXT_CREATE,
                  FIELDS(stack_in_file(stack), within_limit(bytes)));
    write_waiting_reading(device, &moment);
}

static bool free_context(struct device *device, void *context)
{
    struct moment moment = moment_now(device, thread_flags());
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
    struct moment moment = moment_now(device, thread_flags());
    uint32_t stack = CAPTURE_STACK(device).number;
    events_record(&device->events, &moment, TRACE_CONTEXT_DESTROY, FIELDS(stack_in_file(stack)));
}

void record_event_recorded(const void *event, const void *caller)
{
    FOR_EACH_FRAMEWORK_WITH (row, event_recorded)
        (*row)->event_recorded(event, caller);
}

void record_event_done(const void *event)
{
    FOR_EACH_FRAMEWORK_WITH (row, event_done)
        (*row)->event_done(event);
}

__attribute__((noinline)) void record_tensor(const struct framework *framework,
                                             const struct tensor_block *block)
{
    ENTER_DEVICE(device, block->device, DEVICE_ALWAYS);
    if (!device)
        return;
    struct moment moment = moment_now(device, 0);
    struct placement place = framework->place_block(device);
    struct site site = {
        .bytes = within_limit(block->bytes),
        .stack = stack_capture_native(&device->stacks, STACK_ORIGIN(), place.stack),
        .module = place.module,
        .grad = place.grad,
        .layer = framework->tensors,
    };
    struct shape_key shape = {.requested = within_limit(block->requested),
                              .dims = block->dims,
                              .rank = block->rank,
                              .dtype = block->dtype};
    write_waiting_reading(device, &moment);
    if (!block->address)
        events_failed(&device->events, &moment, &site, &shape);
    else
        events_alloc(&device->events, &moment, block->address, &site, &shape, NULL);
}

void record_tensor_free(const struct framework *framework, int device, uint64_t address)
{
    session_visit_devices(device, free_if_live,
                          &(struct freeing){space_of(framework->tensors), address, NULL});
}
