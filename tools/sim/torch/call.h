/* One call of an operator on the simulated GPU: its tensors, and how much is known of them. */
#pragma once

#include "tools/sim/torch/dispatcher.h"
#include "tools/sim/torch/schema.h"
#include "tools/sim/torch/tensor.h"

struct operand {
    struct tensor tensor; /* as it was before the kernel ran */
    const struct argument *argument;
    enum contents contents; /* of one that is read */
};

struct call {
    const struct dispatch *dispatch;
    const struct schema *schema;
    struct operand *operands; /* the tensors among the arguments, those in lists too */
    size_t operand_count;
    /* The kernel consumes its arguments. These are copies: numbers, and all after call_hold(). */
    struct value arguments[MOST_ARGUMENTS];
    bool is_held;
    struct call *outer;
    struct operator_hints outer_hints;
};

/* A call lasts to the end of the scope, even if its kernel throws for lack of memory. */
#define CALL_SCOPE __attribute__((cleanup(call_end)))
void call_begin(struct call *call, const struct dispatch *dispatch, const struct schema *schema);
void call_end(struct call *call);

/* Before the kernel runs: keeps the arguments alive until the call ends. */
void call_hold(struct call *call);
/* A new reference to an argument of this type, and its end. */
struct value argument_retain(enum argument_type type, const struct value *value);
void argument_release(enum argument_type type, struct value *value);

/* The number that was passed under this name, or `otherwise`. */
long double call_number(const struct call *call, const char *name, long double otherwise);

/* After the kernel has run. */
static inline const struct value *call_results(const struct call *call)
{
    return call->dispatch->stack->end - call->schema->result_count;
}

/* Whether the address is in an argument of an operator that this thread is running. */
bool is_in_operand(const void *address);
