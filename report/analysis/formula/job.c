#include "report/analysis/formula/job.h"

#include <stddef.h>

#include "report/base/size.h"

/* PyTorch's choice before Hopper: two buffers of 4 MiB and eight of 16 KiB. */
#define DEFAULT_WORKSPACE_BYTES (2 * (4 * MIB) + 8 * (16 * KIB))

const char *const formula_names[] = {"", "refined", "textbook", NULL};
const char *const precision_names[] = {"", "fp32", "amp", "bf16", "fp16", NULL};
const char *const attention_names[] = {"", "eager", "fused", NULL};
const char *const shard_names[] = {"", "none", "zero1", "zero2", "zero3", "fsdp", "layers", NULL};
const char *const lora_target_names[] = {"", "qv", "attention", "all", NULL};
const char *const optimizer_kernel_names[] = {"", "foreach", "fused", "loop", NULL};
const char *const optimizer_names[] = {"",          "sgd",      "momentum", "adam",
                                       "adamw",     "amsgrad",  "rmsprop",  "adagrad",
                                       "adafactor", "adam8bit", NULL};

void job_inherit(struct job *job, const struct job *fallback)
{
#define INHERIT(field) job->field = job->field ? job->field : fallback->field
    INHERIT(parameters);
    INHERIT(batch);
    if (!job->sequence)
        INHERIT(target_sequence);
    INHERIT(sequence);
    INHERIT(new_tokens);
    INHERIT(gpus);
    INHERIT(lora_rank);
    INHERIT(casts_halves);
    INHERIT(weight_bits);
    INHERIT(workspace_bytes);
    INHERIT(formula);
    INHERIT(precision);
    INHERIT(attention);
    INHERIT(shard);
    INHERIT(lora_targets);
    INHERIT(optimizer);
    INHERIT(optimizer_kernel);
    INHERIT(inference);
    INHERIT(checkpointing);
    INHERIT(offload_optimizer);
    INHERIT(gathers_fp32);
    INHERIT(accumulation);
    INHERIT(keep_outputs);
#undef INHERIT
}

static const char *contradiction(const struct job *job)
{
    if (!job->has_model && !job->parameters)
        return "give the model with --model config.json, or its size with --params 7B";
    if (job->batch && !job->sequence)
        return "--seq is missing: --batch needs it";
    if (job->sequence && !job->batch)
        return "--batch is missing: --seq needs it";
    if (job->shard > SHARD_NONE && !job->gpus)
        return "--gpus is missing: --shard needs it";
    if (job->lora_targets && !job->lora_rank)
        return "--lora is missing: --lora-targets needs it";
    if (job->lora_rank && !job->has_model)
        return "--model is missing: the size of --lora's adapters depends on the layers' shapes";
    if (job->new_tokens && !job_has_activations(job))
        return "--generate needs --model, --batch and --seq";
    if (job->new_tokens && job->model.layout != LAYOUT_DECODER)
        return "--generate covers decoder-only models";
    if (job->weight_bits && !job->inference && !job->lora_rank)
        return "quantized weights cannot be trained: add --lora RANK or --inference";
    if (job->formula == FORMULA_TEXTBOOK &&
        (job->lora_rank || job->weight_bits || job->offload_optimizer || job->new_tokens))
        return "the textbook formula has no term for --lora, --weight-bits, --offload-optimizer "
               "or --generate: use --formula refined";
    return NULL;
}

bool job_complete(struct job *job, struct error *error)
{
    job->inference |= job->new_tokens > 0;
    const struct quantization *stored = &job->model.quantization;
    bool expands = stored->can_expand && !job->inference && !job->lora_rank;
    if (job->formula != FORMULA_TEXTBOOK && !job->weight_bits && !expands)
        job->weight_bits = stored->bits;
    if (contradiction(job))
        return fail(error, "%s", contradiction(job));
    const struct job defaults = {
        .gpus = 1,
        .workspace_bytes = DEFAULT_WORKSPACE_BYTES,
        .formula = FORMULA_REFINED,
        /* Quantized weights are multiplied in half precision. */
        .precision = !job->weight_bits && !expands    ? PRECISION_FP32
                     : job->model.dtype == DTYPE_FP16 ? PRECISION_FP16
                                                      : PRECISION_BF16,
        /* PyTorch's fused kernels cannot cap the scores, so transformers falls back. */
        .attention = job->model.capped_scores || job->formula == FORMULA_TEXTBOOK ? ATTENTION_EAGER
                                                                                  : ATTENTION_FUSED,
        .shard = SHARD_NONE,
        .lora_targets = job->lora_rank ? LORA_QV : 0,
        .optimizer = OPTIMIZER_ADAM,
        .optimizer_kernel = job->optimizer == OPTIMIZER_ADAFACTOR ? KERNEL_LOOP : KERNEL_FOREACH,
    };
    job_inherit(job, &defaults);
    return true;
}

struct quantization job_quantization(const struct job *job)
{
    if (!job->weight_bits)
        return (struct quantization){0};
    return job->weight_bits == job->model.quantization.bits
               ? job->model.quantization
               : quantization_on_load(job->weight_bits);
}

struct shares job_shares(const struct job *job)
{
    double gpus = (double)job->gpus;
    return (struct shares){
        .parameter = job->shard >= SHARD_ZERO3 ? gpus : 1,
        .gradient = job->shard >= SHARD_ZERO2 ? gpus : 1,
        .optimizer = job->shard >= SHARD_ZERO1 ? gpus : 1,
    };
}
