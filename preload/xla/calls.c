#include "preload/xla/calls.h"

#include <stdio.h>

#include "preload/base/hash.h"
#include "preload/session.h"

#define REMEMBERED_WORK 100000
#define LONGEST_NAME 512

static struct calls {
    struct lock lock, work_lock;
    struct call *newest;
    struct map work; /* stacks, by their caller and name */
    unsigned work_generation;
} calls;

static THREAD_LOCAL struct call *own_call;

void calls_forget_parent(void)
{
    calls = (struct calls){0};
    for (struct call *call = own_call; call; call = call->outer)
        call->place = (struct placement){0};
}

static bool capture_place(struct device *device, void *place)
{
    struct captured_stack stack = stack_capture_frames(&device->stacks);
    *(struct placement *)place =
        (struct placement){.stack = stack.number, .module = stack_module(stack)};
    return true;
}

struct placement place_of_thread(void)
{
    struct placement place = {0};
    session_visit_devices(0, capture_place, &place);
    return place;
}

uint32_t stack_with_work(uint32_t stack, const char *kind, const char *name, size_t length)
{
    uint64_t key = hash_key(hash_text(hash_pair(stack, (uintptr_t)kind), name, length));
    HOLD(&calls.work_lock);
    if (calls.work_generation != ACQUIRE(overflow_generation)) {
        calls.work_generation = ACQUIRE(overflow_generation);
        map_deinit(&calls.work);
    }
    const struct map_entry *known = map_find(&calls.work, key);
    if (known)
        return known->value;
    char text[LONGEST_NAME];
    snprintf(text, sizeof text, "%.*s", (int)(length < sizeof text ? length : sizeof text), name);
    stack = define_stack(stack, define_native_frame(text, kind, 0));
    map_add_within(&calls.work, REMEMBERED_WORK, key, stack);
    return stack;
}

struct call_record {
    enum trace_layer layer;
    uint32_t stack;
    const char *name;
    unsigned flags;
};

static bool write_call(struct device *device, void *data)
{
    const struct call_record *call = data;
    struct moment moment = moment_now(device, 0);
    events_call(&device->events, &moment, call->layer, call->stack, define_text(call->name),
                call->flags);
    return false;
}

void call_record(const struct framework *framework, uint32_t stack, const char *name,
                 unsigned flags)
{
    session_visit_devices(0, write_call,
                          &(struct call_record){framework->tensors, stack, name, flags});
}

void call_begin(struct call *call, const char *name, unsigned flags)
{
    uint8_t grad = call->place.grad;
    call->place = place_of_thread();
    call->place.grad = grad;
    if (call->is_function)
        call_record(call->framework, call->place.stack, name, flags);
    call->outer = own_call;
    own_call = call;
    HOLD(&calls.lock);
    call->older = calls.newest;
    calls.newest = call;
}

void call_end(struct call *call)
{
    own_call = call->outer;
    if (call->is_function)
        call_record(call->framework, 0, NULL, TRACE_CALL_RETURNS);
    HOLD(&calls.lock);
    struct call **link = &calls.newest;
    while (*link && *link != call)
        link = &(*link)->older;
    if (*link)
        *link = call->older;
}

bool call_look(const struct framework *framework, void (*look)(const struct call *call, void *data),
               void *data)
{
    if (own_call && own_call->framework == framework) {
        look(own_call, data);
        return true;
    }
    if (python_frames_hash())
        return false;
    /* A single operator mostly runs on its caller's thread, so a function is the likelier owner. */
    HOLD(&calls.lock);
    const struct call *found = NULL;
    for (const struct call *call = calls.newest; call; call = call->older)
        if (call->framework == framework && (!found || call->is_function > found->is_function))
            found = call;
    if (found)
        look(found, data);
    return found;
}
