#include "preload/python/scopes.h"

#include "preload/symbols.h"

static const char *own_frame_from(const char *frame)
{
    const struct python_layout *layout = &python_interpreter.layout;
    while (frame && layout->frame.owner && frame[layout->frame.owner] >= PYTHON_FIRST_SHIM_OWNER)
        frame = pointer_at(frame, layout->frame.previous);
    return frame;
}

static const char *caller_of(const char *frame)
{
    return own_frame_from(pointer_at(frame, python_interpreter.layout.frame.previous));
}

size_t python_thread_frames(const char *thread, const char **frames, size_t capacity)
{
    const char *innermost = own_frame_from(python_innermost_frame(thread));
    size_t depth = 0;
    for (const char *frame = innermost; frame; frame = caller_of(frame))
        depth++;
    size_t count = depth < capacity ? depth : capacity;
    for (const char *frame = innermost; frame; frame = caller_of(frame))
        if (--depth < capacity)
            frames[depth] = frame;
    return count;
}

const char *python_frame_of(const char *object)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const char *type = python_type(object);
    if (type == python_api.PyFrame_Type)
        return layout->heap.frame_of_object ? pointer_at(object, layout->heap.frame_of_object)
                                            : object;
    bool is_generator = type == python_api.PyGen_Type || type == python_api.PyCoro_Type ||
                        type == python_api.PyAsyncGen_Type;
    if (!is_generator || !layout->heap.frame_of_generator)
        return NULL;
    /* Its state is a byte shortly before the frame, and is above 0 once it has finished. */
    enum {
        STATE_BEFORE_FRAME = 5
    };
    const char *frame = object + layout->heap.frame_of_generator;
    return (int8_t)frame[-STATE_BEFORE_FRAME] <= 0 ? frame : NULL;
}

bool python_code_mentions(const char *code, const char *name)
{
    const char *names = pointer_at(code, python_interpreter.layout.heap.code_names);
    for (size_t i = 0; i < python_size_of(names); i++)
        if (!strcmp(python_ascii(tuple_item(names, i)) ?: "", name))
            return true;
    return false;
}

bool python_is_library_file(const char *file)
{
    if (!python_is(file, PYTHON_STR))
        return true;
    char letters[512];
    const char *path = python_ascii(file);
    if (!path) {
        python_copy_text(file, letters, sizeof letters);
        path = letters;
    }
    return strstr(path, "-packages/") || strstr(path, "/lib/python3") ||
           strstr(path, "/lib64/python3") || !strncmp(path, "<frozen ", 8);
}

static const char *through_cell(const char *value)
{
    return python_type(value) == python_interpreter.cell_type
               ? pointer_at(value, PYTHON_CELL_CONTENT)
               : value;
}

/* Before 3.11, locals, cells and free variables have a tuple of names each. */
static size_t name_tuples(const char *code, const char *tuples[3])
{
    const struct python_layout *layout = &python_interpreter.layout;
    tuples[0] = pointer_at(code, layout->code.local_names);
    if (!layout->heap.code_free_names)
        return 1;
    tuples[1] = pointer_at(code, layout->code.cell_names);
    tuples[2] = pointer_at(code, layout->heap.code_free_names);
    return 3;
}

bool python_frame_variables(const char *frame, python_visitor *visit, void *data)
{
    const char *tuples[3];
    size_t count = name_tuples(python_frame_code(frame), tuples);
    size_t offset = python_interpreter.layout.frame.locals;
    for (const char **names = tuples; names < tuples + count; names++)
        for (size_t i = 0; i < python_size_of(*names); i++, offset += sizeof(void *))
            if (python_visit_named(tuple_item(*names, i), through_cell(reference_at(frame, offset)),
                                   visit, data))
                return true;
    return false;
}

bool python_closure_variables(const char *function, python_visitor *visit, void *data)
{
    if (python_type(function) != python_api.PyFunction_Type)
        return false;
    const char *cells = python_api.PyFunction_GetClosure(function);
    const char *tuples[3];
    const char *names = tuples[name_tuples(python_api.PyFunction_GetCode(function), tuples) - 1];
    size_t count = python_length(cells);
    for (size_t i = 0; i < count; i++)
        if (python_visit_named(python_item(names, python_size_of(names) - count + i),
                               through_cell(tuple_item(cells, i)), visit, data))
            return true;
    return false;
}

const char *python_frame_stack(const char *frame, size_t *words)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const char *code = python_frame_code(frame);
    const char *tuples[3];
    const char *stack = frame + layout->frame.locals;
    for (size_t i = name_tuples(code, tuples); i-- > 0;)
        stack += python_size_of(tuples[i]) * sizeof(void *);
    *words = (size_t)int_at(code, layout->heap.code_stack_size);
    return stack;
}

size_t python_handled_exceptions(const char *thread, const char **exceptions, size_t capacity)
{
    const struct python_layout *layout = &python_interpreter.layout;
    size_t count = 0;
    for (const char *item = pointer_at(thread, layout->heap.handled); item && count < capacity;
         item = pointer_at(item, layout->heap.handled_previous)) {
        exceptions[count] = pointer_at(item, layout->heap.handled_value);
        count += python_is(exceptions[count], PYTHON_EXCEPTION);
    }
    return count;
}

static void (*at_exit)(void);

static void *run_at_exit(void *self, void *arguments)
{
    (void)self, (void)arguments;
    at_exit();
    void *(*new_int)(long) = symbol_in("", "PyLong_FromLong");
    return new_int(0);
}

bool python_call_at_exit(void (*function)(void))
{
    static struct python_method method = {"vramtrace_census", run_at_exit, PYTHON_NO_ARGUMENTS,
                                          NULL};

    /* Importing it would run the program's import hooks, and a stand-in would be its code. */
    const char *enrol = python_attribute(
        python_dict_get(python_api.PyImport_GetModuleDict(), "atexit"), "register");
    char *generations = python_idle_generations();
    void *(*new_function)(void *, void *, void *) = symbol_in("", "PyCFunction_NewEx");
    void *(*call)(const void *, ...) = symbol_in("", "PyObject_CallFunctionObjArgs");
    void (*release)(void *) = symbol_in("", "Py_DecRef");
    void (*clear_error)(void) = symbol_in("", "PyErr_Clear");
    if (strcmp(python_type_name(enrol), "builtin_function_or_method") != 0 || !generations ||
        python_api.PyErr_Occurred() || !new_function || !call || !release || !clear_error)
        return false;

    at_exit = function;
    int *new_objects = (int *)(generations + PYTHON_GC_GENERATION_COUNT);
    int before = *new_objects;
    *new_objects = INT16_MIN;
    void *callable = new_function(&method, NULL, NULL);
    void *result = callable ? call(enrol, callable, NULL) : NULL;
    if (!result)
        clear_error();
    release(result);
    release(callable);
    *new_objects = before;
    return true;
}
