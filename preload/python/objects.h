/* Reads Python's objects in place. The caller holds the GIL, and python_objects_attach() has
 * succeeded. Nothing here runs the program's code, allocates an object, changes a reference count
 * or touches the pending exception. Any object may be NULL, or of another type than is asked for.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/python/interpreter.h"

/* Functions of the interpreter that only read. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(PyDict_Next, int, const char *, size_t *, const char **, const char **)                      \
    X(PyErr_Occurred, const char *, void)                                                          \
    X(PyFunction_GetClosure, const char *, const char *)                                           \
    X(PyFunction_GetCode, const char *, const char *)                                              \
    X(PyFunction_GetDefaults, const char *, const char *)                                          \
    X(PyImport_GetModuleDict, const char *, void)                                                  \
    X(PyInterpreterState_Get, const char *, void)                                                  \
    X(PyInterpreterState_Main, const char *, void)                                                 \
    X(PyInterpreterState_ThreadHead, const char *, const char *)                                   \
    X(PyLong_AsLongLongAndOverflow, long long, const char *, int *)                                \
    X(PyObject_GC_IsTracked, int, const char *)                                                    \
    X(PyThreadState_Next, const char *, const char *)                                              \
    X(PyType_IsSubtype, int, const char *, const char *)                                           \
    X(_PyObject_GetDictPtr, const char **, const char *)

#define PYTHON_OBJECTS(X)                                                                          \
    X(PyAsyncGen_Type)                                                                             \
    X(PyCoro_Type)                                                                                 \
    X(PyFloat_Type)                                                                                \
    X(PyFrame_Type)                                                                                \
    X(PyFunction_Type)                                                                             \
    X(PyGen_Type)                                                                                  \
    X(PyModule_Type)                                                                               \
    X(PySet_Type)                                                                                  \
    X(PyTraceBack_Type)                                                                            \
    X(_Py_NoneStruct)                                                                              \
    X(_Py_TrueStruct)

struct python_api {
#define X(name, result, ...) result (*name)(__VA_ARGS__);
    PYTHON_FUNCTIONS(X)
#undef X
#define X(name) const char *name;
    PYTHON_OBJECTS(X)
#undef X
};

extern HIDDEN struct python_api python_api;

/* False for an interpreter whose objects cannot be read safely. Needs no GIL. */
bool python_objects_attach(void);

/* Bits of a type's flags. */
enum python_flag {
    PYTHON_INLINE_VALUES = 1 << 2,
    PYTHON_MANAGED_DICT = 1 << 4,
    PYTHON_HEAP_TYPE = 1 << 9,
    PYTHON_COLLECTED = 1 << 14,
    PYTHON_INT = 1 << 24,
    PYTHON_LIST = 1 << 25,
    PYTHON_TUPLE = 1 << 26,
    PYTHON_STR = 1 << 28,
    PYTHON_DICT = 1 << 29,
    PYTHON_EXCEPTION = 1 << 30,
    PYTHON_CLASS = INT32_MIN,
};

static inline const char *python_type(const char *object)
{
    return object ? pointer_at(object, PYTHON_OBJECT_TYPE) : NULL;
}

static inline bool python_is(const char *object, int flags)
{
    return object && int_at(python_type(object), PYTHON_TYPE_FLAGS) & flags;
}

static inline bool python_is_instance(const char *object, const char *type)
{
    return object && type && python_api.PyType_IsSubtype(python_type(object), type);
}

static inline bool python_is_none(const char *object)
{
    return object == python_api._Py_NoneStruct;
}

static inline bool python_is_true(const char *object)
{
    return object == python_api._Py_TrueStruct;
}

/* Without its module. */
const char *python_type_name(const char *object);
/* Whether its class, or an ancestor, has this name. */
bool python_is_a(const char *object, const char *class_name);
/* The same, for a Python class in a module whose name starts with `module`. */
bool python_derives_from(const char *object, const char *module, const char *class_name);
/* " Linear Module object " */
void python_ancestry(const char *object, char *out, size_t size);

/* Returns true to stop, which is then the result of the function that called it. */
typedef bool python_visitor(void *data, const char *name, const char *value);

/* Those in its dict, and its slots. */
bool python_attributes(const char *object, python_visitor *visit, void *data);
const char *python_attribute(const char *object, const char *name);
/* What its classes have under this name, be it a descriptor. */
const char *python_class_attribute(const char *object, const char *name);
/* The dict of its attributes, if it has come to have one. */
const char *python_own_dict(const char *object);

/* `*position` starts at 0. */
bool python_dict_next(const char *dict, size_t *position, const char **key, const char **value);
/* The entries that have a str as their key. */
bool python_dict_names(const char *dict, python_visitor *visit, void *data);
/* By a search from the start, since hashing could run a key's code. */
const char *python_dict_get(const char *dict, const char *key);

/* A list, tuple, dict, set or deque. */
bool python_is_collection(const char *object);
size_t python_length(const char *object);
/* A deque's `maxlen`, or 0. */
size_t python_bound(const char *object);
/* Of a list or a tuple. */
const char *python_item(const char *sequence, size_t index);

/* The letters of a str, if all are ASCII. */
const char *python_ascii(const char *object);
/* Calls `visit` with the letters of any str. */
bool python_visit_named(const char *str, const char *value, python_visitor *visit, void *data);
bool python_integer(const char *object, int64_t *value);
bool python_number(const char *object, double *value);

/* Calls `visit` on what the object refers to, as the cycle collector would, until it returns other
 * than 0. */
void python_traverse(const char *object, int (*visit)(const char *referent, void *data),
                     void *data);

/* For a search with a python_visitor: finds `value` by `name`. */
struct python_search {
    const char *name, *value;
};

bool python_match_name(void *search, const char *name, const char *value);
