#include "report/analysis/formula/transformer.h"

#include "report/analysis/formula/attention.h"

#define NONE ((struct value){0})

/* The MLP's wide middle, from a tensor that holds the gate beside the other half. */
static struct value gate_halves(struct network *network, struct value both)
{
    struct autograd *tape = &network->tape;
    struct value gate = op_part(tape, both, network->model->mlp);
    struct value up = op_part(tape, both, network->model->mlp);
    tape->term = TERM_MLP_HIDDEN;
    return op_mul(tape, module_activation(network, gate), up);
}

/* Each token goes to a fixed number of experts, so the routing does not change the total size. */
static struct value experts(struct network *network, struct value input)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    struct value router =
        module_expert_weight(network, EXTENT(1, model->experts, model->hidden), 1);
    struct value scores =
        module_multiply(network, op_autocast(tape, input), op_autocast(tape, router));
    scores = op_unary(tape, UNARY_SOFTMAX, op_cast(tape, scores, DTYPE_FP32));
    struct extent routed =
        EXTENT(network->batch, network->sequence, model->experts_per_token, model->hidden);
    struct value shares = op_resize(tape, "topk", scores, with_width(routed, 1));
    struct value hidden = op_resize(tape, "index", input, routed);
    enum dtype autocast = tape->autocast;
    tape->autocast = DTYPE_UNKNOWN; /* grouped_mm runs in the weights' precision */
    struct value up =
        module_expert_weight(network, EXTENT(model->experts, 2 * model->mlp, model->hidden), 2);
    hidden = gate_halves(network, module_multiply(network, hidden, up));
    struct value down =
        module_expert_weight(network, EXTENT(model->experts, model->hidden, model->mlp), 1);
    hidden = op_unary(tape, UNARY_INDEX_COPY, module_multiply(network, hidden, down));
    hidden = op_mul(tape, hidden, op_cast(tape, shares, hidden.dtype));
    tape->autocast = autocast;
    autograd_tick(tape, VALUES(up, down, hidden));
    return op_cast(tape, op_resize(tape, "sum", hidden, input.extent), input.dtype);
}

static struct value mlp(struct network *network, struct value input)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    tape->term = TERM_MLP_INPUT;
    if (model->experts)
        return experts(network, input);
    uint64_t width = model->joint_gate ? 2 * model->mlp : model->mlp;
    struct value hidden = module_linear(network, input, width, model->mlp_bias, LINEAR_MLP);
    tape->term = TERM_MLP_HIDDEN;
    hidden = model->joint_gate ? gate_halves(network, hidden) : module_activation(network, hidden);
    if (model->gated && !model->joint_gate) {
        tape->term = TERM_MLP_INPUT;
        struct value up = module_linear(network, input, width, model->mlp_bias, LINEAR_MLP);
        tape->term = TERM_MLP_HIDDEN;
        hidden = op_mul(tape, hidden, up);
    }
    hidden = module_dropout(network, hidden, model->mlp_dropout);
    struct value output =
        module_linear(network, hidden, model->hidden, model->mlp_bias, LINEAR_MLP);
    autograd_hold(tape, input.storage);
    return output;
}

static struct value block_input(struct network *network, struct value residual)
{
    return network->model->norm_first ? module_norm(network, residual) : residual;
}

static struct value add_block(struct network *network, struct value residual, struct value output)
{
    const struct model_config *model = network->model;
    if (model->norm_outputs)
        output = module_norm(network, output);
    network->tape.term = TERM_DROPOUT;
    output = module_dropout(network, output, model->residual_dropout);
    struct value sum = op_add(&network->tape, residual, output);
    return model->norm_first ? sum : module_norm(network, sum);
}

struct value transformer_layer(struct network *network, size_t layer, struct value input)
{
    struct autograd *tape = &network->tape;
    tape->layer = (uint32_t)layer + 1;
    struct attention_result attended =
        attention_run(network, layer, block_input(network, input), NONE);
    struct value hidden = add_block(network, input, attended.output);
    if (layer >= network->model->layers) {
        attended =
            attention_run(network, layer, block_input(network, hidden), network->encoder_output);
        hidden = add_block(network, hidden, attended.output);
    }
    struct value read = network->model->parallel_residual ? input : hidden;
    struct value output = add_block(network, hidden, mlp(network, block_input(network, read)));
    autograd_tick(tape, VALUES(input, attended.probabilities));
    if (network->model->joint_qkv && !network->model->gated)
        autograd_hold(tape, attended.output.storage); /* GPT-2 and GPT-NeoX keep a name for it */
    tape->layer = 0;
    return output;
}

static struct value run_layers(struct network *network, struct value hidden, uint64_t count)
{
    struct autograd *tape = &network->tape;
    for (uint64_t i = 0; i < count; i++) {
        struct layer_run run = {.input = hidden,
                                .first_node = tape->nodes.count,
                                .first_weight = network->weights.count,
                                .first_tick = tape->now + 1};
        tape->saving = !job_checkpoints(network->job, network->layers.count);
        run.output = hidden = transformer_layer(network, network->layers.count, hidden);
        tape->saving = true;
        run.end_node = tape->nodes.count;
        run.end_weight = network->weights.count;
        run.last_tick = tape->now;
        *ARRAY_PUSH(&network->layers) = run;
    }
    return hidden;
}

static struct value add_table(struct network *network, struct value hidden, uint64_t rows,
                              uint64_t batch)
{
    struct autograd *tape = &network->tape;
    struct value indices =
        autograd_tensor(tape, "arange", EXTENT(batch, network->sequence), DTYPE_INT64);
    return op_add(tape, hidden, module_embedding(network, indices, rows, network->model->hidden));
}

/* The embeddings, layers and last norm of one stack. The token table is weight 0. */
static struct value run_stack(struct network *network, struct value tokens, uint64_t layers)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    struct value embedded = op_embedding(tape, network->weights.items[0].value, tokens);
    /* transformers does this so that a checkpointed layer has a backward when the table is frozen.
     */
    if (network->training && network->job->checkpointing && !embedded.slot) {
        autograd_require_gradient(tape, &embedded, false);
        autograd_storage(tape, embedded.storage)->dies = TICK_FOREVER; /* a leaf of the graph */
    }
    if (model->scaled_embedding)
        embedded = op_unary(tape, UNARY_SCALE, embedded);
    struct value hidden = embedded;
    if (model->embedding != model->hidden)
        hidden = module_linear(network, hidden, model->hidden, false, LINEAR_OUTSIDE);
    if (model->token_types)
        hidden = add_table(network, hidden, model->token_types, network->batch);
    if (model->positions)
        hidden = add_table(network, hidden, model->positions + model->position_offset, 1);
    if (model->layout == LAYOUT_ENCODER)
        hidden = module_norm(network, hidden);
    hidden = module_dropout(network, hidden, model->embedding_dropout);
    attention_prepare(network, embedded);
    if (model->relative_buckets) {
        struct extent pairs = EXTENT(network->sequence, network->sequence);
        network->position_bias[network->layers.count > 0] =
            module_embedding(network, autograd_tensor(tape, "arange", pairs, DTYPE_INT64),
                             model->relative_buckets, model->heads);
    }

    hidden = run_layers(network, hidden, layers);
    if (model->norm_first && !model->no_final_norm)
        hidden = module_norm(network, hidden);
    hidden = module_dropout(network, hidden, model->mlp_dropout);
    if (model->embedding != model->hidden)
        hidden = module_linear(network, hidden, model->embedding, false, LINEAR_OUTSIDE);
    autograd_tick(tape, VALUES(embedded, network->full_mask, network->window_mask, network->cosine,
                               network->sine));
    return hidden;
}

static struct value one_token(struct value hidden)
{
    hidden.extent.dims[1] = hidden.extent.dims[1] > 0;
    return hidden;
}

static struct value pool(struct network *network, struct value hidden)
{
    hidden =
        module_linear(network, one_token(hidden), network->model->hidden, true, LINEAR_OUTSIDE);
    return op_unary(&network->tape, UNARY_TANH, hidden);
}

static struct value language_head(struct network *network, struct value hidden)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    bool masked = model->layout == LAYOUT_ENCODER;
    if (masked) {
        hidden = module_linear(network, hidden, model->hidden, true, LINEAR_OUTSIDE);
        hidden = module_norm(network, module_activation(network, hidden));
        /* The head's own bias is tied to the decoder's only along with the embeddings. */
        if (!model->tied)
            network_weight(network, EXTENT(model->vocabulary));
    }
    size_t weight =
        model->tied ? 0 : network_weight(network, EXTENT(model->vocabulary, model->embedding));
    if (network->quantization.of_head && !model->tied)
        network_pack(network, weight);
    struct value logits = module_project(
        network, network->job->new_tokens ? one_token(hidden) : hidden, weight, masked);
    autograd_storage(tape, logits.storage)->bucket = tape->bucket = BUCKET_OUTPUT;
    if (model->capped_logits)
        logits = op_unary(tape, UNARY_SCALE,
                          op_unary(tape, UNARY_TANH, op_unary(tape, UNARY_SCALE, logits)));
    return logits;
}

/* One slice stands for all, as each is checkpointed. Beside it lies the sum of the output layer's
 * gradients from the slices before. */
static struct value take_slice(struct network *network, struct value hidden)
{
    const struct job *job = network->job;
    struct autograd *tape = &network->tape;
    uint64_t tokens = (job->batch * job->sequence + job->loss_parts - 1) / job->loss_parts;
    if (!job->lora_rank)
        network->head_gradient =
            autograd_tensor(tape, "add", EXTENT(job->model.vocabulary, job->model.embedding),
                            tape->autocast ?: network->dtype);
    return op_resize(tape, "split", hidden, EXTENT(1, tokens, value_width(hidden)));
}

static struct value run_head(struct network *network, struct value hidden)
{
    const struct model_config *model = network->model;
    bool decoder = model->layout == LAYOUT_DECODER;
    switch (model->head) {
    case HEAD_LANGUAGE:
        break;
    case HEAD_NONE:
    case HEAD_ENCODER_ONLY:
        if (model->layout == LAYOUT_ENCODER)
            pool(network, hidden);
        return hidden;
    case HEAD_SEQUENCE_LABEL:
        return module_linear(network, decoder ? hidden : pool(network, hidden), model->labels,
                             !decoder, LINEAR_OUTSIDE);
    case HEAD_TOKEN_LABEL:
        return module_linear(network, hidden, model->labels, model->token_label_bias,
                             LINEAR_OUTSIDE);
    case HEAD_ANSWER_SPAN:
        return module_linear(network, hidden, decoder ? 2 : model->labels, true, LINEAR_OUTSIDE);
    case HEAD_CHOICE:
        return module_linear(network, pool(network, hidden), 1, true, LINEAR_OUTSIDE);
    case HEAD_NEXT_SENTENCE:
        return module_linear(network, pool(network, hidden), 2, true, LINEAR_OUTSIDE);
    case HEAD_LANGUAGE_AND_NEXT_SENTENCE:
        module_linear(network, pool(network, hidden), 2, true, LINEAR_OUTSIDE);
        break;
    }
    return language_head(network, hidden);
}

/* cross_entropy keeps the log-probabilities; its backward makes their gradient and the logits'. */
static struct value cross_entropy(struct network *network, struct value logits)
{
    struct autograd *tape = &network->tape;
    tape->bucket = BUCKET_OUTPUT;
    bool upcasts = network->model->layout == LAYOUT_DECODER;
    struct value wide = upcasts ? op_cast(tape, logits, DTYPE_FP32) : logits;
    struct value logarithms = op_unary(tape, UNARY_LOG_SOFTMAX, wide);
    if (tape->autocast)
        logarithms = op_cast(tape, logarithms, DTYPE_FP32);
    autograd_tick(tape, VALUES(logits, wide, logarithms));
    struct value labels =
        autograd_tensor(tape, "labels", with_width(logits.extent, 1), DTYPE_INT64);
    struct value loss =
        autograd_tensor(tape, "nll_loss", EXTENT(network->batch > 0), logarithms.dtype);
    autograd_record(tape, "nll_loss", &loss,
                    (struct node){.inputs = {{logarithms.slot}},
                                  .saved = {logarithms.storage, labels.storage}});
    tape->bucket = BUCKET_TEMPORARY;
    return loss;
}

void transformer_forward(struct network *network)
{
    const struct model_config *model = network->model;
    struct autograd *tape = &network->tape;
    struct value tokens = {.extent = EXTENT(network->batch, network->sequence),
                           .dtype = DTYPE_INT64};
    tokens.storage = autograd_resident(tape, value_bytes(tokens), BUCKET_INPUT);
    network_weight(network, EXTENT(model->vocabulary, model->embedding));
    struct value hidden = run_stack(network, tokens, model->layers);
    if (model->decoder_layers && model->head != HEAD_ENCODER_ONLY &&
        model->head != HEAD_TOKEN_LABEL) {
        network->encoder_output = hidden;
        tokens.extent.dims[1] = network->sequence =
            network->job->target_sequence ?: network->sequence;
        hidden = run_stack(network, tokens, model->decoder_layers);
    }
    network->logits =
        run_head(network, network->job->loss_parts ? take_slice(network, hidden) : hidden);
    if (network->training && model->head != HEAD_NONE && model->head != HEAD_ENCODER_ONLY)
        network->loss = cross_entropy(network, network->logits);
    else if (network->training)
        network->loss = op_resize(tape, "mean", hidden, EXTENT(network->batch > 0));
    autograd_tick(tape, VALUES(hidden, network->logits, network->encoder_output));
}
