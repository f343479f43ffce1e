#include "tools/sim/torch/call.h"

#include <stdlib.h>
#include <string.h>

static __thread struct call *innermost;

/* A model's floats are never computed: only their shapes matter, and there are too many. */
static enum contents contents_of(const struct value *value, const struct tensor *tensor)
{
    if (!tensor_is_small(tensor) || (!tensor->is_integer && tensor_requires_grad(value)))
        return CONTENTS_UNKNOWN;
    return vramtrace_sim_contents(tensor->data, tensor->extent);
}

static struct values tensors_in(enum argument_type type, struct value *value)
{
    if (type == ARGUMENT_TENSORS && value->tag != VALUE_NONE)
        return value->object->items;
    return (struct values){.begin = value, .end = value + (value->tag == VALUE_TENSOR)};
}

static void read_operands(struct call *call)
{
    const struct schema *schema = call->schema;
    size_t most = 1;
    for (int i = 0; i < schema->argument_count; i++) {
        struct values tensors = tensors_in(schema->arguments[i].type, &call->arguments[i]);
        most += (size_t)(tensors.end - tensors.begin);
    }
    call->operands = malloc(most * sizeof(*call->operands));
    for (int i = 0; call->operands && i < schema->argument_count; i++) {
        struct values tensors = tensors_in(schema->arguments[i].type, &call->arguments[i]);
        for (const struct value *value = tensors.begin; value < tensors.end; value++) {
            struct operand *operand = &call->operands[call->operand_count];
            if (!tensor_read(value, &operand->tensor))
                continue;
            operand->argument = &schema->arguments[i];
            operand->contents =
                operand->argument->is_read ? contents_of(value, &operand->tensor) : CONTENTS_EXACT;
            call->operand_count++;
        }
    }
}

void call_begin(struct call *call, const struct dispatch *dispatch, const struct schema *schema)
{
    *call = (struct call){.dispatch = dispatch,
                          .schema = schema,
                          .outer = innermost,
                          .outer_hints = *vramtrace_sim_hints()};
    memcpy(call->arguments, dispatch->stack->end - schema->argument_count,
           (size_t)schema->argument_count * sizeof(struct value));
    read_operands(call);
    innermost = call;
    vramtrace_sim_hints()->is_running = true;
}

void call_end(struct call *call)
{
    innermost = call->outer;
    *vramtrace_sim_hints() = call->outer_hints;
    free(call->operands);
    for (int i = 0; call->is_held && i < call->schema->argument_count; i++)
        argument_release(call->schema->arguments[i].type, &call->arguments[i]);
}

static bool is_object(enum argument_type type, const struct value *value)
{
    return value->tag == VALUE_COMPLEX ||
           (value->tag != VALUE_NONE && (type == ARGUMENT_TENSORS || type == ARGUMENT_OBJECT));
}

struct value argument_retain(enum argument_type type, const struct value *value)
{
    if (value->tag == VALUE_TENSOR)
        return tensor_retain(value);
    if (is_object(type, value))
        value->object->references++;
    return *value;
}

void argument_release(enum argument_type type, struct value *value)
{
    if (value->tag == VALUE_TENSOR)
        tensor_release(value);
    else if (is_object(type, value))
        object_release(value->object);
}

void call_hold(struct call *call)
{
    for (int i = 0; !call->is_held && i < call->schema->argument_count; i++)
        call->arguments[i] = argument_retain(call->schema->arguments[i].type, &call->arguments[i]);
    call->is_held = true;
}

long double call_number(const struct call *call, const char *name, long double otherwise)
{
    int position = schema_find(call->schema, name);
    if (position >= 0 && call->arguments[position].tag == VALUE_INTEGER)
        return call->arguments[position].integer;
    if (position >= 0 && call->arguments[position].tag == VALUE_REAL)
        return call->arguments[position].real;
    return otherwise;
}

bool is_in_operand(const void *address)
{
    for (const struct call *call = innermost; call; call = call->outer) {
        for (size_t i = 0; i < call->operand_count; i++) {
            const struct tensor *tensor = &call->operands[i].tensor;
            if ((uintptr_t)address - (uintptr_t)tensor->data < tensor->extent)
                return true;
        }
    }
    return false;
}
