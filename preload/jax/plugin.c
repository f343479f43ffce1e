/* JAX's row. It gets a copy of its CUDA plugin's table of functions, with some of them wrapped. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "preload/cuda/resolve.h"
#include "preload/jax/allocator.h"
#include "preload/jax/pjrt.h"
#include "preload/jax/program.h"
#include "preload/session.h"
#include "preload/xla/calls.h"

#define MOST_PROGRAMS 65536

static struct {
    const struct pjrt_table *(*get_table)(void);
    const struct pjrt_table *real, *wrapped;
    bool has_promises; /* buffers with no memory behind them yet, whose address must not be asked */
} plugin;

/* By executable. An entry's two numbers are the halves of the program's address. */
static struct programs {
    struct lock lock;
    struct map map;
} programs;

#define REAL(name) plugin.real->functions[ENTRY_##name]

static bool succeeds(void *error)
{
    if (error)
        REAL(Error_Destroy)(&(struct pjrt_query){{.size = sizeof(struct pjrt_query)}, error, NULL});
    return !error;
}

static void *ask(pjrt_function *function, const void *object, void *argument)
{
    struct pjrt_query query = {{.size = sizeof query}, object, argument};
    return succeeds(function(&query)) ? query.answer : NULL;
}

static struct program *read_program(const void *loaded)
{
    void *executable = ask(REAL(LoadedExecutable_GetExecutable), loaded, NULL);
    if (!executable)
        return NULL;
    /* The first call tells the size. */
    struct pjrt_program code = {.head.size = sizeof code};
    struct program *program = NULL;
    if (ask(REAL(Executable_OptimizedProgram), executable, &code) &&
        (code.code = malloc(code.code_size)) &&
        ask(REAL(Executable_OptimizedProgram), executable, &code) && tracer_enter()) {
        program = program_create((struct bytes){code.code, code.code_size},
                                 (struct bytes){code.format, code.format_size});
        tracer_leave();
    }
    free(code.code);
    ask(REAL(Executable_Destroy), executable, NULL);
    return program;
}

static struct program *program_in(const struct map_entry *entry)
{
    return (struct program *)((uintptr_t)entry->extra << 32 | entry->value);
}

/* NULL where the plugin does not give it. */
static const struct program *program_of(const void *executable)
{
    {
        HOLD(&programs.lock);
        const struct map_entry *entry = map_find(&programs.map, (uintptr_t)executable);
        if (entry || programs.map.count >= MOST_PROGRAMS)
            return entry ? program_in(entry) : NULL;
    }
    struct program *program = read_program(executable);
    HOLD(&programs.lock);
    struct map_entry *entry = map_find(&programs.map, (uintptr_t)executable);
    if (!entry && (entry = map_add(&programs.map, (uintptr_t)executable, (uintptr_t)program)))
        entry->extra = (uintptr_t)program >> 32;
    else
        program_destroy(program);
    return entry ? program_in(entry) : NULL;
}

static void *destroy_executable(void *request)
{
    {
        HOLD(&programs.lock);
        const struct pjrt_query *query = request;
        struct map_entry *entry = map_find(&programs.map, (uintptr_t)query->object);
        if (entry) {
            program_destroy(program_in(entry));
            map_remove(&programs.map, entry);
        }
    }
    return REAL(LoadedExecutable_Destroy)(request);
}

struct passing {
    uint64_t address;
    uint32_t position;
    struct argument argument;
    int device;
};

static bool write_argument(struct device *device, void *data)
{
    struct passing *passing = data;
    passing->device = device->index;
    return events_argument(&device->events, passing->address, passing->position,
                           passing->argument.name, passing->argument.is_donated);
}

static void record_arguments(const struct pjrt_execution *execution, const struct program *program)
{
    if (execution->argument_count != program->argument_count || ACQUIRE(plugin.has_promises))
        return;
    struct passing passing = {0};
    for (size_t device = 0; device < execution->device_count; device++) {
        for (passing.position = 0; passing.position < program->argument_count; passing.position++) {
            const void *buffer = execution->arguments[device][passing.position];
            passing.address = (uintptr_t)ask(REAL(Buffer_UnsafePointer), buffer, NULL);
            passing.argument = program->arguments[passing.position];
            session_visit_devices(passing.device, write_argument, &passing);
        }
    }
}

static bool is_recording(void)
{
    return record_is_wanted() && ACQUIRE(session.device_end);
}

/* Another thread may be reading the call's place, but takes a stack before or after this. */
static void name_work(struct call *call, const char *kind, const char *name)
{
    if (tracer_enter()) {
        PUBLISH(call->place.stack, stack_with_work(call->place.stack, kind, name, strlen(name)));
        tracer_leave();
    }
}

static void *execute(void *request)
{
    if (!is_recording())
        return REAL(LoadedExecutable_Execute)(request);
    const struct program *program = program_of(((struct pjrt_execution *)request)->executable);
    const char *name = program ? program->name : "a compiled function";
    CALL(call) = {.framework = &jax_framework,
                  .is_function = true,
                  .results = program ? &program->results : NULL};
    call_begin(&call, name, program && program->differentiates ? TRACE_CALL_DIFFERENTIATES : 0);
    name_work(&call, TRACE_COMPILED_MARK, name);
    if (program)
        record_arguments(request, program);
    return REAL(LoadedExecutable_Execute)(request);
}

/* `result` may be NULL. */
static void *work(pjrt_function *real, void *request, const char *name, struct result *result)
{
    if (!is_recording())
        return real(request);
    struct results results = {result, 1};
    CALL(call) = {.framework = &jax_framework, .results = result ? &results : NULL};
    call_begin(&call, NULL, 0);
    name_work(&call, TRACE_OPERATOR_MARK, name);
    return real(request);
}

static void *compile(void *request)
{
    return work(REAL(Client_Compile), request, "compile", NULL);
}

static void *transfer(void *request)
{
    const struct pjrt_transfer *array = request;
    struct result result = result_of_buffer(array->type, array->dims, array->rank);
    return work(REAL(Client_BufferFromHostBuffer), request, "device_put", &result);
}

static void *copy(void *request)
{
    const void *source = ((const struct pjrt_query *)request)->object;
    struct pjrt_type_query type = {{.size = sizeof type}, source, 0};
    struct pjrt_dims_query dims = {{.size = sizeof dims}, source, NULL, 0};
    struct result result = {0};
    if (succeeds(REAL(Buffer_ElementType)(&type)) && succeeds(REAL(Buffer_Dimensions)(&dims)))
        result = result_of_buffer(type.type, dims.dims, dims.rank);
    return work(REAL(Buffer_CopyToMemory), request, "device_put", &result);
}

static void *create_client(void *request)
{
    allocators_forget();
    return REAL(Client_Create)(request);
}

static void *create_promise(void *request)
{
    PUBLISH(plugin.has_promises, true);
    return REAL(Client_CreateAliasBuffer)(request);
}

static bool has_entry(const struct pjrt_table *table, enum pjrt_entry entry)
{
    return table->head.size >= sizeof *table + (entry + 1) * sizeof *table->functions;
}

static const struct pjrt_table *wrap(const struct pjrt_table *real)
{
    if (!allocator_hook(plugin.get_table)) {
        record_note("JAX's CUDA plugin is stripped of its symbols, or has an allocator that is not "
                    "known, so the trace shows its pool and not the arrays in it.");
        return real;
    }
    struct pjrt_table *table = NULL;
    if (!real || real->major_version != 0 || !has_entry(real, ENTRY_Buffer_CopyToMemory) ||
        !(table = malloc(real->head.size))) {
        record_note("JAX's CUDA plugin has an interface that is not known, so its arrays have no "
                    "shapes, and the trace has no steps.");
        return real;
    }
    memcpy(table, real, real->head.size);
    plugin.real = real;
    table->functions[ENTRY_Client_Create] = create_client;
    table->functions[ENTRY_Client_Compile] = compile;
    table->functions[ENTRY_Client_BufferFromHostBuffer] = transfer;
    table->functions[ENTRY_LoadedExecutable_Destroy] = destroy_executable;
    table->functions[ENTRY_LoadedExecutable_Execute] = execute;
    table->functions[ENTRY_Buffer_CopyToMemory] = copy;
    if (has_entry(real, ENTRY_Client_CreateAliasBuffer))
        table->functions[ENTRY_Client_CreateAliasBuffer] = create_promise;
    return table;
}

/* JAX loads its plugins under a lock. */
static const struct pjrt_table *get_table(void)
{
    if (!plugin.wrapped) {
        const struct pjrt_table *real = plugin.get_table();
        int saved_errno = errno;
        plugin.wrapped = wrap(real);
        errno = saved_errno;
    }
    return plugin.wrapped;
}

static void *wrap_entry_point(void *found)
{
    if (!plugin.get_table && record_is_wanted() && is_in_module(found, "xla_cuda_plugin"))
        plugin.get_table = found;
    return found == plugin.get_table ? (void *)get_table : found;
}

static void copy_place(const struct call *call, void *place)
{
    *(struct placement *)place = (struct placement){.stack = ACQUIRE(call->place.stack)};
}

static struct placement place_block(struct device *device)
{
    struct placement place = {0};
    if (!call_look(&jax_framework, copy_place, &place))
        place.stack = stack_capture_python(&device->stacks, 0);
    return place;
}

static void forget_parent(void)
{
    programs = (struct programs){0};
    allocators_forget();
    calls_forget_parent();
}

const struct framework jax_framework = {
    .tensors = TRACE_LAYER_JAX_TENSOR,
    .segments = TRACE_LAYER_JAX_SEGMENT,
    .entry_point = "GetPjrtApi",
    .wrap_entry_point = wrap_entry_point,
    .place_block = place_block,
    .forget_parent = forget_parent,
};
