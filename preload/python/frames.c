/* The walk from the innermost frame outwards. */
#include "preload/base/hash.h"
#include "preload/python/interpreter.h"
#include "preload/python/python.h"

/* Before 3.11, an argument that an inner function uses moves to a cell after the locals. */
static COLD const char *moved_first_argument(const char *frame, const char *code)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const intptr_t *arguments = (const intptr_t *)pointer_at(code, layout->code.cell_arguments);
    size_t cell_count = arguments ? python_size_of(pointer_at(code, layout->code.cell_names)) : 0;
    size_t local_count = (size_t)int_at(code, layout->code.local_count);
    for (size_t i = 0; i < cell_count; i++)
        if (arguments[i] == 0)
            return pointer_at(frame, layout->frame.locals + (local_count + i) * sizeof(void *));
    return NULL;
}

static inline const char *frame_reference(const struct python_layout *layout, const char *frame,
                                          size_t offset)
{
    return layout->minor >= PYTHON_TAGGED_REFERENCES_SINCE ? reference_at(frame, offset)
                                                           : pointer_at(frame, offset);
}

static inline const char *first_argument(const struct python_layout *layout, const char *frame,
                                         const char *code)
{
    if (!int_at(code, layout->code.argument_count))
        return NULL;
    const char *argument = frame_reference(layout, frame, layout->frame.locals);
    if (UNLIKELY(!argument) && layout->code.cell_arguments)
        argument = moved_first_argument(frame, code);
    if (UNLIKELY(!argument))
        return NULL;
    bool is_cell = pointer_at(argument, PYTHON_OBJECT_TYPE) == python_interpreter.cell_type;
    return is_cell ? pointer_at(argument, PYTHON_CELL_CONTENT) : argument;
}

/* A frame of the interpreter's own, whose fields are not all set. */
static inline bool is_shim(const struct python_layout *layout, const char *frame)
{
    return layout->frame.owner && frame[layout->frame.owner] >= PYTHON_FIRST_SHIM_OWNER;
}

static inline bool read_frame(const struct python_layout *layout, const char *frame,
                              struct python_frame *result)
{
    if (is_shim(layout, frame))
        return false;
    result->code = frame_reference(layout, frame, layout->frame.code);
    result->position = layout->minor >= PYTHON_INLINE_CODE_SINCE
                           ? (intptr_t)pointer_at(frame, layout->frame.position)
                           : int_at(frame, layout->frame.position);
    const char *argument = first_argument(layout, frame, result->code);
    result->first_argument_type = argument ? pointer_at(argument, PYTHON_OBJECT_TYPE) : NULL;
    return true;
}

#define FOR_EACH_FRAME(frame, thread)                                                              \
    for (const char *frame = (thread) ? python_innermost_frame(thread) : NULL; frame;              \
         frame = pointer_at(frame, python_interpreter.layout.frame.previous))

size_t python_frames(struct python_frame *frames, size_t capacity)
{
    const char *thread = python_thread();
    size_t count = 0;
    FOR_EACH_FRAME (frame, thread) {
        if (count == capacity)
            break;
        count += read_frame(&python_interpreter.layout, frame, &frames[count]);
    }
    return count;
}

static inline __attribute__((always_inline)) uint64_t hash_from(const struct python_layout *layout,
                                                                const char *frame)
{
    uint64_t hash = 0;
    for (; frame; frame = pointer_at(frame, layout->frame.previous)) {
        struct python_frame read;
        if (!read_frame(layout, frame, &read))
            continue;
        /* A position that is an address lies in its code, and so tells that too. */
        uint64_t place = layout->minor >= PYTHON_INLINE_CODE_SINCE
                             ? (uint64_t)read.position
                             : (uintptr_t)read.code ^ (uint64_t)read.position << 44;
        hash = hash_pair(hash ^ (uintptr_t)read.first_argument_type, place);
    }
    return hash;
}

/* This runs for each allocation, so the usual versions get loops with their offsets built in. */
uint64_t python_frames_hash(void)
{
    const char *thread = python_thread();
    const char *frame = thread ? python_innermost_frame(thread) : NULL;
    switch (python_interpreter.layout.minor) {
    case 11:
        return hash_from(python_layout_of(11), frame);
    case 12:
        return hash_from(python_layout_of(12), frame);
    case 13:
        return hash_from(python_layout_of(13), frame);
    default:
        return hash_from(&python_interpreter.layout, frame);
    }
}

const void *python_first_argument(size_t depth)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const char *thread = python_thread();
    FOR_EACH_FRAME (frame, thread)
        if (!is_shim(layout, frame) && !depth--)
            return first_argument(layout, frame,
                                  frame_reference(layout, frame, layout->frame.code));
    return NULL;
}
