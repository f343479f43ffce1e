/* What the files of this folder know of the interpreter in this process. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "preload/base/compiler.h"
#include "preload/python/layout.h"

struct python_interpreter {
    /* Set last, and only for a supported interpreter. */
    const char *(*this_thread)(void);
    int (*is_finalizing)(void);
    const char *cell_type;
    /* Set as the interpreter exits: the one thread that may still read its frames. */
    const char *last_thread;
    struct python_layout layout;
};

extern HIDDEN struct python_interpreter python_interpreter;

/* PyMethodDef, and its flag METH_NOARGS. */
struct python_method {
    const char *name;
    void *(*function)(void *, void *);
    int flags;
    const char *help;
};

#define PYTHON_NO_ARGUMENTS 4

static inline const char *pointer_at(const char *object, size_t offset)
{
    return *(const char *const *)(object + offset);
}

static inline int int_at(const char *object, size_t offset)
{
    return *(const int *)(object + offset);
}

static inline size_t python_size_of(const char *object)
{
    return *(const size_t *)(object + PYTHON_OBJECT_SIZE);
}

/* Since 3.14, references in a frame carry tags in their low bits. */
static inline const char *reference_at(const char *frame, size_t offset)
{
    return (const char *)((uintptr_t)pointer_at(frame, offset) & ~(uintptr_t)3);
}

static inline const char *tuple_item(const char *tuple, size_t index)
{
    return pointer_at(tuple, python_interpreter.layout.tuple_items + index * sizeof(void *));
}

/* A type written in C has its module in its name. */
static inline const char *type_name(const char *type)
{
    const char *name = pointer_at(type, PYTHON_TYPE_NAME);
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* A str as UTF-8, cut to fit. */
void python_copy_text(const char *str, char *out, size_t size);
void python_type_ancestry(const char *type, char *out, size_t size);
/* The collector's three generations, or NULL where they are unknown or a collection is under way.
 */
char *python_idle_generations(void);

/* This thread's state, or NULL where it has none that is safe to read. */
static inline const char *python_thread(void)
{
    const char *(*this_thread)(void) = ACQUIRE(python_interpreter.this_thread);
    const char *thread = this_thread ? this_thread() : NULL;
    if (!thread || python_interpreter.is_finalizing())
        return NULL;
    const char *last_thread = ACQUIRE(python_interpreter.last_thread);
    return !last_thread || thread == last_thread ? thread : NULL;
}

static inline const char *python_innermost_frame(const char *thread)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const char *frame = pointer_at(thread, layout->thread.frame);
    return frame && layout->thread.has_c_frame ? pointer_at(frame, layout->thread.in_c_frame)
                                               : frame;
}
