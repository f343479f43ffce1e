#include "report/analysis/formula/operators.h"

#include <math.h>

#include "report/base/size.h"

enum saves {
    SAVES_NOTHING,
    SAVES_INPUT,
    SAVES_OUTPUT
};

static const struct {
    const char *name;
    enum saves saves;
    enum flow flow;
    bool autocast_to_fp32;
    int intermediates; /* of the input's size, that its backward makes on the way */
} unaries[] = {
    [UNARY_SCALE] = {"mul", SAVES_NOTHING, FLOW_NEW, false, 0},
    [UNARY_SHIFT] = {"add", SAVES_NOTHING, FLOW_SAME, false, 0},
    [UNARY_POW] = {"pow", SAVES_INPUT, FLOW_NEW, true, 2},      /* grad * (n * x.pow(n - 1)) */
    [UNARY_RSQRT] = {"rsqrt", SAVES_OUTPUT, FLOW_NEW, true, 2}, /* -0.5 * grad * y.pow(3) */
    [UNARY_TANH] = {"tanh", SAVES_OUTPUT, FLOW_NEW, false, 0},
    [UNARY_SIGMOID] = {"sigmoid", SAVES_OUTPUT, FLOW_NEW, false, 0},
    [UNARY_RELU] = {"relu", SAVES_OUTPUT, FLOW_NEW, false, 0},
    [UNARY_ACTIVATION] = {"activation", SAVES_INPUT, FLOW_NEW, false, 0},
    [UNARY_SOFTMAX] = {"softmax", SAVES_OUTPUT, FLOW_NEW, true, 1},          /* grad * y */
    [UNARY_LOG_SOFTMAX] = {"log_softmax", SAVES_OUTPUT, FLOW_NEW, false, 0}, /* in cross_entropy */
    [UNARY_CLONE] = {"clone", SAVES_NOTHING, FLOW_SAME, false, 0},
    [UNARY_INDEX_COPY] = {"index_copy", SAVES_INPUT, FLOW_NEW, false, 0},
};

/* Elementwise results take the memory order of their operand. */
static struct value like(struct autograd *tape, const char *name, struct value model,
                         enum dtype dtype)
{
    struct value result = autograd_tensor(tape, name, model.extent, dtype);
    result.interleaved = model.interleaved;
    return result;
}

struct value op_cast(struct autograd *tape, struct value input, enum dtype dtype)
{
    if (!input.storage || input.dtype == dtype)
        return input;
    autograd_tick(tape, VALUES(input));
    struct value output = like(tape, "to", input, dtype);
    autograd_record(tape, "to", &output, (struct node){.inputs = {{input.slot, FLOW_SAME}}});
    return output;
}

struct value op_autocast(struct autograd *tape, struct value input)
{
    return tape->autocast && dtype_is_floating(input.dtype) ? op_cast(tape, input, tape->autocast)
                                                            : input;
}

struct value op_unary(struct autograd *tape, enum unary kind, struct value input)
{
    struct value operand = input;
    if (tape->autocast && unaries[kind].autocast_to_fp32)
        operand = op_cast(tape, input, DTYPE_FP32);
    autograd_tick(tape, VALUES(input, operand));
    struct value output = like(tape, unaries[kind].name, operand, operand.dtype);
    output.interleaved &= kind != UNARY_CLONE;
    const uint32_t saved[] = {[SAVES_INPUT] = operand.storage, [SAVES_OUTPUT] = output.storage};
    autograd_record(tape, unaries[kind].name, &output,
                    (struct node){.inputs = {{operand.slot, unaries[kind].flow}},
                                  .saved = {saved[unaries[kind].saves]},
                                  .scratch = unaries[kind].intermediates * value_bytes(output)});
    return output;
}

static struct value broadcast(struct autograd *tape, const char *name, struct value left,
                              struct value right)
{
    autograd_tick(tape, VALUES(left, right));
    bool right_is_larger = right.extent.rank != left.extent.rank
                               ? right.extent.rank > left.extent.rank
                               : extent_elements(right.extent) > extent_elements(left.extent);
    return like(tape, name, right_is_larger ? right : left,
                dtype_size(right.dtype) > dtype_size(left.dtype) ? right.dtype : left.dtype);
}

struct value op_add(struct autograd *tape, struct value left, struct value right)
{
    struct value output = broadcast(tape, "add", left, right);
    autograd_record(tape, "add", &output,
                    (struct node){.inputs = {{left.slot, FLOW_SAME}, {right.slot, FLOW_SAME}}});
    return output;
}

/* In a product, each factor is needed for the other's gradient only. */
static struct node product_node(struct value left, struct value right, enum flow flow)
{
    return (struct node){
        .inputs = {{left.slot, flow}, {right.slot, flow}},
        .saved = {right.slot ? left.storage : 0, left.slot ? right.storage : 0},
    };
}

struct value op_mul(struct autograd *tape, struct value left, struct value right)
{
    struct value output = broadcast(tape, "mul", left, right);
    autograd_record(tape, "mul", &output, product_node(left, right, FLOW_BROADCAST));
    return output;
}

struct value op_product(struct autograd *tape, const char *name, struct value left,
                        struct value right, struct value bias, struct extent extent, double scratch)
{
    autograd_tick(tape, VALUES(left, right, bias));
    struct value output = autograd_tensor(tape, name, extent, left.dtype);
    /* With a bias the product goes to cuBLASLt, which PyTorch gives less. */
    autograd_bytes(tape, bias.storage ? fmin(tape->workspace, MIB) : tape->workspace,
                   BUCKET_WORKSPACE);
    autograd_bytes(tape, scratch, BUCKET_TEMPORARY);
    struct node node = product_node(left, right, FLOW_NEW_VIEW);
    node.inputs[2].slot = bias.slot;
    node.inputs[2].flow = FLOW_SAME;
    node.workspace = tape->workspace;
    node.scratch = scratch;
    autograd_record(tape, name, &output, node);
    return output;
}

struct value op_dropout(struct autograd *tape, struct value input)
{
    autograd_tick(tape, VALUES(input));
    struct value mask = autograd_tensor(tape, "dropout", input.extent, DTYPE_BOOL);
    struct value output = like(tape, "dropout", input, input.dtype);
    autograd_record(tape, "dropout", &output,
                    (struct node){.inputs = {{input.slot, FLOW_NEW}}, .saved = {mask.storage}});
    return output;
}

struct value op_layer_norm(struct autograd *tape, struct value input, struct value weight,
                           struct value bias)
{
    struct value operand = tape->autocast ? op_cast(tape, input, DTYPE_FP32) : input;
    autograd_tick(tape, VALUES(input, operand));
    struct value output = like(tape, "layer_norm", operand, operand.dtype);
    struct extent rows = with_width(input.extent, 1);
    struct value mean = autograd_tensor(tape, "layer_norm", rows, DTYPE_FP32);
    struct value deviation = autograd_tensor(tape, "layer_norm", rows, DTYPE_FP32);
    autograd_record(tape, "layer_norm", &output,
                    (struct node){.inputs = {{operand.slot}, {weight.slot}, {bias.slot}},
                                  .saved = {operand.storage, mean.storage, deviation.storage}});
    return output;
}

struct value op_embedding(struct autograd *tape, struct value table, struct value indices)
{
    autograd_tick(tape, VALUES(indices));
    struct extent extent = indices.extent;
    extent.dims[extent.rank++] = value_width(table);
    struct value output = autograd_tensor(tape, "embedding", extent, table.dtype);
    autograd_record(tape, "embedding", &output,
                    (struct node){.inputs = {{table.slot, FLOW_NEW}}, .saved = {indices.storage}});
    return output;
}

struct value op_resize(struct autograd *tape, const char *name, struct value input,
                       struct extent extent)
{
    autograd_tick(tape, VALUES(input));
    struct value output = autograd_tensor(tape, name, extent, input.dtype);
    autograd_record(tape, name, &output, (struct node){.inputs = {{input.slot, FLOW_NEW}}});
    return output;
}

struct value op_cat(struct autograd *tape, struct value left, struct value right)
{
    autograd_tick(tape, VALUES(left, right));
    uint64_t width = value_width(left) + (right.storage ? value_width(right) : 0);
    struct value output = autograd_tensor(tape, "cat", with_width(left.extent, width), left.dtype);
    autograd_record(tape, "cat", &output,
                    (struct node){.inputs = {{left.slot, FLOW_SLICE}, {right.slot, FLOW_SLICE}}});
    return output;
}

static struct value view(struct autograd *tape, struct value input, uint64_t width, enum flow flow)
{
    struct value output = input;
    output.extent = with_width(input.extent, width);
    autograd_record(tape, "view", &output, (struct node){.inputs = {{input.slot, flow}}});
    return output;
}

struct value op_slice(struct autograd *tape, struct value input, uint64_t width)
{
    return view(tape, input, width, FLOW_NEW);
}

struct value op_part(struct autograd *tape, struct value input, uint64_t width)
{
    return view(tape, input, width, FLOW_PART);
}
