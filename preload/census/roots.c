/* Where the walk starts, and which start makes the better name: globals before locals, outer frames
 * before inner ones, and the user's code before a library's. */
#include "preload/census/walk.h"

#define MOST_FRAMES 256
#define MOST_EXCEPTIONS 16
#define COST_OF_A_CALL 2
#define MOST_COST_OF_CALLS 6
#define COST_OF_A_POOR_NAME 6
#define COST_OF_AN_IMPORT 8

/* The globals of libraries that were found to hold tensors. They are compared, and not followed. */
static const char *remembered[32];
static unsigned remembered_count;

static bool is_remembered(const char *globals)
{
    for (size_t i = 0; i < LENGTH_OF(remembered); i++)
        if (remembered[i] == globals)
            return true;
    return false;
}

void walk_remember_root(const struct walk *walk, uint32_t node)
{
    while (walk->nodes[node].parent)
        node = walk->nodes[node].parent;
    const struct node *root = &walk->nodes[node];
    if (root->kind == NODE_GLOBALS && root->cost >= COST_OF(STAGE_LIBRARIES) &&
        !is_remembered(root->object))
        remembered[remembered_count++ % LENGTH_OF(remembered)] = root->object;
}

static void add_scope(struct walk *walk, struct node scope)
{
    if (scope.kind == NODE_GLOBALS && (!scope.object || walk_find(walk, scope.object)))
        return;
    walk_add(walk, scope);
    scope.flags = NODE_LATE;
    scope.cost += scope.root == TRACE_ROOT_USER ? COST_OF_A_POOR_NAME : 0;
    walk_add(walk, scope);
}

static void add_globals(struct walk *walk, const char *globals, bool is_library, unsigned cost)
{
    if (is_library)
        cost = is_remembered(globals) ? COST_OF(STAGE_LIBRARY_FRAMES) + COST_OF_AN_IMPORT
                                      : COST_OF(STAGE_LIBRARIES);
    add_scope(walk, (struct node){.object = globals,
                                  .kind = NODE_GLOBALS,
                                  .cost = (uint8_t)cost,
                                  .root = is_library ? TRACE_ROOT_LIBRARY : TRACE_ROOT_USER});
}

/* `*depth` counts the user's frames so far. */
static void add_frame(struct walk *walk, const char *frame, unsigned *depth, uint8_t flags)
{
    bool is_library = python_is_library_file(python_code_file(python_frame_code(frame)));
    unsigned cost = is_library ? COST_OF(STAGE_LIBRARY_FRAMES) : COST_OF_A_CALL * (*depth)++;
    if (!is_library && cost > MOST_COST_OF_CALLS)
        cost = MOST_COST_OF_CALLS;
    if (!is_library)
        add_globals(walk, python_frame_globals(frame), false, cost);
    add_scope(walk, (struct node){.object = frame,
                                  .kind = NODE_FRAME,
                                  .flags = flags,
                                  .cost = (uint8_t)cost,
                                  .root = is_library ? TRACE_ROOT_LIBRARY : TRACE_ROOT_USER});
}

#define FOR_EACH_THREAD(thread)                                                                    \
    for (const char *(thread) =                                                                    \
             python_api.PyInterpreterState_ThreadHead(python_api.PyInterpreterState_Main());       \
         thread; (thread) = python_api.PyThreadState_Next(thread))

static void add_object_root(struct walk *walk, const char *object, enum trace_root root,
                            unsigned cost)
{
    uint32_t number =
        object && !walk_find(walk, object) ? walk_add_object(walk, object, 0, cost) : 0;
    if (number)
        walk->nodes[number].root = root;
}

static const char *traceback_of(const char *exception)
{
    const char *traceback =
        python_is(exception, PYTHON_EXCEPTION)
            ? pointer_at(exception, python_interpreter.layout.heap.exception_traceback)
            : NULL;
    return python_type(traceback) == python_api.PyTraceBack_Type ? traceback : NULL;
}

/* The exception that was being handled when this one was raised. It follows the traceback. */
static const char *context_of(const char *exception)
{
    return python_is(exception, PYTHON_EXCEPTION)
               ? pointer_at(exception,
                            python_interpreter.layout.heap.exception_traceback + sizeof(void *))
               : NULL;
}

/* The frames that the failure has just unwound are the program's own, as if they still ran. So are
 * those of an exception that ended it. */
static void add_unwound_frames(struct walk *walk, const char *sys)
{
    const char *exception = NULL;
    if (!python_handled_exceptions(python_thread(), &exception, 1))
        exception = python_dict_get(sys, "last_value");
    if (walk->reason != TRACE_CENSUS_EXIT &&
        (walk->reason != TRACE_CENSUS_FAILURE || !python_is_a(exception, "RuntimeError")))
        return;
    add_object_root(walk, context_of(exception), TRACE_ROOT_HANDLED, COST_OF(STAGE_TRACEBACKS));
    unsigned depth = 0, count = 0;
    for (const char *traceback = traceback_of(exception); traceback && count++ < MOST_FRAMES;
         traceback = pointer_at(traceback, PYTHON_TRACEBACK_NEXT)) {
        const char *frame = python_frame_of(pointer_at(traceback, PYTHON_TRACEBACK_FRAME));
        if (frame)
            add_frame(walk, frame, &depth, 0);
    }
}

static bool add_module(void *walk, const char *name, const char *module)
{
    (void)name;
    if (python_is_instance(module, python_api.PyModule_Type)) {
        const char *globals = python_own_dict(module);
        add_globals(walk, globals, python_is_library_file(python_dict_get(globals, "__file__")),
                    COST_OF_AN_IMPORT);
    }
    return false;
}

void walk_add_roots(struct walk *walk)
{
    const char *modules = python_api.PyImport_GetModuleDict();
    const char *sys = python_own_dict(python_dict_get(modules, "sys"));
    add_globals(walk, python_own_dict(python_dict_get(modules, "__main__")), false, 0);
    FOR_EACH_THREAD(thread)
    {
        const char *frames[MOST_FRAMES];
        size_t count = python_thread_frames(thread, frames, LENGTH_OF(frames));
        unsigned depth = 0;
        for (size_t i = 0; i < count; i++)
            add_frame(walk, frames[i], &depth, NODE_RUNNING);
    }
    add_unwound_frames(walk, sys);
    python_dict_names(modules, add_module, walk);
    /* Now, because a notebook's shell has them too, by longer ways. */
    static const char *const last[] = {"last_traceback", "last_value"};
    for (size_t i = 0; i < LENGTH_OF(last); i++)
        add_object_root(walk, python_dict_get(sys, last[i]), TRACE_ROOT_LAST_TRACEBACK,
                        COST_OF(STAGE_TRACEBACKS));
}

/* Late, so that `except ... as error` gives the name. */
void walk_add_exceptions(struct walk *walk)
{
    FOR_EACH_THREAD(thread)
    {
        const char *exceptions[MOST_EXCEPTIONS];
        size_t count = python_handled_exceptions(thread, exceptions, LENGTH_OF(exceptions));
        for (size_t i = 0; i < count; i++)
            add_object_root(walk, exceptions[i], TRACE_ROOT_HANDLED, COST_OF(STAGE_TRACEBACKS));
        add_object_root(walk, pointer_at(thread, python_interpreter.layout.heap.thread_context),
                        TRACE_ROOT_LIBRARY, COST_OF(STAGE_TRACEBACKS));
    }
}
