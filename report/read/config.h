/* A transformer's architecture, read from the config.json that Hugging Face keeps beside it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "report/base/error.h"
#include "report/read/config_quantization.h"
#include "report/read/dtype.h"

/* Far above any real model, and low enough that an estimate stays instant. */
#define CONFIG_MAX_LAYERS 2048
#define CONFIG_MAX_SIZE INT32_MAX

enum model_layout {
    LAYOUT_DECODER,
    LAYOUT_ENCODER,
    LAYOUT_ENCODER_DECODER,
};

enum model_head {
    HEAD_LANGUAGE, /* causal or masked: a logit for each token of the vocabulary */
    HEAD_NONE,
    HEAD_ENCODER_ONLY,
    HEAD_SEQUENCE_LABEL,
    HEAD_TOKEN_LABEL,
    HEAD_ANSWER_SPAN,
    HEAD_CHOICE,
    HEAD_NEXT_SENTENCE,
    HEAD_LANGUAGE_AND_NEXT_SENTENCE,
};

enum model_norm {
    NORM_RMS,      /* written out in Python, scaled in the input's precision */
    NORM_RMS_FP32, /* the same, scaled before it returns from fp32 */
    NORM_LAYER,    /* nn.LayerNorm */
};

enum model_activation {
    ACTIVATION_KERNEL, /* one operator that keeps its input: silu, gelu */
    ACTIVATION_RELU,   /* one operator that keeps its output */
    ACTIVATION_RELU_SQUARED,
    ACTIVATION_GELU_NEW, /* the tanh approximation, written out in Python */
    ACTIVATION_GELU_FAST,
    ACTIVATION_GELU_QUICK,
};

struct model_config {
    const char *family; /* `model_type` */
    enum model_layout layout;
    enum model_head head;
    enum model_norm norm;
    enum model_activation activation;

    uint64_t layers, decoder_layers; /* the second in an encoder-decoder only */
    uint64_t hidden, heads, kv_heads, head_size, mlp, vocabulary, labels;
    uint64_t embedding;        /* width of the token table; projected where it is not `hidden` */
    uint64_t positions;        /* rows of a learned position table, or 0 */
    uint64_t position_offset;  /* rows that the table has beyond those */
    uint64_t token_types;      /* rows of a segment table, or 0 */
    uint64_t relative_buckets; /* rows of a relative position bias, or 0 */
    uint64_t experts, experts_per_token;
    uint64_t window;                            /* of sliding attention, or 0 */
    uint64_t full_every;                        /* each such layer ignores the window; 0 for none */
    uint64_t full_first;                        /* so do this many layers at the start */
    uint8_t listed_full[CONFIG_MAX_LAYERS / 8]; /* and these, by `layer_types`: a bit each */
    double rotary_share; /* of a head that is rotated; 0 without rotary positions */

    bool tied, gated, joint_qkv, joint_gate, qk_norm, scaled_embedding;
    bool qkv_bias, output_bias, mlp_bias, token_label_bias;
    bool norm_first;   /* before each block, not after its residual sum */
    bool norm_outputs; /* also on each block's output */
    bool plain_norms;  /* without weights */
    bool no_final_norm;
    bool parallel_residual; /* attention and MLP both read the layer's input */
    bool softmax_in_fp32;
    bool attention_dropout, residual_dropout, embedding_dropout, mlp_dropout;
    bool capped_scores, capped_logits;
    bool use_cache;
    bool nested; /* read from `text_config`: the model has other parts, such as a vision tower */

    /* These hold for a model that the formula lacks, too. */
    bool lacking;     /* the config may be sound, but its family or variant is not known here */
    enum dtype dtype; /* of the checkpoint, or DTYPE_UNKNOWN */
    struct quantization quantization;
    char
        unmodelled[512]; /* the keys that may change memory and were not read, as a list in prose */
};

/* Whether a layer, counted from 0, attends within the sliding window. */
static inline bool model_uses_window(const struct model_config *model, uint64_t layer)
{
    return model->window && layer >= model->full_first &&
           !(layer < CONFIG_MAX_LAYERS && model->listed_full[layer / 8] >> layer % 8 & 1) &&
           !(model->full_every && (layer + 1) % model->full_every == 0);
}

/* `path` is the file, or a model's folder. Absent optional keys take transformers' defaults. */
bool config_read(const char *path, struct model_config *config, struct error *error);
/* The same from JSON text. `name` stands for it in messages. */
bool config_parse(const char *name, const char *text, size_t length, struct model_config *config,
                  struct error *error);
