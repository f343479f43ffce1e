#include "preload/cuda/virtual.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "preload/cuda/device.h"
#include "preload/cuda/hook.h"
#include "preload/cuda/memory.h"
#include "preload/cuda/resolve.h"
#include "preload/thread.h"

struct physical {
    struct cuda_memory memory; /* with no address while it awaits its first mapping */
    uint64_t users;            /* the ranges below that lead here */
    bool is_allocators;
};

/* A mapping's addresses, or a handle's value as a range of one. */
struct range {
    uint64_t start, end;
    uint64_t references; /* above 1 only for a handle that was retained */
    struct physical *physical;
    struct range *next_removed;
};

/* Never held across a call into CUDA or the recorder. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Search trees, since one unmap can span many mappings, and a retain names any address in one. */
static void *handles, *mappings;
static uint64_t awaiting_map[MAX_DEVICES];

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static void enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_lock();
}

uint64_t virtual_bytes_awaiting_map(int device)
{
    return device_is_tracked(device) ? __atomic_load_n(&awaiting_map[device], __ATOMIC_RELAXED) : 0;
}

static void stop_awaiting(const struct cuda_memory *memory)
{
    __atomic_sub_fetch(&awaiting_map[memory->device], memory->bytes, __ATOMIC_RELAXED);
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct range *find_range(void *const *tree, uint64_t start, uint64_t size)
{
    struct range key = {.start = start, .end = start + size};
    struct range **found = tfind(&key, tree, compare_ranges);
    return found ? *found : NULL;
}

/* Adds a range, or a reference to the one that is there. */
static bool add_range(void **tree, uint64_t start, uint64_t size, struct physical *physical)
{
    struct range *range = malloc(sizeof(*range));
    if (!range)
        return false;
    *range = (struct range){start, start + size, 1, physical, NULL};
    struct range **held = tsearch(range, tree, compare_ranges);
    if (held && *held == range) {
        physical->users++;
        return true;
    }
    free(range);
    if (held && (*held)->physical == physical)
        (*held)->references++;
    return false;
}

/* Drops a reference to each range inside the span. Returns those that are gone with it, by
 * rising address; one that was not its memory's last user has `physical` cleared. */
static struct range *remove_ranges(void **tree, uint64_t start, uint64_t size)
{
    struct range *removed = NULL, **last = &removed, *range;
    uint64_t end = start + size;
    while (start < end && (range = find_range(tree, start, end - start))) {
        for (struct range *lower;
             range->start > start && (lower = find_range(tree, start, range->start - start));)
            range = lower;
        bool is_inside = range->start >= start && range->end <= end;
        start = range->end;
        if (!is_inside || --range->references)
            continue;
        tdelete(range, tree, compare_ranges);
        if (--range->physical->users)
            range->physical = NULL;
        *last = range;
        last = &range->next_removed;
    }
    return removed;
}

/* A free is recorded before the real call, as everywhere. These calls refuse only arguments that
 * name nothing whole, or a driver that has shut down, so nothing is put back. */
static int release_around_call(struct call *call, void **tree, uint64_t start, uint64_t size)
{
    enter();
    struct range *removed = remove_ranges(tree, start, size);
    drop_lock();
    /* A library behind our cudaMalloc may have mapped the segment, out of our sight. */
    if (!removed && tree == &mappings)
        record_sleep(-1, start);
    while (removed) {
        struct range *range = removed;
        removed = range->next_removed;
        struct cuda_memory *memory = range->physical ? &range->physical->memory : NULL;
        if (memory && !memory->address)
            stop_awaiting(memory);
        else if (memory && !(memory->is_segment && record_sleep(memory->device, memory->address)))
            record_cuda_free(memory->device, memory->address, NULL);
        free(range->physical);
        free(range);
    }
    return call_real(call);
}

/* Handles' values and mappings' addresses both get reused while the memory lives, so neither can
 * name it. These lie above all real addresses, and never overlap. */
static uint64_t invent_address(uint64_t bytes)
{
    static uint64_t next = UINT64_C(1) << 52;
    return __atomic_fetch_add(&next, bytes, __ATOMIC_RELAXED);
}

/* An allocator whose tensors we see must have its segments recorded where they really lie. */
static bool is_allocators_page(const struct call *call)
{
    bool is_allocator = this_thread.allocator;
    FOR_EACH_FRAMEWORK_WITH (row, allocator_module)
        is_allocator = is_allocator || is_in_module(call->caller, (*row)->allocator_module);
    return is_allocator;
}

static void add_physical(CUmemGenericAllocationHandle handle, struct cuda_memory memory,
                         bool is_allocators)
{
    /* Pages that wake a segment are known only by where they get mapped. */
    bool awaits_map =
        is_allocators || (device_is_tracked(memory.device) && record_has_asleep(memory.device));
    struct physical *physical = malloc(sizeof(*physical));
    if (!physical)
        return;
    memory.address = awaits_map ? 0 : invent_address(memory.bytes);
    *physical = (struct physical){.memory = memory, .is_allocators = is_allocators};
    enter();
    bool added = add_range(&handles, handle, 1, physical);
    drop_lock();
    if (!added)
        free(physical);
    else if (awaits_map)
        __atomic_add_fetch(&awaiting_map[memory.device], memory.bytes, __ATOMIC_RELAXED);
    else
        device_allocated(&memory);
}

/* (&handle, bytes, &properties, flags) */
int on_virtual_create(struct call *call)
{
    const CUmemGenericAllocationHandle *handle = call->args[0].pointer;
    int result = call_real(call);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY)
        return result;
    const CUmemAllocationProp *properties = call->args[2].pointer;
    struct cuda_memory memory =
        memory_at(&properties->location, TRACE_MEMORY_VIRTUAL, call->args[1].number);
    bool is_page = device_is_tracked(memory.device) && is_allocators_page(call);
    /* What a pool's own allocator maps for a framework is, to that framework, one plain segment. */
    if (!is_page && memory.kind == TRACE_MEMORY_VIRTUAL && device_is_tracked(memory.device) &&
        record_allocator()) {
        memory.is_segment = true;
        memory.kind = TRACE_MEMORY_LINEAR;
    }
    if (result == CUDA_SUCCESS) {
        add_physical(*handle, memory, is_page || memory.is_segment);
        return result;
    }
    /* PyTorch now releases the pages that it had made for the same request. */
    uint64_t returning = is_page ? virtual_bytes_awaiting_map(memory.device) : 0;
    memory.bytes += returning;
    device_refused(&memory, returning);
    return result;
}

/* (address, bytes, offset, handle, flags) */
int on_virtual_map(struct call *call)
{
    uint64_t address = call->args[0].number;
    int result = call_real(call);
    if (result != CUDA_SUCCESS)
        return result;
    bool has_woken = record_wake(-1, address);
    struct cuda_memory first_mapped = {0};
    bool is_new = false;
    enter();
    const struct range *handle = find_range(&handles, call->args[3].number, 1);
    struct physical *physical = handle ? handle->physical : NULL;
    if (physical && add_range(&mappings, address, call->args[1].number, physical) &&
        !physical->memory.address) {
        is_new = physical->is_allocators || !has_woken;
        physical->memory.is_segment |= !is_new;
        physical->memory.address =
            physical->is_allocators || has_woken ? address : invent_address(physical->memory.bytes);
        first_mapped = physical->memory;
    }
    drop_lock();
    if (first_mapped.address)
        stop_awaiting(&first_mapped);
    if (is_new)
        device_allocated(&first_mapped);
    return result;
}

/* (&handle, address) */
int on_virtual_retain(struct call *call)
{
    const CUmemGenericAllocationHandle *handle = call->args[0].pointer;
    int result = call_real(call);
    if (result != CUDA_SUCCESS)
        return result;
    enter();
    const struct range *mapping = find_range(&mappings, call->args[1].number, 1);
    if (mapping)
        add_range(&handles, *handle, 1, mapping->physical);
    drop_lock();
    return result;
}

/* (handle) */
int on_virtual_release(struct call *call)
{
    return release_around_call(call, &handles, call->args[0].number, 1);
}

/* (address, bytes) */
int on_virtual_unmap(struct call *call)
{
    return release_around_call(call, &mappings, call->args[0].number, call->args[1].number);
}
