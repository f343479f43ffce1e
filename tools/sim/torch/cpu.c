#include "tools/sim/torch/cpu.h"

#include <stdlib.h>
#include <string.h>

struct run {
    const struct call *call;
    struct values stack;
};

void cpu_results_release(struct cpu_results *results)
{
    while (results->count > 0)
        tensor_release(&results->items[--results->count]);
}

/* A new reference to what the CPU kernel gets in place of a tensor or None. */
static struct value stand_in(const struct call *call, const struct value *value)
{
    struct tensor tensor;
    /* A tensor on the host may be a wrapped Python number, which is promoted differently. */
    if (!tensor_read(value, &tensor) || (tensor.element_count && !tensor.on_device))
        return argument_retain(ARGUMENT_TENSOR, value);
    struct value alias = tensor_on_cpu(&tensor);
    if (call->schema->role != ROLE_HISTOGRAM || !tensor.is_integer)
        return alias;
    struct value reals = tensor_like(&tensor, SCALAR_TYPE_DOUBLE);
    tensor_copy(&reals, &alias);
    tensor_release(&alias);
    return reals;
}

/* No function of PyTorch's makes a list from C, so the call's own lists are lent to the kernel,
 * with other tensors in them. `originals` keeps theirs meanwhile. */
static void exchange_lists(const struct call *call, struct value *originals, bool lends)
{
    for (int i = 0; i < call->schema->argument_count; i++) {
        const struct value *list = &call->arguments[i];
        if (call->schema->arguments[i].type != ARGUMENT_TENSORS || list->tag == VALUE_NONE)
            continue;
        for (struct value *item = list->object->items.begin; item < list->object->items.end;
             item++) {
            struct tensor tensor;
            if (!tensor_read(item, &tensor))
                continue;
            if (lends) {
                *originals = *item;
                *item = stand_in(call, originals++);
            } else {
                tensor_release(item);
                *item = *originals++;
            }
        }
    }
}

static void run_kernel(void *argument)
{
    struct run *run = argument;
    const struct call *call = run->call;
    for (int i = 0; i < call->schema->argument_count; i++) {
        const struct value *value = &call->arguments[i];
        *run->stack.end++ = value->tag == VALUE_TENSOR
                                ? stand_in(call, value)
                                : argument_retain(call->schema->arguments[i].type, value);
    }
    dispatch_to_cpu(call->dispatch, &run->stack);
}

bool cpu_run(const struct call *call, struct cpu_results *results)
{
    /* With this much room the vector never grows, and so never frees what is not the heap's. */
    struct value slots[MOST_ARGUMENTS + MOST_RESULTS];
    struct run run = {call, {slots, slots, slots + COUNT_OF(slots)}};
    struct value *originals = calloc(call->operand_count + 1, sizeof(*originals));
    if (!originals)
        return false;
    exchange_lists(call, originals, true);
    bool succeeded = dispatch_plainly(run_kernel, &run);
    exchange_lists(call, originals, false);
    free(originals);
    for (int i = 0; slots + i < run.stack.end; i++) {
        if (succeeded)
            results->items[results->count++] = slots[i];
        else
            argument_release(call->schema->arguments[i].type, &slots[i]);
    }
    return succeeded;
}

struct delivery {
    const struct call *call;
    const struct cpu_results *results;
    bool is_whole;
};

static bool deliver(const struct value *gpu_result, const struct value *cpu_result, int result)
{
    struct tensor to, from;
    if (!tensor_read(gpu_result, &to) || !to.on_device)
        return true;
    bool has_result = tensor_read(cpu_result, &from);
    /* The CPU leaves empty what was not asked for. */
    if (has_result && from.rank == 1 && !from.element_count && result > 0)
        return true;
    if (!has_result || from.rank != to.rank ||
        (to.rank && memcmp(from.sizes, to.sizes, (size_t)to.rank * sizeof(*to.sizes)) != 0))
        return false;
    if (from.data == to.data)
        return true;
    struct value alias = tensor_on_cpu(&to);
    bool copied = tensor_copy(&alias, cpu_result);
    tensor_release(&alias);
    return copied;
}

static void deliver_all(void *argument)
{
    struct delivery *delivery = argument;
    for (int i = 0; i < delivery->results->count; i++)
        delivery->is_whole &=
            deliver(&call_results(delivery->call)[i], &delivery->results->items[i], i);
}

bool cpu_deliver(const struct call *call, const struct cpu_results *results)
{
    struct delivery delivery = {call, results, .is_whole = true};
    return dispatch_plainly(deliver_all, &delivery) && delivery.is_whole;
}
