/* Hooks on TensorFlow's C interface, through which its Python half traces and runs everything. */
#include "preload/tensorflow/operators.h"

#include <stdio.h>
#include <string.h>

#include "preload/cuda/resolve.h"
#include "preload/session.h"
#include "preload/symbols.h"
#include "preload/tensorflow/layers.h"
#include "preload/tensorflow/nodes.h"
#include "preload/xla/calls.h"
#include "preload/xla/protobuf.h"

#define ANNOTATION "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv"
#define TAPE_NEW "_Z17TFE_Py_TapeSetNewP7_objectS0_"
#define TAPE_ADD "_Z17TFE_Py_TapeSetAddP7_object"
#define TAPE_REMOVE "_Z20TFE_Py_TapeSetRemoveP7_object"

/* In a hook's own body: the function of this name that its caller's TensorFlow has. */
#define NEXT(symbol)                                                                               \
    ({                                                                                             \
        static struct target_cache cache_;                                                         \
        resolve_for_caller(&cache_, symbol, CALLER());                                             \
    })

/* Fields of an AttrValue, and of the NameAttrList in it. */
enum {
    ATTRIBUTE_FUNCTION = 10,
    FUNCTION_NAME = 1,
};

static THREAD_LOCAL struct {
    int tapes;               /* that are recording */
    const void *caller_node; /* the last to be told which function it calls */
    char callee[sizeof(((struct node *)NULL)->type)];
} thread;

static uint8_t grad_mode(void)
{
    return thread.tapes > 0 ? TRACE_GRAD_ON : TRACE_GRAD_OFF;
}

/* Models are listed at the 1st, 4th, 16th... pass or call. */
static void count_pass(void)
{
    static uint64_t passes;
    uint64_t count = __atomic_add_fetch(&passes, 1, __ATOMIC_RELAXED);
    if (!(count & (count - 1)) && __builtin_ctzll(count) % 2 == 0)
        layers_request(TRACE_CENSUS_STEP);
}

EXPORT void *new_tape(void *is_persistent, void *watches_variables) __asm__(TAPE_NEW);
void *new_tape(void *is_persistent, void *watches_variables)
{
    void *tape = ((__typeof__(&new_tape))NEXT(TAPE_NEW))(is_persistent, watches_variables);
    thread.tapes += tape != NULL;
    count_pass();
    return tape;
}

EXPORT void resume_tape(void *tape) __asm__(TAPE_ADD);
void resume_tape(void *tape)
{
    ((__typeof__(&resume_tape))NEXT(TAPE_ADD))(tape);
    thread.tapes++;
}

EXPORT void pause_tape(void *tape) __asm__(TAPE_REMOVE);
void pause_tape(void *tape)
{
    ((__typeof__(&pause_tape))NEXT(TAPE_REMOVE))(tape);
    thread.tapes -= thread.tapes > 0;
}

/* "__inference_train_step_1234" is "train_step". */
static struct bytes as_written(struct bytes name)
{
    static const char prefix[] = "__inference_";
    if (name.size <= strlen(prefix) || memcmp(name.at, prefix, strlen(prefix)) != 0)
        return name;
    name = (struct bytes){name.at + strlen(prefix), name.size - strlen(prefix)};
    const char *serial = memrchr(name.at, '_', name.size);
    return (struct bytes){name.at, serial ? (size_t)(serial - name.at) : name.size};
}

EXPORT void TF_SetAttrValueProto(void *node, const char *name, const char *value, size_t size,
                                 void *status);
void TF_SetAttrValueProto(void *node, const char *name, const char *value, size_t size,
                          void *status)
{
    if (!strcmp(name, "f")) {
        struct bytes function =
            protobuf_find((struct bytes){value, size}, ATTRIBUTE_FUNCTION).bytes;
        struct bytes callee = as_written(protobuf_find(function, FUNCTION_NAME).bytes);
        snprintf(thread.callee, sizeof thread.callee, "%.*s", (int)callee.size, callee.at ?: "");
        thread.caller_node = node;
    }
    ((__typeof__(&TF_SetAttrValueProto))NEXT("TF_SetAttrValueProto"))(node, name, value, size,
                                                                      status);
}

static void record_node(const char *name, const char *type, bool names_function)
{
    struct node node = {.place = place_of_thread(),
                        .calls_function = names_function && strstr(type, "PartitionedCall")};
    if (!node.place.stack || !tracer_enter())
        return;
    node.place.grad = grad_mode();
    snprintf(node.type, sizeof node.type, "%s", node.calls_function ? thread.callee : type);
    bool is_new_place = nodes_add(name, &node);
    tracer_leave();
    if (is_new_place)
        call_record(&tensorflow_framework, node.place.stack, NULL, TRACE_CALL_TRACES);
}

EXPORT void *TF_FinishOperation(void *description, void *status);
void *TF_FinishOperation(void *description, void *status)
{
    const char *(*name_of)(void *) = NEXT("TF_OperationName");
    const char *(*type_of)(void *) = NEXT("TF_OperationOpType");
    void *node = ((__typeof__(&TF_FinishOperation))NEXT("TF_FinishOperation"))(description, status);
    if (node && name_of && type_of && record_is_wanted())
        record_node(name_of(node), type_of(node), thread.caller_node == description);
    thread.caller_node = NULL;
    return node;
}

EXPORT void TFE_Execute(void *operation, void *results, int *count, void *status);
void TFE_Execute(void *operation, void *results, int *count, void *status)
{
    __typeof__(&TFE_Execute) real = NEXT("TFE_Execute");
    const char *(*name_of)(void *, void *) = NEXT("TFE_OpGetName");
    if (!name_of || !record_is_wanted() || !ACQUIRE(session.device_end)) {
        real(operation, results, count, status);
        return;
    }
    const char *name = name_of(operation, status);
    CALL(call) = {.framework = &tensorflow_framework,
                  .place.grad = grad_mode(),
                  .is_function = !strncmp(name, "__", 2)};
    if (call.is_function && tracer_enter()) {
        call.horizon = nodes_horizon(name);
        tracer_leave();
    }
    if (call.is_function)
        count_pass();
    call_begin(&call, name, thread.tapes ? TRACE_CALL_TAPED : 0);
    real(operation, results, count, status);
}

/* The name that the executor leaves for the profiler: a node's, or outside graphs an operator's. */
static struct bytes running_name(void)
{
    static void *cache;
    /* It starts with a std::string_view, or in older versions with a C string. */
    const union annotation {
        struct {
            size_t length;
            const char *text;
        };
        const char *c_string;
    } * (*current)(void) = symbol_cached(&cache, ANNOTATION);
    const union annotation *annotation = current ? current() : NULL;
    if (!annotation || !annotation->length)
        return (struct bytes){0};
    if (annotation->length <= UINT16_MAX)
        return (struct bytes){annotation->text, annotation->length};
    return (struct bytes){annotation->c_string, strlen(annotation->c_string)};
}

static void copy_call(const struct call *call, void *copy)
{
    *(struct call *)copy = *call;
}

static struct placement place_in_function(const struct call *call, struct bytes name)
{
    struct placement place = call->place;
    struct bytes function = as_written(name);
    if (function.at != name.at) {
        place.stack = stack_with_work(place.stack, TRACE_COMPILED_MARK, function.at, function.size);
        return place;
    }
    struct node node = {0};
    if (nodes_find(name.at, name.size, call->horizon, &node)) {
        place.stack = node.place.stack;
        place.module = node.place.module ?: place.module;
        place.grad = place.grad == TRACE_GRAD_ON ? TRACE_GRAD_ON : node.place.grad;
    }
    place.stack = stack_with_work(place.stack, TRACE_NODE_MARK, name.at, name.size);
    /* Any other call of a function is inlined, and allocates under the names of its nodes. */
    if (node.type[0])
        place.stack = stack_with_work(
            place.stack, node.calls_function ? TRACE_COMPILED_MARK : TRACE_OPERATOR_MARK, node.type,
            strlen(node.type));
    return place;
}

struct placement place_block(struct device *device)
{
    struct call call = {.place.grad = grad_mode()};
    if (!call_look(&tensorflow_framework, copy_call, &call)) {
        struct captured_stack stack = stack_capture_frames(&device->stacks);
        call.place.stack = stack.number;
        call.place.module = stack_module(stack);
    }
    struct bytes name = running_name();
    if (name.size && call.is_function)
        return place_in_function(&call, name);
    if (name.size)
        call.place.stack =
            stack_with_work(call.place.stack, TRACE_OPERATOR_MARK, name.at, name.size);
    return call.place;
}
