#include "tools/sim/torch/operators.h"

#include "tools/sim/torch/assumptions.h"
#include "tools/sim/torch/cpu.h"
#include "tools/sim/torch/draws.h"

/* Stand-ins for unknown values may give integers, but no floats: those would soon be NaN. */
static bool can_hold(const struct call *call, const struct tensor *output, enum contents contents)
{
    return tensor_is_small(output) &&
           (output->is_integer || contents > CONTENTS_INEXACT || call->schema->role == ROLE_COPY);
}

static bool suits_cpu(const struct call *call)
{
    for (int i = 0; i < call->schema->argument_count; i++)
        if (call->schema->arguments[i].type == ARGUMENT_FOREIGN &&
            call->arguments[i].tag != VALUE_NONE)
            return false;
    return call->schema->runs_on_cpu && call->operands;
}

/* What the CPU's kernel would give. Unknown integers beside known ones count as the zeros that they
 * read as, so generation goes on; and so does a single unknown number, so a loss is finite. */
static enum contents foresee(const struct call *call)
{
    enum contents least = CONTENTS_EXACT;
    bool any_known = false, any_unknown_floats = false, all_single = true;
    for (size_t i = 0; i < call->operand_count; i++) {
        const struct operand *operand = &call->operands[i];
        if (!tensor_is_small(&operand->tensor))
            return CONTENTS_UNKNOWN;
        if (!operand->argument->is_read)
            continue;
        least = least_known(least, operand->contents);
        any_known |= operand->contents != CONTENTS_UNKNOWN && operand->tensor.on_device;
        any_unknown_floats |= operand->contents == CONTENTS_UNKNOWN && !operand->tensor.is_integer;
        all_single &= operand->tensor.element_count == 1;
    }
    enum role role = call->schema->role;
    if (least == CONTENTS_UNKNOWN && role != ROLE_COPY && role != ROLE_ALL &&
        (all_single || (any_known && !any_unknown_floats)))
        least = CONTENTS_INEXACT;
    for (size_t i = 0; i < call->operand_count; i++) {
        const struct tensor *tensor = &call->operands[i].tensor;
        if (call->operands[i].argument->is_written &&
            (!can_hold(call, tensor, least) || (tensor->element_count && !tensor->on_device)))
            return CONTENTS_UNKNOWN;
    }
    return suits_cpu(call) ? least : CONTENTS_UNKNOWN;
}

static bool results_can_hold(const struct call *call, enum contents contents)
{
    struct tensor result;
    for (int i = 0; i < call->schema->result_count; i++)
        if (tensor_read(&call_results(call)[i], &result) && !can_hold(call, &result, contents))
            return false;
    return true;
}

/* An argument that is changed in place keeps its bytes, as the best guess that there is. */
static void mark_arguments(const struct call *call, enum contents contents)
{
    for (size_t i = 0; i < call->operand_count; i++) {
        const struct operand *operand = &call->operands[i];
        if (!operand->argument->is_written)
            continue;
        if (contents == CONTENTS_UNKNOWN && operand->argument->is_read)
            vramtrace_sim_distrust(operand->tensor.data, operand->tensor.extent);
        else
            tensor_mark(&operand->tensor, contents);
    }
}

static void mark_outputs(const struct call *call, enum contents contents)
{
    mark_arguments(call, contents);
    for (int i = 0; i < call->schema->result_count; i++) {
        struct tensor result;
        if (!tensor_read(&call_results(call)[i], &result))
            continue;
        bool is_argument = false;
        for (size_t k = 0; k < call->operand_count; k++)
            is_argument |= call->operands[k].tensor.data == result.data;
        if (!is_argument)
            tensor_mark(&result, contents);
    }
}

static const struct tensor *first_written(const struct call *call)
{
    for (size_t i = 0; i < call->operand_count; i++)
        if (call->operands[i].argument->is_written)
            return &call->operands[i].tensor;
    return NULL;
}

static bool run_on_both(struct call *call, enum contents contents)
{
    /* The operators that the GPU's kernel calls must leave the CPU's its input. */
    const struct tensor *written = first_written(call);
    if (written) {
        vramtrace_sim_hints()->shielded = written->data;
        vramtrace_sim_hints()->shielded_size = written->extent;
    }
    call_hold(call);
    dispatch_onward(call->dispatch);
    if (!results_can_hold(call, contents))
        return false;
    CPU_RESULTS_SCOPE struct cpu_results results = {0};
    bool computed = cpu_run(call, &results) && cpu_deliver(call, &results);
    /* A kernel that failed may have written a part, which is wiped only once it is on record. */
    mark_outputs(call, computed ? contents : CONTENTS_INEXACT);
    return computed;
}

static void run_plain(struct call *call)
{
    enum role role = call->schema->role;
    enum contents contents = foresee(call);
    if (role == ROLE_CHOICE)
        call_hold(call);
    if (contents == CONTENTS_UNKNOWN)
        dispatch_onward(call->dispatch);
    else if (run_on_both(call, contents))
        return;
    mark_outputs(call, CONTENTS_UNKNOWN);
    /* Beam search goes on only while any beam may yet do better. */
    if (role == ROLE_ALL || (role == ROLE_ANY && vramtrace_sim_runs_in("/generation/utils.py")))
        assume_all(call);
    else if (role == ROLE_CHOICE)
        assume_choices(call);
    else if (role >= ROLE_INTEGERS)
        draw(call);
}

/* The kernel asks the device how long its result is, so the CPU's goes first. */
static void run_selection(struct call *call)
{
    const struct tensor *input = &call->operands[0].tensor;
    bool is_nonzero = call->schema->role == ROLE_NONZERO;
    int64_t dimension = (int64_t)call_number(call, "dim", INT8_MAX);
    bool is_flat = dimension >= input->rank || dimension < -input->rank;
    dimension = is_flat ? 0 : (dimension + input->rank) % input->rank;
    enum contents contents = foresee(call);
    CPU_RESULTS_SCOPE struct cpu_results results = {0};
    struct tensor found;
    int64_t count = 0;
    call_hold(call);
    if (contents != CONTENTS_UNKNOWN && cpu_run(call, &results) &&
        tensor_read(&results.items[0], &found) && found.rank > dimension)
        count = found.sizes[dimension];
    else
        contents = CONTENTS_UNKNOWN;
    /* Printing a tensor selects its finite elements, and is quickest with none. */
    bool is_full = contents <= CONTENTS_INEXACT && count == 0 && input->element_count &&
                   !vramtrace_sim_runs_in("torch/_tensor_str.py");
    if (is_full)
        count = is_flat ? input->element_count : input->sizes[dimension];
    int32_t answer = count < INT32_MAX ? (int32_t)count : INT32_MAX;
    /* For Booleans, unique() asks how many are true: any but none or all gives two. */
    if (input->scalar_type == SCALAR_TYPE_BOOL && is_flat &&
        schema_find(call->schema, "sorted") >= 0)
        answer = count > 1;
    vramtrace_sim_hints()->count = &answer;
    vramtrace_sim_sized_by(is_full ? CONTENTS_FULL : contents);
    dispatch_onward(call->dispatch);
    bool delivers = !is_full && contents != CONTENTS_UNKNOWN && results_can_hold(call, contents);
    if (delivers && !cpu_deliver(call, &results)) {
        vramtrace_sim_sized_by(CONTENTS_UNKNOWN);
        contents = CONTENTS_INEXACT;
    }
    mark_outputs(call, delivers ? contents : CONTENTS_UNKNOWN);
    if (is_full && is_nonzero)
        assume_full_selection(call);
}

static void run_read(const struct call *call, const struct tensor *source)
{
    vramtrace_sim_hints()->reads = source->is_integer ? READS_INTEGERS : READS_FLOATS;
    dispatch_onward(call->dispatch);
}

static void run_copy(struct call *call)
{
    enum contents contents = foresee(call);
    if (!call->operands[0].tensor.on_device) {
        run_read(call, &call->operands[1].tensor);
    } else if (contents == CONTENTS_UNKNOWN) {
        /* First, since a plain copy of bytes is the driver's to make and to mark. */
        if (call->operands[0].tensor.data != call->operands[1].tensor.data)
            mark_arguments(call, CONTENTS_UNKNOWN);
        dispatch_onward(call->dispatch);
    } else {
        run_on_both(call, contents);
    }
}

/* Wiped memory reads as zeros, and takes none of the host's. */
static void run_zero(struct call *call)
{
    const struct tensor *tensor = &call->operands[0].tensor;
    if (!tensor->is_dense || !tensor_is_small(tensor)) {
        run_plain(call);
        return;
    }
    dispatch_onward(call->dispatch);
    if (tensor->on_device)
        vramtrace_sim_mark_cleared(tensor->data, tensor->extent);
}

/* The kernel will run at each replay, on inputs that are not there yet. */
static void run_captured(const struct call *call)
{
    dispatch_onward(call->dispatch);
    mark_outputs(call, CONTENTS_UNKNOWN);
}

void operators_run(const struct dispatch *dispatch)
{
    const struct schema *schema = schema_of(dispatch->handle);
    if (!schema) {
        dispatch_onward(dispatch);
        return;
    }
    CALL_SCOPE struct call call;
    call_begin(&call, dispatch, schema);
    const struct tensor *written = first_written(&call);
    if (!call.operand_count || (written && is_shielded(vramtrace_sim_hints(), written->data)))
        dispatch_onward(dispatch);
    else if (vramtrace_sim_is_capturing())
        run_captured(&call);
    else if (schema->role == ROLE_ITEM)
        run_read(&call, &call.operands[0].tensor);
    else if (schema->role == ROLE_COPY && call.operand_count == 2)
        run_copy(&call);
    else if (schema->role == ROLE_ZERO)
        run_zero(&call);
    else if (schema->role == ROLE_NONZERO || schema->role == ROLE_UNIQUE)
        run_selection(&call);
    else
        run_plain(&call);
}
