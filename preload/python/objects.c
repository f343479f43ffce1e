#include "preload/python/objects.h"

#include "preload/python/python.h"
#include "preload/symbols.h"

struct python_api python_api;

bool python_objects_attach(void)
{
    static bool is_attached;
    if (ACQUIRE(is_attached))
        return true;
    /* 3.11.0 leaves a frame on its thread's stack while it frees that frame's variables. */
    if (python_attach() != PYTHON_SUPPORTED || !strncmp(python_version(), "3.11.0", 6))
        return false;
    bool has_all = true;
#define X(name, ...) has_all &= (python_api.name = symbol_in("", #name)) != NULL;
    PYTHON_FUNCTIONS(X)
    PYTHON_OBJECTS(X)
#undef X
    PUBLISH(is_attached, has_all);
    return has_all;
}

#define FOR_EACH_CLASS(class, object)                                                              \
    for (const char *ancestors_ = (object) ? pointer_at(python_type(object), PYTHON_TYPE_MRO)      \
                                           : NULL,                                                 \
                    *class = NULL;                                                                 \
         ancestors_; ancestors_ = NULL)                                                            \
        for (size_t i_ = 0;                                                                        \
             i_ < python_size_of(ancestors_) && ((class) = tuple_item(ancestors_, i_)); i_++)

const char *python_type_name(const char *object)
{
    return object ? type_name(python_type(object)) : "";
}

bool python_is_a(const char *object, const char *class_name)
{
    FOR_EACH_CLASS(class, object)
    if (!strcmp(type_name(class), class_name))
        return true;
    return false;
}

bool python_derives_from(const char *object, const char *module, const char *class_name)
{
    FOR_EACH_CLASS(class, object)
    {
        if (strcmp(type_name(class), class_name) != 0)
            continue;
        const char *home =
            python_ascii(python_dict_get(pointer_at(class, PYTHON_TYPE_DICT), "__module__"));
        if (home && !strncmp(home, module, strlen(module)))
            return true;
    }
    return false;
}

void python_ancestry(const char *object, char *out, size_t size)
{
    *out = '\0';
    if (object)
        python_type_ancestry(python_type(object), out, size);
}

static bool has_managed_dict(const char *object)
{
    return python_interpreter.layout.heap.shared_keys && python_is(object, PYTHON_MANAGED_DICT);
}

const char *python_own_dict(const char *object)
{
    if (!object)
        return NULL;
    if (!has_managed_dict(object)) {
        const char **dict = python_api._PyObject_GetDictPtr(object);
        return dict ? *dict : NULL;
    }
    /* That function would make a dict here. In 3.12, an odd word points to the values instead. */
    const char *dict = pointer_at(object - PYTHON_MANAGED_DICT_BEFORE, 0);
    return (uintptr_t)dict & 1 ? NULL : dict;
}

/* The values of an object that has no dict, in the order of its class's shared keys. */
static const char *inline_values(const char *object, size_t *capacity)
{
    const char *dict_word = object - PYTHON_MANAGED_DICT_BEFORE;
    *capacity = SIZE_MAX;
    if (python_interpreter.layout.minor == 11)
        return pointer_at(dict_word - sizeof(void *), 0);
    if (python_interpreter.layout.minor == 12)
        return (uintptr_t)pointer_at(dict_word, 0) & 1 ? pointer_at(dict_word, 0) + 1 : NULL;
    if (!python_is(object, PYTHON_INLINE_VALUES))
        return NULL;
    const struct {
        uint8_t capacity, size, is_embedded, is_valid;
        const char *values[];
    } *header = (const void *)(object + int_at(python_type(object), PYTHON_TYPE_BASIC_SIZE));
    *capacity = header->capacity;
    return header->is_valid ? (const char *)header->values : NULL;
}

static bool visit_inline_values(const char *object, python_visitor *visit, void *data)
{
    if (!has_managed_dict(object) || !python_is(object, PYTHON_HEAP_TYPE))
        return false;
    size_t capacity = 0;
    const char *values = inline_values(object, &capacity);
    const char *keys = pointer_at(python_type(object), python_interpreter.layout.heap.shared_keys);
    if (!values || !keys)
        return false;
    const char *entries =
        keys + PYTHON_KEYS_INDICES + ((size_t)1 << keys[PYTHON_KEYS_LOG_INDEX_BYTES]);
    for (size_t i = 0; i < (size_t)pointer_at(keys, PYTHON_KEYS_COUNT) && i < capacity; i++)
        if (python_visit_named(pointer_at(entries, 2 * i * sizeof(void *)),
                               pointer_at(values, i * sizeof(void *)), visit, data))
            return true;
    return false;
}

static bool visit_slots(const char *object, python_visitor *visit, void *data)
{
    enum {
        OBJECT = 6,
        OBJECT_OR_ERROR = 16
    };
    struct member {
        const char *name;
        int type;
        ptrdiff_t offset;
        int flags;
        const char *help;
    };
    FOR_EACH_CLASS(class, object)
    for (const struct member *member = (const void *)pointer_at(class, PYTHON_TYPE_MEMBERS);
         member && member->name; member++) {
        bool is_object = member->type == OBJECT || member->type == OBJECT_OR_ERROR;
        const char *value =
            is_object && member->offset > 0 ? pointer_at(object, (size_t)member->offset) : NULL;
        if (value && visit(data, member->name, value))
            return true;
    }
    return false;
}

bool python_attributes(const char *object, python_visitor *visit, void *data)
{
    const char *dict = python_own_dict(object);
    return (dict ? python_dict_names(dict, visit, data)
                 : visit_inline_values(object, visit, data)) ||
           visit_slots(object, visit, data);
}

bool python_match_name(void *search, const char *name, const char *value)
{
    struct python_search *wanted = search;
    if (strcmp(name, wanted->name) != 0)
        return false;
    wanted->value = value;
    return true;
}

const char *python_attribute(const char *object, const char *name)
{
    struct python_search search = {name, NULL};
    python_attributes(object, python_match_name, &search);
    return search.value;
}

const char *python_class_attribute(const char *object, const char *name)
{
    FOR_EACH_CLASS(class, object)
    {
        const char *value = python_dict_get(pointer_at(class, PYTHON_TYPE_DICT), name);
        if (value)
            return value;
    }
    return NULL;
}

bool python_dict_next(const char *dict, size_t *position, const char **key, const char **value)
{
    return python_is(dict, PYTHON_DICT) && python_api.PyDict_Next(dict, position, key, value);
}

bool python_dict_names(const char *dict, python_visitor *visit, void *data)
{
    const char *key = NULL, *value = NULL;
    for (size_t position = 0; python_dict_next(dict, &position, &key, &value);)
        if (python_visit_named(key, value, visit, data))
            return true;
    return false;
}

const char *python_dict_get(const char *dict, const char *key)
{
    struct python_search search = {key, NULL};
    python_dict_names(dict, python_match_name, &search);
    return search.value;
}

static bool is_deque(const char *object)
{
    FOR_EACH_CLASS(class, object)
    if (!strcmp(pointer_at(class, PYTHON_TYPE_NAME), "collections.deque"))
        return int_at(class, PYTHON_TYPE_BASIC_SIZE) > PYTHON_DEQUE_BOUND;
    return false;
}

bool python_is_collection(const char *object)
{
    return python_is(object, PYTHON_LIST | PYTHON_TUPLE | PYTHON_DICT) || is_deque(object) ||
           python_is_instance(object, python_api.PySet_Type);
}

size_t python_length(const char *object)
{
    if (python_is(object, PYTHON_LIST | PYTHON_TUPLE | PYTHON_DICT) || is_deque(object))
        return python_size_of(object);
    return python_is_instance(object, python_api.PySet_Type)
               ? (size_t)pointer_at(object, PYTHON_SET_USED)
               : 0;
}

size_t python_bound(const char *object)
{
    intptr_t bound = is_deque(object) ? (intptr_t)pointer_at(object, PYTHON_DEQUE_BOUND) : 0;
    return bound > 0 ? (size_t)bound : 0;
}

const char *python_item(const char *sequence, size_t index)
{
    if (!python_is(sequence, PYTHON_LIST | PYTHON_TUPLE) || index >= python_size_of(sequence))
        return NULL;
    return python_is(sequence, PYTHON_TUPLE)
               ? tuple_item(sequence, index)
               : pointer_at(pointer_at(sequence, PYTHON_LIST_ITEMS), index * sizeof(void *));
}

const char *python_ascii(const char *object)
{
    enum {
        COMPACT_ASCII = 0x60
    };
    return python_is(object, PYTHON_STR) &&
                   (object[PYTHON_STR_STATE] & COMPACT_ASCII) == COMPACT_ASCII
               ? object + python_interpreter.layout.ascii_data
               : NULL;
}

bool python_visit_named(const char *str, const char *value, python_visitor *visit, void *data)
{
    if (!value || !python_is(str, PYTHON_STR))
        return false;
    char letters[128];
    const char *name = python_ascii(str);
    if (!name)
        python_copy_text(str, letters, sizeof letters);
    return visit(data, name ?: letters, value);
}

bool python_integer(const char *object, int64_t *value)
{
    int overflow = 0;
    if (!python_is(object, PYTHON_INT))
        return false;
    *value = python_api.PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow;
}

bool python_number(const char *object, double *value)
{
    int64_t integer = 0;
    if (python_is_instance(object, python_api.PyFloat_Type))
        memcpy(value, object + PYTHON_FLOAT_VALUE, sizeof *value);
    else if (python_integer(object, &integer))
        *value = (double)integer;
    else
        return false;
    return true;
}

void python_traverse(const char *object, int (*visit)(const char *referent, void *data), void *data)
{
    int (*traverse)(const char *, __typeof__(visit), void *) =
        (void *)pointer_at(python_type(object), PYTHON_TYPE_TRAVERSE);
    /* An object that the collector does not track may be half made. */
    if (traverse && python_api.PyObject_GC_IsTracked(object))
        traverse(object, visit, data);
}
