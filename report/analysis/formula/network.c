#include "report/analysis/formula/network.h"

#include "report/analysis/formula/state.h"

static size_t declare(struct network *network, struct extent extent, bool is_adapter, bool trained)
{
    if (network->next_weight < network->weights.count)
        return network->next_weight++;
    struct autograd *tape = &network->tape;
    /* peft keeps adapters in fp32, whatever the model's precision. */
    struct value value = {.extent = extent, .dtype = is_adapter ? DTYPE_FP32 : network->dtype};
    double scale = (is_adapter ? 1 : tape->weight_scale * network_widening(network)) /
                   job_shares(network->job).parameter;
    value.storage = autograd_resident(tape, value_bytes(value) * scale, BUCKET_PARAMETER);
    if (trained)
        autograd_require_gradient(tape, &value, !is_adapter);
    *ARRAY_PUSH(&network->weights) =
        (struct weight){.value = value, .layer = tape->layer, .is_adapter = is_adapter};
    return network->next_weight++;
}

size_t network_weight(struct network *network, struct extent extent)
{

    return declare(network, extent, false, !network->job->lora_rank);
}

void network_pack(struct network *network, size_t weight)
{
    struct value matrix = network->weights.items[weight].value;
    double rows = (double)matrix.extent.dims[matrix.extent.rank - 2];
    double columns = (double)value_width(matrix);
    autograd_storage(&network->tape, matrix.storage)->bytes =
        extent_elements(matrix.extent) / (rows * columns) *
        quantization_bytes(&network->quantization, rows, columns) * network->tape.weight_scale /
        job_shares(network->job).parameter;
}

static struct value weight_value(struct network *network, struct extent extent)
{
    size_t index = network_weight(network, extent);
    return network->weights.items[index].value;
}

/* Autocast caches its copy of a weight that needs a gradient, and casts a frozen one each time. */
static struct value cast_weight(struct network *network, size_t index)
{
    struct autograd *tape = &network->tape;
    struct weight *weight = &network->weights.items[index];
    if (weight->cast.storage)
        return weight->cast;
    struct value cast = op_autocast(tape, weight->value);
    if (cast.storage == weight->value.storage)
        return cast;
    autograd_storage(tape, cast.storage)->bucket = BUCKET_WEIGHT_CAST;
    if (!weight->is_adapter)
        autograd_storage(tape, cast.storage)->bytes *= tape->weight_scale;
    if (weight->value.slot) {
        tape->slots.items[cast.slot].is_weight = !weight->is_adapter;
        weight->cast = cast;
    }
    return cast;
}

void network_drop_casts(struct network *network, size_t first_weight, size_t end_weight)
{
    for (size_t i = first_weight; i < end_weight; i++) {
        autograd_hold(&network->tape, network->weights.items[i].cast.storage);
        network->weights.items[i].cast = (struct value){0};
    }
}

struct value module_project(struct network *network, struct value input, size_t weight, bool bias)
{
    struct autograd *tape = &network->tape;
    struct extent shape = network->weights.items[weight].value.extent;
    uint64_t outputs = shape.dims[shape.rank - 2];
    struct value offset = {0};
    if (bias)
        offset = cast_weight(network, network_weight(network, EXTENT(outputs)));
    struct value matrix = cast_weight(network, weight);
    struct value output = op_product(tape, "linear", op_autocast(tape, input), matrix, offset,
                                     with_width(input.extent, outputs), 0);
    autograd_hold(tape, input.storage);
    return output;
}

/* bitsandbytes multiplies 8-bit weights and inputs into 32-bit integers, and expands the weights
 * only for backward. It keeps the input on its autograd node, and not among the saved tensors, so
 * that neither backward nor checkpointing frees it. */
static struct value int8_product(struct autograd *tape, struct value input, struct value matrix,
                                 struct extent extent)
{
    autograd_tick(tape, VALUES(input));
    struct value output = autograd_tensor(tape, "linear", extent, input.dtype);
    autograd_bytes(tape, extent_elements(input.extent) + sizeof(int32_t) * extent_elements(extent),
                   BUCKET_TEMPORARY);
    autograd_record(
        tape, "linear", &output,
        (struct node){.inputs = {{input.slot, FLOW_NEW_VIEW}},
                      .saved = {input.storage},
                      .scratch = extent_elements(matrix.extent) * dtype_size(input.dtype),
                      .workspace = tape->workspace});
    if (output.slot && !tape->recomputing) {
        autograd_storage(tape, input.storage)->dies = TICK_FOREVER;
        autograd_storage(tape, input.storage)->bucket = BUCKET_ACTIVATION;
    }
    return output;
}

static struct value quantized_linear(struct network *network, struct value input, size_t weight,
                                     bool bias)
{
    struct autograd *tape = &network->tape;
    struct value matrix = network->weights.items[weight].value;
    struct extent extent = with_width(input.extent, matrix.extent.dims[0]);
    double elements = extent_elements(matrix.extent);
    network_pack(network, weight);
    if (bias)
        network_weight(network, EXTENT(matrix.extent.dims[0]));
    struct value operand = op_autocast(tape, input);
    if (network->quantization.bits == 8 && quantization_is_bitsandbytes(&network->quantization))
        return int8_product(tape, operand, matrix, extent);
    /* Any other weight is expanded for the time of each product, forward and backward. */
    double expanded = network->batch ? elements * dtype_size(operand.dtype) : 0;
    return op_product(tape, "linear", operand, matrix, (struct value){0}, extent, expanded);
}

/* peft's `result + lora_B(lora_A(x.to(fp32))) * scaling`, cast back to the result's dtype. */
static struct value add_adapter(struct network *network, struct value input, struct value result)
{
    struct autograd *tape = &network->tape;
    uint64_t rank = network->job->lora_rank;
    size_t down = declare(network, EXTENT(rank, value_width(input)), true, true);
    size_t up = declare(network, EXTENT(value_width(result), rank), true, true);
    struct value wide = op_cast(tape, input, DTYPE_FP32);
    struct value update = module_project(network, wide, down, false);
    update = op_unary(tape, UNARY_SCALE, module_project(network, update, up, false));
    struct value output = op_cast(tape, op_add(tape, result, update), result.dtype);
    autograd_hold(tape, wide.storage);
    return output;
}

struct value module_linear(struct network *network, struct value input, uint64_t outputs, bool bias,
                           enum linear_role role)
{
    size_t weight = network_weight(network, EXTENT(outputs, value_width(input)));
    struct value output = network->job->weight_bits && role != LINEAR_OUTSIDE
                              ? quantized_linear(network, input, weight, bias)
                              : module_project(network, input, weight, bias);
    if ((int)role <= (int)network->job->lora_targets)
        output = add_adapter(network, input, output);
    return output;
}

/* peft adapts a weight that is no module's own by adding the adapters' product to a copy of it.
 * Each expert has its own adapters, and so has each of the projections that are joined. */
static struct value merge_adapters(struct network *network, struct value matrix, uint64_t joined)
{
    struct autograd *tape = &network->tape;
    uint64_t rank = network->job->lora_rank * joined * matrix.extent.dims[0];
    size_t down = declare(network, EXTENT(rank, value_width(matrix)), true, true);
    size_t up = declare(network, EXTENT(matrix.extent.dims[1], rank), true, true);
    struct value left = op_cast(tape, network->weights.items[up].value, matrix.dtype);
    struct value right = op_cast(tape, network->weights.items[down].value, matrix.dtype);
    struct extent extent = matrix.extent;
    extent.dims[0] *= network->batch > 0; /* without a batch, nothing runs */
    return op_product(tape, "baddbmm", left, right, (struct value){0}, extent, 0);
}

struct value module_expert_weight(struct network *network, struct extent extent, uint64_t joined)
{
    size_t weight = network_weight(network, extent);
    if (network->quantization.of_experts && extent.dims[0] > 1)
        network_pack(network, weight);
    struct value matrix = network->weights.items[weight].value;
    return network->job->lora_targets == LORA_ALL ? merge_adapters(network, matrix, joined)
                                                  : matrix;
}

struct value module_multiply(struct network *network, struct value input, struct value matrix)
{
    struct value output = op_product(&network->tape, "linear", input, matrix, (struct value){0},
                                     with_width(input.extent, matrix.extent.dims[1]), 0);
    autograd_hold(&network->tape, input.storage);
    return output;
}

struct value module_embedding(struct network *network, struct value indices, uint64_t rows,
                              uint64_t width)
{
    return op_embedding(&network->tape, weight_value(network, EXTENT(rows, width)), indices);
}

/* transformers writes this out in Python, so each of its operators saves its own tensors. */
static struct value rms_norm(struct network *network, struct value input, struct value weight)
{
    struct autograd *tape = &network->tape;
    struct value wide = op_cast(tape, input, DTYPE_FP32);
    struct value squares = op_unary(tape, UNARY_POW, wide);
    struct value variance = op_resize(tape, "mean", squares, with_width(input.extent, 1));
    struct value inverse = op_unary(tape, UNARY_RSQRT, op_unary(tape, UNARY_SHIFT, variance));
    struct value normed = op_mul(tape, wide, inverse), output;
    if (network->model->norm == NORM_RMS_FP32) {
        struct value gain = op_unary(tape, UNARY_SHIFT, op_cast(tape, weight, DTYPE_FP32));
        output = op_cast(tape, op_mul(tape, normed, gain), input.dtype);
    } else {
        output = op_mul(tape, op_cast(tape, normed, input.dtype), weight);
        autograd_hold(tape, normed.storage);
    }
    autograd_hold(tape, input.storage);
    return output;
}

struct value module_norm(struct network *network, struct value input)
{
    const struct model_config *model = network->model;
    struct value weight = {0}, bias = {0};
    network->tape.term = TERM_NORMS;
    if (!model->plain_norms)
        weight = weight_value(network, EXTENT(value_width(input)));
    if (model->norm != NORM_LAYER)
        return rms_norm(network, input, weight);
    if (!model->plain_norms)
        bias = weight_value(network, EXTENT(value_width(input)));
    return op_layer_norm(&network->tape, input, weight, bias);
}

/* 0.5 * x * (1 + tanh(c * (x + 0.044715 * pow(x, 3)))), and the same with x * x * x for the cube.
 */
static struct value written_out_gelu(struct autograd *tape, struct value input, bool with_pow)
{
    struct value half = op_unary(tape, UNARY_SCALE, input), inner;
    if (with_pow) {
        struct value cube = op_unary(tape, UNARY_SCALE, op_unary(tape, UNARY_POW, input));
        inner = op_unary(tape, UNARY_SCALE, op_add(tape, input, cube));
    } else {
        struct value scaled = op_unary(tape, UNARY_SCALE, input);
        struct value square = op_mul(tape, op_unary(tape, UNARY_SCALE, input), input);
        inner = op_mul(tape, scaled, op_unary(tape, UNARY_SHIFT, square));
    }
    return op_mul(tape, half, op_unary(tape, UNARY_SHIFT, op_unary(tape, UNARY_TANH, inner)));
}

static struct value activate(struct autograd *tape, enum model_activation kind, struct value input)
{
    switch (kind) {
    case ACTIVATION_KERNEL:
        break;
    case ACTIVATION_RELU:
        return op_unary(tape, UNARY_RELU, input);
    case ACTIVATION_RELU_SQUARED:
        return op_unary(tape, UNARY_POW, op_unary(tape, UNARY_RELU, input));
    case ACTIVATION_GELU_NEW:
    case ACTIVATION_GELU_FAST:
        return written_out_gelu(tape, input, kind == ACTIVATION_GELU_NEW);
    case ACTIVATION_GELU_QUICK:
        return op_mul(tape, input,
                      op_unary(tape, UNARY_SIGMOID, op_unary(tape, UNARY_SCALE, input)));
    }
    return op_unary(tape, UNARY_ACTIVATION, input);
}

struct value module_activation(struct network *network, struct value input)
{
    struct value output = activate(&network->tape, network->model->activation, input);
    autograd_hold(&network->tape, input.storage);
    return output;
}

struct value module_dropout(struct network *network, struct value input, bool enabled)
{
    return enabled && network->training ? op_dropout(&network->tape, input) : input;
}
