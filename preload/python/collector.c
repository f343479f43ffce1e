/* Whether the cycle collector is running. Its flag moves between patch releases, so it is found in
 * the running interpreter and not by a fixed offset. */
#include "preload/python/interpreter.h"
#include "preload/python/python.h"
#include "preload/symbols.h"

/* The flag and the GIL lie within this much of the interpreter's start. */
#define SEARCH_SIZE 16384

/* NULL until looked for. */
static const int *collecting;
static const char *gil, *generations;
static const char *(*gil_holder)(void);

static const int *find_by_own_pointer(const char *interpreter)
{
    for (const char *at = interpreter; at < interpreter + SEARCH_SIZE; at += sizeof(void *))
        if (pointer_at(at, 0) == at - PYTHON_GC_POINTER_AFTER_YOUNGEST) {
            PUBLISH(generations, pointer_at(at, 0));
            return (const int *)(at + PYTHON_GC_COLLECTING_AFTER_POINTER);
        }
    return NULL;
}

static const int *find_by_debug_offsets(const char *interpreter)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const char *offsets = symbol_in("", "_PyRuntime");
    if (!offsets || memcmp(offsets, "xdebugpy", 8) != 0)
        return NULL;
    uintptr_t state = (uintptr_t)pointer_at(offsets, layout->debug_gc);
    uintptr_t offset = state + (uintptr_t)pointer_at(offsets, layout->debug_collecting);
    if (offset >= SEARCH_SIZE)
        return NULL;
    PUBLISH(generations, interpreter + state + PYTHON_GC_GENERATIONS);
    return (const int *)(interpreter + offset);
}

static COLD const int *find_flag(void)
{
    static const int never;
    const struct python_layout *layout = &python_interpreter.layout;
    const char *(*main_interpreter)(void) = symbol_in("", "PyInterpreterState_Main");
    const char *interpreter = main_interpreter && python_thread() ? main_interpreter() : NULL;
    if (!interpreter)
        return &never;
    if (layout->interpreter_gil) {
        const char *own_gil = pointer_at(interpreter, layout->interpreter_gil);
        if (own_gil > interpreter && own_gil < interpreter + SEARCH_SIZE)
            PUBLISH(gil, own_gil);
    } else {
        PUBLISH(gil_holder, symbol_in("", "_PyThreadState_UncheckedGet"));
    }
    const int *flag =
        layout->debug_gc ? find_by_debug_offsets(interpreter) : find_by_own_pointer(interpreter);
    PUBLISH(collecting, flag ?: &never);
    return flag ?: &never;
}

/* The flag is the whole interpreter's. PyTorch lets go of the GIL to free a tensor, so the
 * collector's thread need not hold it; but if another thread does, the collector is most likely
 * there. */
static COLD bool is_this_thread_collecting(void)
{
    const char *thread = python_thread();
    if (!thread || !python_innermost_frame(thread))
        return false;
    const char *holder = NULL;
    if (ACQUIRE(gil_holder))
        holder = gil_holder();
    else if (ACQUIRE(gil) && int_at(gil, PYTHON_GIL_LOCKED))
        holder = pointer_at(gil, PYTHON_GIL_HOLDER);
    return !holder || holder == thread;
}

bool python_is_collecting(void)
{
    const int *flag = ACQUIRE(collecting);
    if (UNLIKELY(!flag)) {
        if (!python_thread())
            return false;
        flag = find_flag();
    }
    /* Before 3.11 the interpreter is on the heap, and is freed at exit. */
    if (python_interpreter.layout.minor < 11 && python_interpreter.is_finalizing())
        return false;
    return UNLIKELY(__atomic_load_n(flag, __ATOMIC_RELAXED)) && is_this_thread_collecting();
}

char *python_idle_generations(void)
{
    const int *flag = ACQUIRE(collecting) ?: find_flag();
    return *flag ? NULL : (char *)ACQUIRE(generations);
}
