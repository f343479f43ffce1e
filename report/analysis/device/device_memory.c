#include "report/analysis/device/device_memory.h"

#include <string.h>

struct stack_usage {
    uint64_t live, peak;
    size_t owner_plus_one;
};

struct tally {
    uint64_t live;
    uint64_t stack_peak; /* of the owner's `stack` */
};

struct walk {
    const struct device_report *device;
    struct device_memory *memory;
    struct device_ledger ledger;
    ARRAY(struct tally) tallies; /* beside memory->owners */
    ARRAY(struct stack_usage) stacks;
    uint64_t highest; /* of contexts and owners together */
    uint32_t sleep_stack;
    bool has_moment, moment_is_now, in_window;
    struct {
        uint64_t bytes;
        uint32_t stack;
    } largest[MEMORY_KIND_COUNT];
};

const char *memory_kind_name(enum memory_kind kind)
{
    static const char *const names[MEMORY_KIND_COUNT] = {
        [MEMORY_LINEAR] = "linear",   [MEMORY_PITCHED] = "pitched",
        [MEMORY_MANAGED] = "managed", [MEMORY_STREAM_ORDERED] = "stream_ordered",
        [MEMORY_VIRTUAL] = "virtual", [MEMORY_ARRAY] = "array",
        [MEMORY_GRAPH] = "graph",     [MEMORY_PINNED_HOST] = "pinned_host",
    };
    return names[kind];
}

const struct owner *main_outsider(const struct device_memory *memory)
{
    const struct owner *largest = NULL;
    uint64_t sum = 0;
    ARRAY_FOREACH (owner, &memory->owners) {
        if (owner->is_outside &&
            owner->bytes > (owner->taker.library ? owner->taker.library->usual_bytes : 0)) {
            largest = largest ?: owner;
            sum += owner->bytes;
        }
    }
    return sum > parts_process(&memory->parts) / 2 ? largest : NULL;
}

static size_t owner_index(struct walk *walk, struct taker taker, bool is_allocator)
{
    struct device_memory *memory = walk->memory;
    for (size_t i = 0; i < memory->owners.count; i++)
        if (memory->owners.items[i].is_allocator == is_allocator &&
            strcmp(memory->owners.items[i].taker.name, taker.name) == 0)
            return i;
    *ARRAY_PUSH(&memory->owners) = (struct owner){.taker = taker, .is_allocator = is_allocator};
    ARRAY_PUSH(&walk->tallies);
    return memory->owners.count - 1;
}

static bool start(void *state, struct device_report *device)
{
    if (device->source->run.is_snapshot)
        return false;
    struct walk *walk = state;
    walk->device = device;
    walk->memory = own(device, xcalloc(1, sizeof *walk->memory));
    walk->ledger = device_ledger_of(device->info);
    if (device->info->framework->name)
        owner_index(walk, taker_named(device->info->framework->name), true);
    return true;
}

static void take_moment(struct walk *walk, bool at_failure)
{
    if (!walk->in_window)
        return;
    struct device_memory *memory = walk->memory;
    memory->at_failure = at_failure;
    memory->parts = walk->ledger.parts;
    memory->asleep = walk->ledger.asleep;
    for (size_t i = 0; i < memory->owners.count; i++) {
        memory->owners.items[i].bytes = walk->tallies.items[i].live;
        memory->owners.items[i].peak =
            MAX(memory->owners.items[i].peak, walk->tallies.items[i].live);
    }
    walk->has_moment = true;
    walk->moment_is_now = !at_failure;
}

static void holdings_changed(struct walk *walk)
{
    uint64_t held = walk->ledger.parts.context + walk->ledger.parts.owned;
    walk->moment_is_now = false;
    if (walk->in_window && (!walk->has_moment || held > walk->highest)) {
        walk->highest = held;
        take_moment(walk, false);
    }
}

static void set_live(struct walk *walk, size_t index, uint64_t live)
{
    walk->tallies.items[index].live = live;
    if (walk->in_window)
        walk->memory->owners.items[index].peak = MAX(walk->memory->owners.items[index].peak, live);
    holdings_changed(walk);
}

static uint64_t after(uint64_t live, const struct event *event, bool is_taken)
{
    return is_taken ? live + event->bytes : less_or_zero(live, event->bytes);
}

static void count_kind(struct walk *walk, enum memory_kind kind, const struct event *event,
                       bool is_taken)
{
    struct kind_usage *usage = &walk->memory->kinds[kind];
    usage->at_end = after(usage->at_end, event, is_taken);
    if (!walk->in_window || !is_taken)
        return;
    usage->allocations += !(event->flags & EVENT_RESTORED);
    usage->peak = MAX(usage->peak, usage->at_end);
    if (event->bytes > walk->largest[kind].bytes) {
        walk->largest[kind].bytes = event->bytes;
        walk->largest[kind].stack = event->stack;
    }
}

/* `held` is the most that the event's stack has held. */
static void count_allocation(struct walk *walk, size_t index, const struct event *event,
                             uint64_t held)
{
    struct owner *owner = &walk->memory->owners.items[index];
    struct tally *tally = &walk->tallies.items[index];
    owner->allocations += walk->in_window && !(event->flags & EVENT_RESTORED);
    owner->largest_allocation = MAX(owner->largest_allocation, event->bytes);
    uint64_t requested = walk->device->catalog->shapes.items[event->shape].requested;
    owner->is_outside |= event->kind == EVENT_CUDA_ALLOC;
    owner->is_pool |= event->kind == EVENT_CUDA_ALLOC && requested && requested < event->bytes;
    const struct origins *origins = walk->device->origins;
    int order = COMPARE(origin_of(origins, event->stack)->user != 0,
                        origin_of(origins, owner->stack)->user != 0);
    if ((order ?: COMPARE(held, tally->stack_peak)) > 0) {
        owner->stack = event->stack;
        tally->stack_peak = held;
    }
}

static void on_library_memory(struct walk *walk, const struct event *event, bool is_taken)
{
    count_kind(walk, event->memory, event, is_taken);
    if (!takes_device_room(event->memory))
        return;
    struct stack_usage *stack = ARRAY_AT(&walk->stacks, event->stack);
    if (!stack->owner_plus_one)
        stack->owner_plus_one =
            owner_index(walk, taker_of(walk->device->catalog, event->stack), false) + 1;
    size_t index = stack->owner_plus_one - 1;
    stack->live = after(stack->live, event, is_taken);
    stack->peak = MAX(stack->peak, stack->live);
    if (is_taken)
        count_allocation(walk, index, event, stack->peak);
    set_live(walk, index, after(walk->tallies.items[index].live, event, is_taken));
}

/* The allocator is the first owner. */
static void on_segment(struct walk *walk, const struct event *event)
{
    bool is_taken = event->kind == EVENT_SEGMENT_ADD;
    if (is_taken || event->kind == EVENT_SEGMENT_REMOVE)
        count_kind(walk, event->flags & EVENT_EXPANDABLE ? MEMORY_VIRTUAL : MEMORY_LINEAR, event,
                   is_taken);
    if (is_taken)
        count_allocation(walk, 0, event, event->bytes);

    if (walk->in_window && walk->ledger.asleep > walk->memory->most_asleep) {
        walk->memory->most_asleep = walk->ledger.asleep;
        walk->sleep_stack = event->stack;
    }
    if (device_ledger_resident(&walk->ledger) != walk->tallies.items[0].live)
        set_live(walk, 0, device_ledger_resident(&walk->ledger));
}

static void on_event(struct walk *walk, const struct event *event)
{
    bool has_allocator = walk->device->info->framework->name;
    if (event->kind > EVENT_FREE)
        device_ledger_apply(&walk->ledger, event);
    switch (event->kind) {
    case EVENT_ALLOC:
    case EVENT_FREE:
        walk->memory->tensor_allocations += event->kind == EVENT_ALLOC;
        if (!has_allocator)
            on_library_memory(walk, event, event->kind == EVENT_ALLOC);
        break;
    case EVENT_CUDA_ALLOC:
    case EVENT_CUDA_FREE:
        on_library_memory(walk, event, event->kind == EVENT_CUDA_ALLOC);
        break;
    case EVENT_SEGMENT_ADD:
    case EVENT_SEGMENT_REMOVE:
    case EVENT_TOTALS:
    case EVENT_SLEEP:
    case EVENT_WAKE:
        if (has_allocator)
            on_segment(walk, event);
        break;
    case EVENT_CONTEXT_CREATE:
        if (!walk->memory->had_context)
            walk->memory->context_stack = event->stack;
        walk->memory->had_context = true;

        holdings_changed(walk);
        break;
    case EVENT_CONTEXT_DESTROY:

        holdings_changed(walk);
        break;
    case EVENT_DEVICE_MEMORY:

        if (walk->moment_is_now)
            take_moment(walk, false);
        break;
    default:
        if (is_failure(event))
            take_moment(walk, true);
        break;
    }
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct walk *walk = state;
    const struct totals *window = &walk->device->model.totals;
    for (size_t i = 0; i < count; i++) {
        uint64_t index = first_index + i;
        walk->in_window = index >= window->first_event && index < window->end_event;
        if (index == window->first_event)
            holdings_changed(walk);
        on_event(walk, &events[i]);
    }
}

COMPARATOR(by_bytes, struct owner, COMPARE(b->bytes, a->bytes)
               ?: COMPARE(b->peak, a->peak) ?: strcmp(a->taker.name, b->taker.name))

static void finish(void *state, struct device_report *device)
{
    struct walk *walk = state;
    struct device_memory *memory = device->memory = walk->memory;
    ARRAY_SORT(&memory->owners, by_bytes);
    while (memory->owners.count && !memory->owners.items[memory->owners.count - 1].peak)
        memory->owners.count--;
    ARRAY_FOREACH (owner, &memory->owners)
        owner->location = location_of(device->source, device->origins, owner->stack);
    for (int kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        memory->kinds[kind].location =
            location_of(device->source, device->origins, walk->largest[kind].stack);
    memory->sleep_location = location_of(device->source, device->origins, walk->sleep_stack);
    if (device->info->is_system_memory) {
        memory->parts.system = memory->parts.other_processes;
        memory->parts.other_processes = 0;
    }
    memory->outside = memory->parts.context;
    ARRAY_FOREACH (owner, &memory->owners)
        memory->outside += owner->is_allocator ? 0 : owner->bytes;
    own(device, memory->owners.items);
    ARRAY_FREE(&walk->tallies);
    ARRAY_FREE(&walk->stacks);
}

const struct analysis device_memory_analysis = {sizeof(struct walk), start, consume, finish, NULL};
