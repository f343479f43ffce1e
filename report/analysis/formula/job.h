/* What is to be run: the model, the batch, and how it is trained or served. */
#pragma once

#include "report/read/config.h"

/* In each of these, zero is "not stated". */
enum formula {
    FORMULA_REFINED = 1,
    FORMULA_TEXTBOOK
};
enum precision {
    PRECISION_FP32 = 1,
    PRECISION_AMP,
    PRECISION_BF16,
    PRECISION_FP16
};
enum attention {
    ATTENTION_EAGER = 1,
    ATTENTION_FUSED
};
enum shard {
    SHARD_NONE = 1,
    SHARD_ZERO1,
    SHARD_ZERO2,
    SHARD_ZERO3,
    SHARD_FSDP,
    SHARD_LAYERS
};
enum lora_targets {
    LORA_QV = 1,
    LORA_ATTENTION,
    LORA_ALL
};
enum optimizer_kernel {
    KERNEL_FOREACH = 1,
    KERNEL_FUSED,
    KERNEL_LOOP
};
enum optimizer {
    OPTIMIZER_SGD = 1,
    OPTIMIZER_MOMENTUM,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_AMSGRAD,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_ADAGRAD,
    OPTIMIZER_ADAFACTOR,
    OPTIMIZER_ADAM8BIT,
};

/* The names that the command line and the views use. Each list has "" at 0 and ends with NULL. */
extern const char *const formula_names[],
    *const precision_names[], *const attention_names[], *const shard_names[],
                                                            *const lora_target_names[],
                                                                *const optimizer_kernel_names[],
                                                                    *const optimizer_names[];

/* Whatever is zero is not stated, so that one job can be laid over another. */
struct job {
    bool has_model;
    struct model_config model;
    const char *model_path;
    bool takes_any_model; /* one that the formula lacks is then no error in --model */
    uint64_t parameters;  /* in place of the model's own count */
    uint64_t batch, sequence;
    uint64_t target_sequence; /* a decoder's, where a trace shows that it is not its encoder's */
    uint64_t new_tokens;      /* generated after a prompt of `sequence` */
    uint64_t gpus, lora_rank, weight_bits;
    uint64_t workspace_bytes; /* of cuBLAS, for one matrix product */
    enum formula formula;
    enum precision precision;
    enum attention attention;
    enum shard shard;
    enum lora_targets lora_targets;
    enum optimizer optimizer;
    enum optimizer_kernel optimizer_kernel;
    bool inference, checkpointing, offload_optimizer;
    bool gathers_fp32; /* under amp, FSDP has no mixed-precision policy and leaves the casts to
                          autocast */
    bool casts_halves; /* 16-bit weights run under autocast too, as with Trainer's `bf16=True` */
    bool accumulation; /* gradients stay allocated from one pass to the next */
    bool keep_outputs; /* the script holds the logits and the KV cache until its next forward */

    /* No flag sets these. A plan does, to weigh its changes. */
    uint64_t checkpointed_layers; /* with `checkpointing`: only the first so many */
    uint64_t loss_parts;          /* the output layer and the loss run on so many slices */
    bool halves_frozen;           /* under amp, the frozen weights are kept in 16 bits */
};

/* Fills what `job` leaves unstated from `fallback`. */
void job_inherit(struct job *job, const struct job *fallback);

/* Gives defaults to the rest. Fails, naming the flags, where the parts contradict each other. */
bool job_complete(struct job *job, struct error *error);

/* Of a complete job: the checkpoint's, unless --weight-bits asks for another. */
struct quantization job_quantization(const struct job *job);

static inline bool job_has_activations(const struct job *job)
{
    return job->has_model && job->batch && job->sequence;
}

/* Layers are counted from 0, through the encoder and then the decoder. */
static inline bool job_checkpoints(const struct job *job, uint64_t layer)
{
    return job->checkpointing && (!job->checkpointed_layers || layer < job->checkpointed_layers);
}

static inline bool job_gathers_weights(const struct job *job)
{
    return (job->shard == SHARD_ZERO3 || job->shard == SHARD_FSDP) && job->gpus > 1;
}

/* Into how many parts, one a GPU, the weights, gradients and optimizer state are cut. */
struct shares {
    double parameter, gradient, optimizer;
};
struct shares job_shares(const struct job *job);
