#include "report/analysis/formula/attention.h"

#include <math.h>

struct heads {
    struct value query, key, value;
};

static double round_up(double size, double multiple)
{
    return ceil(size / multiple) * multiple;
}

/* Eager attention always adds a mask. A fused kernel needs one only for a window that binds. */
static struct value make_mask(struct network *network, struct value hidden, bool windowed)
{
    struct autograd *tape = &network->tape;
    uint64_t tokens = network->sequence;
    if (network->model->layout == LAYOUT_ENCODER)
        return (struct value){0};
    if (network->job->attention == ATTENTION_EAGER)
        return autograd_tensor(tape, "where", EXTENT(network->batch, 1, tokens, tokens),
                               hidden.dtype);
    if (windowed && tokens >= network->model->window)
        return autograd_tensor(tape, "mask", EXTENT(1, 1, tokens, tokens), DTYPE_BOOL);
    return (struct value){0};
}

void attention_prepare(struct network *network, struct value hidden)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    autograd_tick(tape, VALUES(hidden));
    if (!model->window || model->full_every || model->full_first)
        network->full_mask = make_mask(network, hidden, false);
    if (model->window && model->full_first < model->layers)
        network->window_mask = make_mask(network, hidden, true);
    if (model->rotary_share > 0) {
        uint64_t width = (uint64_t)((double)model->head_size * model->rotary_share);
        network->cosine =
            autograd_tensor(tape, "cos", EXTENT(network->sequence, width), hidden.dtype);
        network->sine =
            autograd_tensor(tape, "sin", EXTENT(network->sequence, width), hidden.dtype);
    }
}

static struct value split_heads(const struct network *network, struct value flat)
{
    uint64_t size = network->model->head_size;
    flat.extent = EXTENT(network->batch, value_width(flat) / size, flat.extent.dims[1], size);
    flat.interleaved = true;
    return flat;
}

static struct value normed_heads(struct network *network, struct value flat)
{
    struct value heads = split_heads(network, flat);
    return network->model->qk_norm ? module_norm(network, heads) : heads;
}

static struct heads project(struct network *network, struct value input, struct value source)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    uint64_t wide = model->heads * model->head_size, narrow = model->kv_heads * model->head_size;
    bool bias = model->qkv_bias;
    struct heads heads;
    tape->term = TERM_ATTENTION_INPUT;
    if (model->joint_qkv) {
        struct value all =
            module_linear(network, input, wide + 2 * narrow, bias, LINEAR_QUERY_OR_VALUE);
        heads.query = split_heads(network, op_part(tape, all, wide));
        heads.key = split_heads(network, op_part(tape, all, narrow));
        heads.value = split_heads(network, op_part(tape, all, narrow));
        return heads;
    }
    heads.query =
        normed_heads(network, module_linear(network, input, wide, bias, LINEAR_QUERY_OR_VALUE));
    tape->term = TERM_ATTENTION_INPUT;
    heads.key =
        normed_heads(network, module_linear(network, source, narrow, bias, LINEAR_ATTENTION));
    tape->term = TERM_ATTENTION_INPUT;
    heads.value =
        split_heads(network, module_linear(network, source, narrow, bias, LINEAR_QUERY_OR_VALUE));
    return heads;
}

/* x * cos + cat(-x[half:], x[:half]) * sin. The tables have the embeddings' dtype, so under
 * autocast the result is fp32. Families with one projection for all three rotate a slice. */
static struct value rotate(struct network *network, struct value input)
{
    struct autograd *tape = &network->tape;
    bool sliced = network->model->joint_qkv;
    uint64_t width = value_width(network->cosine);
    struct value turned = sliced ? op_slice(tape, input, width) : input;
    struct value straight = op_mul(tape, turned, network->cosine);
    struct value first = op_slice(tape, turned, width / 2);
    struct value second = op_unary(tape, UNARY_SCALE, op_slice(tape, turned, width - width / 2));
    struct value crossed = op_mul(tape, op_cat(tape, second, first), network->sine);
    struct value output = op_add(tape, straight, crossed);
    return sliced ? op_cat(tape, output, op_slice(tape, input, value_width(input) - width))
                  : output;
}

static struct value repeat_heads(struct autograd *tape, struct value input, uint64_t heads)
{
    struct extent extent = input.extent;
    extent.dims[1] = heads;
    return input.extent.dims[1] == heads ? input : op_resize(tape, "repeat_kv", input, extent);
}

/* matmul folds batch and heads into one dimension, which takes a copy of interleaved heads. */
static struct value batched_product(struct autograd *tape, struct value left, struct value right,
                                    uint64_t width)
{
    struct value operands[] = {op_autocast(tape, left), op_autocast(tape, right)}, folded[2];
    for (size_t i = 0; i < 2; i++)
        folded[i] = operands[i].interleaved && operands[i].extent.dims[0] > 1
                        ? op_unary(tape, UNARY_CLONE, operands[i])
                        : operands[i];
    struct value output = op_product(tape, "matmul", folded[0], folded[1], (struct value){0},
                                     with_width(left.extent, width), 0);
    autograd_tick(tape, VALUES(left, right, operands[0], operands[1]));
    return output;
}

/* The scores are saved under their own term, and the values under the term of the heads. */
static struct value weigh_values(struct autograd *tape, struct value probabilities,
                                 struct value values)
{
    struct value output = batched_product(tape, probabilities, values, value_width(values));
    if (output.slot && tape->saving)
        autograd_storage(tape, tape->nodes.items[tape->nodes.count - 1].saved[1])->term = TERM_QKV;
    return output;
}

static struct attention_result eager(struct network *network, struct heads heads, struct value mask)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    struct value keys = repeat_heads(tape, heads.key, model->heads);
    struct value values = repeat_heads(tape, heads.value, model->heads);
    struct value scores = batched_product(tape, heads.query, keys, keys.extent.dims[2]);
    tape->term = TERM_SCORES;
    scores = op_unary(tape, UNARY_SCALE, scores);
    if (model->capped_scores)
        scores = op_unary(tape, UNARY_SCALE,
                          op_unary(tape, UNARY_TANH, op_unary(tape, UNARY_SCALE, scores)));
    if (mask.storage)
        scores = op_add(tape, scores, mask);
    struct value weights = model->softmax_in_fp32 ? op_cast(tape, scores, DTYPE_FP32) : scores;
    weights = op_unary(tape, UNARY_SOFTMAX, weights);
    autograd_hold(tape, scores.storage);
    weights = op_cast(tape, weights, model->softmax_in_fp32 ? heads.query.dtype : values.dtype);
    if (model->softmax_in_fp32)
        autograd_hold(tape, scores.storage);
    weights = module_dropout(network, weights, model->attention_dropout);
    struct value output = weigh_values(tape, weights, values);
    autograd_hold(tape, keys.storage);
    return (struct attention_result){output, weights};
}

/* Besides the three gradients, either kernel's backward takes an fp32 sum for the queries', in
 * whole tiles, and gradients of keys and values for every head before it adds up each group. */
static double fused_scratch(struct heads heads, bool flash)
{
    const uint64_t *dims = heads.query.extent.dims;
    double rows = (double)dims[0] * (double)dims[1] * round_up((double)dims[2], flash ? 128 : 64);
    double grouped = heads.key.extent.dims[1] < dims[1] ? 2 * value_bytes(heads.query) : 0;
    return sizeof(float) * rows * (round_up((double)dims[3], flash ? 32 : 64) + 1) + grouped;
}

/* scaled_dot_product_attention: flash attention in half precision without a mask, and otherwise
 * the memory-efficient kernel. Neither keeps the scores, only the logarithm of each row's sum. */
static struct value fused(struct network *network, struct heads heads, struct value mask)
{
    struct autograd *tape = &network->tape;
    struct heads given = heads;
    if (mask.storage) {
        given.key = repeat_heads(tape, heads.key, network->model->heads);
        given.value = repeat_heads(tape, heads.value, network->model->heads);
    }
    heads.query = op_autocast(tape, given.query);
    heads.key = op_autocast(tape, given.key);
    heads.value = op_autocast(tape, given.value);
    if (mask.dtype == DTYPE_BOOL)
        mask.extent.dims[0] = network->batch;
    else if (mask.storage)
        mask = op_unary(tape, UNARY_CLONE, mask); /* a position bias, made contiguous */
    mask = op_cast(tape, mask, heads.query.dtype);
    bool flash = !mask.storage && heads.query.dtype != DTYPE_FP32;

    autograd_tick(tape, VALUES(given.key, given.value, heads.query, heads.key, heads.value, mask));
    const char *name = "sdpa";
    struct extent extent = heads.query.extent;
    struct value output = autograd_tensor(tape, name, extent, heads.query.dtype);
    output.interleaved = !flash || heads.query.interleaved;
    uint64_t rows = flash ? extent.dims[2] : (uint64_t)round_up((double)extent.dims[2], 32);
    struct value sums =
        autograd_tensor(tape, name, EXTENT(extent.dims[0], extent.dims[1], rows), DTYPE_FP32);
    /* The state of the dropout's generator. The efficient kernel has it on the host when in use. */
    struct value seed = {0}, offset = {0};
    if (network->batch && (flash || !(network->training && network->model->attention_dropout))) {
        seed = autograd_tensor(tape, name, EXTENT(flash ? 2 : 1), DTYPE_UINT64);
        offset = autograd_tensor(tape, name, EXTENT(1), DTYPE_UINT64);
    }
    autograd_record(
        tape, name, &output,
        (struct node){
            .inputs = {{heads.query.slot}, {heads.key.slot}, {heads.value.slot}, {mask.slot}},
            .saved = {heads.query.storage, heads.key.storage, heads.value.storage, mask.storage,
                      sums.storage, output.storage, seed.storage, offset.storage},
            .scratch = fused_scratch(heads, flash),
        });
    const uint32_t for_scores[] = {mask.storage, sums.storage, seed.storage, offset.storage};
    for (size_t i = 0; i < COUNT_OF(for_scores); i++)
        autograd_storage(tape, for_scores[i])->term = TERM_SCORES;
    autograd_storage(tape, output.storage)->term = TERM_ATTENTION_OUTPUT;
    return output;
}

static struct value remember(struct network *network, struct value heads)
{
    return *ARRAY_PUSH(&network->cache) = op_cat(&network->tape, heads, (struct value){0});
}

struct attention_result attention_run(struct network *network, size_t layer, struct value input,
                                      struct value source)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    bool in_second_stack = layer >= model->layers;
    struct heads heads = project(network, input, source.storage ? source : input), plain = heads;
    tape->term = TERM_QKV;
    if (model->rotary_share > 0) {
        heads.query = rotate(network, plain.query);
        heads.key = rotate(network, plain.key);
        autograd_tick(tape, VALUES(plain.query, plain.key));
    }
    if (network->caching && (model->layout == LAYOUT_DECODER || in_second_stack)) {
        struct heads fresh = heads;
        heads.key = remember(network, fresh.key);
        heads.value = remember(network, fresh.value);
        autograd_hold(tape, fresh.key.storage);
    }

    struct value mask = model_uses_window(model, layer) ? network->window_mask : network->full_mask;
    if (model->relative_buckets)
        mask = source.storage ? (struct value){0} : network->position_bias[in_second_stack];
    struct attention_result result = {0};
    if (network->job->attention == ATTENTION_EAGER)
        result = eager(network, heads, mask);
    else
        result.output = fused(network, heads, mask);

    struct value merged = result.output;
    if (!merged.interleaved)
        merged = op_unary(tape, UNARY_CLONE, merged);
    merged.extent = with_width(input.extent, model->heads * model->head_size);
    merged.interleaved = false;
    tape->term = TERM_ATTENTION_OUTPUT;
    result.output =
        module_linear(network, merged, model->hidden, model->output_bias, LINEAR_ATTENTION);
    autograd_tick(tape, VALUES(input, heads.query, heads.key, heads.value, result.probabilities));
    return result;
}
