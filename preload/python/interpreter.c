/* Finds the interpreter, and learns when it frees what a cache may remember. */
#include "preload/python/interpreter.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/base/hash.h"
#include "preload/base/lock.h"
#include "preload/python/python.h"
#include "preload/symbols.h"

struct python_interpreter python_interpreter;

static struct lock attach_lock;
static enum python_support support;
static char version[32];
static const void *code_address;

static void *python_symbol(const char *name)
{
    return symbol_in("", name);
}

/* Builds with another object header, the free-threaded one among them, fail here. In them the word
 * that is read as the name is the type's type, which is as safe to compare. */
static bool matches(const struct python_layout *layout, const char *code_type)
{
    return layout && code_type && !python_symbol("_Py_DecRefShared") &&
           !strcmp(pointer_at(code_type, PYTHON_TYPE_NAME), "code") &&
           int_at(code_type, PYTHON_TYPE_BASIC_SIZE) == layout->code.size;
}

static enum python_support find_interpreter(void)
{
    const char *(*get_version)(void) = python_symbol("Py_GetVersion");
    if (!get_version)
        return PYTHON_ABSENT;
    const char *text = get_version();
    snprintf(version, sizeof version, "%.*s", (int)strcspn(text, " "), text);
    PUBLISH(code_address, (const void *)get_version);

    const struct python_layout *layout =
        strncmp(version, "3.", 2) ? NULL : python_layout_of((int)strtol(version + 2, NULL, 10));
    void *this_thread = python_symbol("PyGILState_GetThisThreadState");
    void *is_finalizing = python_symbol("Py_IsFinalizing") ?: python_symbol("_Py_IsFinalizing");
    if (!matches(layout, python_symbol("PyCode_Type")) || !this_thread || !is_finalizing)
        return PYTHON_UNSUPPORTED;
    python_interpreter.layout = *layout;
    python_interpreter.is_finalizing = is_finalizing;
    python_interpreter.cell_type = python_symbol("PyCell_Type");
    PUBLISH(python_interpreter.this_thread, this_thread);
    return PYTHON_SUPPORTED;
}

enum python_support python_attach(void)
{
    if (ACQUIRE(support) == PYTHON_ABSENT) {
        UNDISTURBED();
        HOLD(&attach_lock);
        if (support == PYTHON_ABSENT)
            PUBLISH(support, find_interpreter());
    }
    return ACQUIRE(support);
}

const char *python_version(void)
{
    return ACQUIRE(support) == PYTHON_ABSENT ? "" : version;
}

const void *python_code_address(void)
{
    return ACQUIRE(code_address);
}

/* Watched objects, as a filter: a false match costs only a cache's refill. */
#define FILTER_BITS (1 << 17)
static uint64_t watched[FILTER_BITS / 64];
static unsigned generation;
static void (*real_code_dealloc)(void *), (*real_type_dealloc)(void *);

static size_t filter_bit(const void *object)
{
    return hash_pair((uintptr_t)object, 0) % FILTER_BITS;
}

static void notice_death(const void *object)
{
    size_t bit = filter_bit(object);
    if (ACQUIRE(watched[bit / 64]) >> bit % 64 & 1)
        __atomic_fetch_add(&generation, 1, __ATOMIC_RELEASE);
}

static void code_dealloc(void *code)
{
    notice_death(code);
    real_code_dealloc(code);
}

static void type_dealloc(void *type)
{
    notice_death(type);
    real_type_dealloc(type);
}

static void wrap_dealloc(const char *type_name, void (*wrapper)(void *), void (**real)(void *))
{
    char *type = python_symbol(type_name);
    void (**slot)(void *) = (void (**)(void *))(type + PYTHON_TYPE_DEALLOC);
    *real = *slot;
    PUBLISH(*slot, wrapper);
}

/* Comparing a code object's fields instead would not do: the next notebook cell, or the next
 * generated module, gets the same addresses for all its parts. */
void python_watch(const struct python_frame *frame)
{
    static bool is_wrapped;
    if (!ACQUIRE(is_wrapped)) {
        UNDISTURBED();
        HOLD(&attach_lock);
        if (!is_wrapped) {
            wrap_dealloc("PyCode_Type", code_dealloc, &real_code_dealloc);
            wrap_dealloc("PyType_Type", type_dealloc, &real_type_dealloc);
            PUBLISH(is_wrapped, true);
        }
    }
    const void *objects[] = {frame->code, frame->first_argument_type};
    for (size_t i = 0; i < LENGTH_OF(objects); i++) {
        size_t bit = filter_bit(objects[i]);
        __atomic_fetch_or(&watched[bit / 64], UINT64_C(1) << bit % 64, __ATOMIC_RELEASE);
    }
}

unsigned python_generation(void)
{
    return ACQUIRE(generation);
}

static void (*wait_for_readers)(void);

/* Of this and the next, Python is the caller, and the GIL is held. */
static void *end_reading(void *self, void *arguments)
{
    (void)self, (void)arguments;
    __atomic_store_n(&python_interpreter.last_thread, python_interpreter.this_thread(),
                     __ATOMIC_SEQ_CST);
    wait_for_readers();
    void *(*new_int)(long) = python_symbol("PyLong_FromLong");
    return new_int(0);
}

static int register_at_exit(void *unused)
{
    (void)unused;
    static struct python_method method = {"vramtrace_end_reading", end_reading, PYTHON_NO_ARGUMENTS,
                                          NULL};

    void *(*import)(const char *) = python_symbol("PyImport_ImportModule");
    void *(*new_function)(void *, void *, void *) = python_symbol("PyCFunction_NewEx");
    void *(*call)(void *, const char *, const char *, ...) = python_symbol("PyObject_CallMethod");
    void (*release)(void *) = python_symbol("Py_DecRef");
    void (*clear_error)(void) = python_symbol("PyErr_Clear");
    if (!import || !new_function || !call || !release || !clear_error)
        return 0;
    void *module = import("atexit");
    void *function = module ? new_function(&method, NULL, NULL) : NULL;
    void *result = function ? call(module, "register", "O", function) : NULL;
    if (!result)
        clear_error();
    release(result);
    release(function);
    release(module);
    return 0;
}

void python_guard_exit(void (*wait)(void))
{
    if (ACQUIRE(wait_for_readers) || syscall(SYS_gettid) == getpid() || !python_thread())
        return;
    /* The one way to have Python do something that needs no GIL from the asker. */
    int (*add_pending_call)(int (*)(void *), void *) = python_symbol("Py_AddPendingCall");
    if (add_pending_call && !__atomic_exchange_n(&wait_for_readers, wait, __ATOMIC_ACQ_REL))
        add_pending_call(register_at_exit, NULL);
}
