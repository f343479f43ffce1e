#include "preload/torch/deferred.h"

#include <stdlib.h>
#include <string.h>

#include "preload/record.h"
#include "preload/torch/autograd.h"
#include "preload/torch/library.h"

/* A block that more streams use is taken as back when these are done. */
#define MAX_STREAMS_OF_BLOCK 16

static THREAD_LOCAL const void *recorded_events[MAX_STREAMS_OF_BLOCK];
static unsigned awaited_event_count;

/* The allocator's library also records events for Tensor.wait_stream() and the autograd engine.
 * Those functions are exported, so they have names even where the allocator's have been stripped.
 */
static bool is_allocator_by_name(const void *caller)
{
    UNDISTURBED();
    struct native_place *place = malloc(sizeof *place);
    bool is_allocator = place && module_describe((uintptr_t)caller - 1, place) &&
                        (!*place->symbol || strstr(place->symbol, "DeviceCachingAllocator"));
    free(place);
    return is_allocator;
}

static bool is_allocator(const void *caller)
{
    /*     caller | whether it is the allocator (1 bit) */
    static uintptr_t verdicts[32];
    if (!ACQUIRE(torch_library.is_attached) ||
        !range_has(torch_library.allocator_code, (uintptr_t)caller))
        return false;
    size_t i = 0;
    for (uintptr_t verdict; i + 1 < LENGTH_OF(verdicts) && (verdict = ACQUIRE(verdicts[i])); i++)
        if (verdict >> 1 == (uintptr_t)caller)
            return verdict & 1;
    bool result = is_allocator_by_name(caller);
    PUBLISH(verdicts[i], (uintptr_t)caller << 1 | result);
    return result;
}

void deferred_event_recorded(const void *event, const void *caller)
{
    if (event && record_is_wanted() && is_allocator(caller) &&
        torch_thread.recorded_event_count < MAX_STREAMS_OF_BLOCK)
        recorded_events[torch_thread.recorded_event_count++] = event;
}

bool deferred_begin(struct device *device, uint64_t address)
{
    struct torch_device *torch = &torch_devices[device->index];
    uint32_t count = torch_thread.recorded_event_count;
    torch_thread.recorded_event_count = 0;
    struct map_entry *block =
        map_find(&torch->deferred, address) ?: map_add(&torch->deferred, address, 0);
    if (!block)
        return tracing_fail_for_memory();
    block->value = count;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t key = (uintptr_t)recorded_events[i];
        struct map_entry *event = map_find(&torch->events, key);
        if (!event) {
            if (!(event = map_add(&torch->events, key, 0)))
                return tracing_fail_for_memory();
            __atomic_fetch_add(&awaited_event_count, 1, __ATOMIC_RELEASE);
        }
        *event = (struct map_entry){key, (uint32_t)address, (uint32_t)(address >> 32)};
    }
    return true;
}

static bool complete_if_awaited(struct device *device, void *handle)
{
    struct torch_device *torch = &torch_devices[device->index];
    struct map_entry *event = map_find(&torch->events, (uintptr_t)handle);
    if (!event)
        return false;
    uint64_t address = (uint64_t)event->extra << 32 | event->value;
    map_remove(&torch->events, event);
    __atomic_fetch_sub(&awaited_event_count, 1, __ATOMIC_RELEASE);
    struct map_entry *block = map_find(&torch->deferred, address);
    if (block && !--block->value) {
        map_remove(&torch->deferred, block);
        struct moment moment = moment_now(device, autograd_flags());
        events_completed(&device->events, &moment, address);
    }
    return true;
}

void deferred_event_done(const void *event)
{
    /* After a graph capture the allocator records events for blocks that were freed during it, and
     * no free follows. Looking at any event means that it is past that. */
    torch_thread.recorded_event_count = 0;
    if (event && ACQUIRE(awaited_event_count))
        session_visit_devices(torch_thread.last_device, complete_if_awaited, (void *)event);
}
