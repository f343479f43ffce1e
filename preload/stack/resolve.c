#include "preload/stack/resolve.h"

#include <stdlib.h>
#include <string.h>

#include "preload/base/status.h"
#include "preload/framework.h"
#include "preload/output/definitions.h"
#include "preload/python/python.h"

#define REMEMBERED_FRAMES 24000

/* Too large for the stack of a thread that is not ours. */
struct stack_scratch {
    union {
        struct {
            struct python_frame frames[MAX_PYTHON_FRAMES + 1];
            struct python_place place;
        } python;
        struct {
            struct native_frame frames[MAX_NATIVE_FRAMES];
            slot_check checks[2 * MAX_NATIVE_FRAMES];
            struct native_place place;
        } native;
    };
    struct address_range own_code, interpreter;
};

static struct stack_scratch *scratch_of(struct stack_cache *cache)
{
    if (!cache->scratch && !(cache->scratch = calloc(1, sizeof *cache->scratch)))
        tracing_fail_for_memory();
    return cache->scratch;
}

static bool is_module_method(const struct python_place *place)
{
    FOR_EACH_FRAMEWORK_WITH (row, layer_class)
        if (strstr(place->self_ancestry, (*row)->layer_class))
            return true;
    return false;
}

struct captured_stack resolve_python(struct stack_cache *cache, uint32_t caller)
{
    struct stack_scratch *scratch = scratch_of(cache);
    if (!scratch)
        return (struct captured_stack){.number = caller};
    uint8_t module_frame = 0;
    struct python_place *place = &scratch->python.place;
    size_t count = python_frames(scratch->python.frames, MAX_PYTHON_FRAMES + 1);
    if (count > MAX_PYTHON_FRAMES) {
        count = MAX_PYTHON_FRAMES;
        caller = define_stack(caller,
                              define_python_frame(TRACE_CUT_MARK, TRACE_CUT_MARK, 0, NULL, NULL));
    }
    for (size_t i = count; i-- > 0;) {
        python_watch(&scratch->python.frames[i]);
        if (!python_describe(&scratch->python.frames[i], place))
            continue;
        caller = define_stack(caller, define_python_frame(place->function, place->file, place->line,
                                                          place->self_class, place->self_ancestry));
        if (i < UINT8_MAX && is_module_method(place))
            module_frame = (uint8_t)(i + 1);
    }
    return (struct captured_stack){.number = caller, .module_frame = module_frame};
}

/* The frame's number, and as the extra the allocator that it is in. */
static struct map_entry native_frame(struct stack_cache *cache, uintptr_t return_address)
{
    const struct map_entry *known = map_find(&cache->frames, return_address);
    if (known)
        return *known;
    /* After a call that never returns, the return address is the next function's. */
    struct native_place *place = &cache->scratch->native.place;
    struct map_entry frame = {.key = return_address};
    if (module_describe(return_address - 1, place)) {
        frame.value =
            define_native_frame(place->symbol, place->module, *place->symbol ? 0 : place->offset);
        FOR_EACH_FRAMEWORK_WITH (row, allocator_module)
            if (!strncmp(module_name(place->module), (*row)->allocator_module,
                         strlen((*row)->allocator_module)))
                frame.extra = (uint32_t)(row - frameworks) + 1;
    }
    struct map_entry *added = map_add_within(&cache->frames, REMEMBERED_FRAMES, frame.key, 0);
    if (added)
        *added = frame;
    return frame;
}

struct resolved_stack resolve_native(struct stack_cache *cache, const uintptr_t *origin,
                                     uint32_t caller, bool has_python)
{
    struct resolved_stack resolved = {.stack.number = caller};
    struct stack_scratch *scratch = scratch_of(cache);
    if (!scratch)
        return resolved;
    if (!scratch->own_code.size)
        scratch->own_code = module_segment((const void *)resolve_native);
    if (has_python && !scratch->interpreter.size)
        scratch->interpreter = module_segment(python_code_address());

    struct address_range stop = has_python ? scratch->interpreter : (struct address_range){0};
    struct native_frame *frames = scratch->native.frames;
    size_t count = unwind(frames, MAX_NATIVE_FRAMES, stop);
    if (count == MAX_NATIVE_FRAMES && !range_has(stop, frames[count - 1].ip))
        resolved.stack.number = define_stack(caller, define_native_frame(TRACE_CUT_MARK, NULL, 0));
    while (count > 1 && frames[1].sp <= (uintptr_t)origin)
        frames++, count--;
    resolved.checks = scratch->native.checks;
    resolved.check_count = slots_learn(origin, frames, count, scratch->native.checks);

    for (size_t i = count; i-- > 1;) {
        if (range_has(stop, frames[i].ip) || range_has(scratch->own_code, frames[i].ip))
            continue;
        struct map_entry frame = native_frame(cache, frames[i].ip);
        resolved.stack.number = define_stack(resolved.stack.number, frame.value);
        resolved.stack.allocator = (uint8_t)frame.extra ?: resolved.stack.allocator;
    }
    return resolved;
}
