/* Where each version of CPython keeps what the frame walker reads, on 64-bit machines. These are
 * byte offsets, which a test checks against each version's own headers. 0 means that the version
 * has no such field, except in `frame`. */
#pragma once

#include <stdint.h>

/* The same in every version. */
enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_SIZE = 16, /* of a tuple, bytes or str */
    PYTHON_BYTES_DATA = 32,
    PYTHON_STR_STATE = 32,
    PYTHON_CELL_CONTENT = 16,
    PYTHON_TYPE_NAME = 24,
    PYTHON_TYPE_BASIC_SIZE = 32,
    PYTHON_TYPE_DEALLOC = 48,
    PYTHON_TYPE_FLAGS = 168,
    PYTHON_TYPE_TRAVERSE = 184,
    PYTHON_TYPE_MEMBERS = 240,
    PYTHON_TYPE_DICT = 264,
    PYTHON_TYPE_MRO = 344,
    PYTHON_FLOAT_VALUE = 16,
    PYTHON_LIST_ITEMS = 24,
    PYTHON_SET_USED = 24,
    PYTHON_DEQUE_BOUND = 64, /* in no header */
    PYTHON_TRACEBACK_NEXT = 16,
    PYTHON_TRACEBACK_FRAME = 24,
    /* From 3.11 on: the names that a class's instances share, and their values. */
    PYTHON_KEYS_LOG_INDEX_BYTES = 9,
    PYTHON_KEYS_COUNT = 24,
    PYTHON_KEYS_INDICES = 32,
    PYTHON_MANAGED_DICT_BEFORE = 24,
    PYTHON_GC_HEAD_SIZE = 16,
    PYTHON_GC_GENERATIONS = 24,
    PYTHON_GC_GENERATION_SIZE = 24,
    PYTHON_GC_GENERATION_COUNT = 20,
    /* The collector's state points to its own youngest generation, which gives it away. */
    PYTHON_GC_POINTER_AFTER_YOUNGEST = 72,
    PYTHON_GC_COLLECTING_AFTER_POINTER = 104,
    PYTHON_GIL_HOLDER = 8,
    PYTHON_GIL_LOCKED = 16,
};

struct python_layout {
    int minor;
    struct {
        uint16_t frame;                   /* or the _PyCFrame that has it */
        uint16_t has_c_frame, in_c_frame; /* a flag, and the frame's offset there */
    } thread;
    struct {
        uint16_t previous, code, position, locals;
        uint16_t owner; /* 0 where the interpreter pushes no frames of its own */
    } frame;
    struct {
        uint16_t size; /* of the object without its instructions */
        uint16_t name, file, first_line, line_table, argument_count, local_names;
        uint16_t first_traceable;
        uint16_t local_count, cell_names, cell_arguments;
    } code;
    uint16_t ascii_data, compact_data, tuple_items;
    uint16_t interpreter_gil;
    /* In _Py_DebugOffsets, for versions whose collector changed between patch releases. */
    uint16_t debug_gc, debug_collecting;
    /* What only the census reads. */
    struct {
        uint16_t handled, handled_value, handled_previous; /* a thread's stack of exceptions */
        uint16_t thread_context, exception_traceback;
        uint16_t code_names, code_free_names, code_stack_size;
        uint16_t frame_globals, frame_of_object, frame_of_generator;
        uint16_t shared_keys;
    } heap;
};

/* Owners from this one on are the interpreter's own frames. */
#define PYTHON_FIRST_SHIM_OWNER 3
/* From this version on, code objects have qualified names and hold their instructions, and a
 * frame's position is a pointer to one. Before, it is an int. */
#define PYTHON_INLINE_CODE_SINCE 11
#define PYTHON_TAGGED_REFERENCES_SINCE 14

/* NULL for a version that is not known. */
const struct python_layout *python_layout_of(int minor);
