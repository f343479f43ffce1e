/* Variables: those of frames, closures and generators. The terms of objects.h hold. A frame here is
 * the interpreter's own record, which from 3.11 on is no object. */
#pragma once

#include "preload/python/objects.h"

/* Stores a thread's outermost frames, from the outside in, and returns how many. */
size_t python_thread_frames(const char *thread, const char **frames, size_t capacity);
/* The frame of a frame object or of a generator that has not finished, or NULL. */
const char *python_frame_of(const char *object);

static inline const char *python_frame_code(const char *frame)
{
    return reference_at(frame, python_interpreter.layout.frame.code);
}

static inline const char *python_frame_globals(const char *frame)
{
    return pointer_at(frame, python_interpreter.layout.heap.frame_globals);
}

static inline const char *python_code_file(const char *code)
{
    return pointer_at(code, python_interpreter.layout.code.file);
}

static inline const char *python_code_name(const char *code)
{
    return pointer_at(code, python_interpreter.layout.code.name);
}

/* Whether it uses a global or an attribute of this name. */
bool python_code_mentions(const char *code, const char *name);
/* Whether a file, given as a str, is part of Python or of an installed package. */
bool python_is_library_file(const char *file);

/* Both look through cells. */
bool python_frame_variables(const char *frame, python_visitor *visit, void *data);
bool python_closure_variables(const char *function, python_visitor *visit, void *data);

/* The room for a frame's unnamed values. Its words may be stale: compare them, and follow none. */
const char *python_frame_stack(const char *frame, size_t *words);

/* The exceptions that a thread is handling, the latest first. Returns how many. */
size_t python_handled_exceptions(const char *thread, const char **exceptions, size_t capacity);

/* Has `function` called when the interpreter starts to exit, with everything still alive. Starts no
 * collection, and brings the next no nearer. False if that cannot be arranged now. */
bool python_call_at_exit(void (*function)(void));
