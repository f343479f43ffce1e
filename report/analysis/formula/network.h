/* A transformer being run on a tape, and the modules that it is built from. A module declares its
 * weights as it runs, so the parameter count and the activations come from one description. */
#pragma once

#include "report/analysis/formula/job.h"
#include "report/analysis/formula/operators.h"

struct weight {
    struct value value;
    struct value cast; /* autocast's copy, while its cache holds one */
    uint32_t layer;    /* from 1, or 0 outside the layers */
    bool is_adapter;   /* LoRA's, and not counted among the model's parameters */
};

/* What backward needs in order to treat a layer as a unit, or to run it again. */
struct layer_run {
    struct value input, output;
    size_t first_node, end_node, first_weight, end_weight;
    uint32_t first_tick, last_tick;
};

struct network {
    struct autograd tape;
    const struct job *job;
    const struct model_config *model;
    uint64_t batch, sequence;
    /* Of the weights as modules see them, and as they are kept. FSDP may gather in 16 bits. */
    enum dtype dtype, stored_dtype;
    struct quantization quantization;
    bool training;

    ARRAY(struct weight) weights;
    size_t next_weight; /* below `weights.count` while a layer runs again */
    ARRAY(struct layer_run) layers;

    /* What all layers read. Each may be none. */
    struct value cosine, sine, full_mask, window_mask, encoder_output, position_bias[2];
    bool caching;
    ARRAY(struct value) cache; /* keys and values */
    struct value logits, loss;
    struct value head_gradient; /* of a loss in slices, or none */
};

/* Which linear layers get LoRA's adapters, and which are quantized. */
enum linear_role {
    LINEAR_QUERY_OR_VALUE = LORA_QV,
    LINEAR_ATTENTION = LORA_ATTENTION,
    LINEAR_MLP = LORA_ALL,
    LINEAR_OUTSIDE, /* not in a layer: never */
};

static inline double network_widening(const struct network *network)
{
    return (double)dtype_size(network->stored_dtype) / dtype_size(network->dtype);
}

/* The index of the next weight, which is declared if this is the module's first run. */
size_t network_weight(struct network *network, struct extent extent);
/* Gives a weight the size that it has when quantized. */
void network_pack(struct network *network, size_t weight);
/* Ends an autocast region: its cache lets go of the weights' copies. */
void network_drop_casts(struct network *network, size_t first_weight, size_t end_weight);

/* `input` times the last two dimensions, [outputs, inputs], of a weight that exists. */
struct value module_project(struct network *network, struct value input, size_t weight, bool bias);
struct value module_linear(struct network *network, struct value input, uint64_t outputs, bool bias,
                           enum linear_role role);
/* A weight of [experts, outputs, inputs] that holds `joined` projections, or with one expert a
 * router's, as its product will read it. */
struct value module_expert_weight(struct network *network, struct extent extent, uint64_t joined);
/* `input` times the last two dimensions of such a weight, which is in the input's precision. */
struct value module_multiply(struct network *network, struct value input, struct value matrix);
struct value module_embedding(struct network *network, struct value indices, uint64_t rows,
                              uint64_t width);
struct value module_norm(struct network *network, struct value input);
struct value module_activation(struct network *network, struct value input);
struct value module_dropout(struct network *network, struct value input, bool enabled);
