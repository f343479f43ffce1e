#include "report/analysis/advice/described_job.h"

#include "report/analysis/formula/refined.h"
#include "report/analysis/formula/state.h"
#include "report/model/evidence.h"

static const char *const fusable[] = {
    [OPTIMIZER_SGD] = "SGD",     [OPTIMIZER_MOMENTUM] = "SGD", [OPTIMIZER_ADAM] = "Adam",
    [OPTIMIZER_ADAMW] = "AdamW", [OPTIMIZER_AMSGRAD] = "Adam", [OPTIMIZER_ADAGRAD] = "Adagrad",
};

static struct job job_with(struct job job, const struct changes *changes)
{
    const uint64_t *of = changes->of;
    if (of[CHANGE_FUSED_OPTIMIZER])
        job.optimizer_kernel = KERNEL_FUSED;
    if (of[CHANGE_LIGHTER_OPTIMIZER]) {
        job.optimizer = lighter_optimizer(job.optimizer);
        job.optimizer_kernel = KERNEL_LOOP;
    }
    if (of[CHANGE_ACCUMULATION]) {
        job.batch = part_of_batch(job.batch, of[CHANGE_ACCUMULATION]);
        job.accumulation = !job.inference;
    }
    job.loss_parts = of[CHANGE_CHUNKED_LOSS];
    job.checkpointed_layers = of[CHANGE_CHECKPOINTING];
    job.checkpointing |= of[CHANGE_CHECKPOINTING] != 0;
    if (of[CHANGE_MIXED_PRECISION]) {
        job.precision = PRECISION_AMP;
        job.gathers_fp32 = true;
    }
    job.halves_frozen = of[CHANGE_FROZEN_16BIT];
    if (of[CHANGE_FROZEN_4BIT])
        job.weight_bits = 4;
    if (of[CHANGE_SHARDING]) {
        job.gathers_fp32 |= !job_gathers_weights(&job);
        job.gpus = of[CHANGE_SHARDING];
        job.shard = SHARD_FSDP;
    }
    return job;
}

/* A storage is live through the tick at which it dies. */
static struct variant variant_of_tape(const struct autograd *tape)
{
    struct variant variant = {.update = tape->now - 1};
    ARRAY_FOREACH (storage, &tape->storages)
        variant_add(&variant,
                    (struct piece){storage->bytes, storage->born,
                                   storage->dies == TICK_FOREVER ? INFINITY : storage->dies + 0.5,
                                   .bucket = (uint8_t)storage->bucket});
    return variant;
}

struct demand described_job_weigh(const struct estimate *unchanged, const struct changes *changes,
                                  struct conditions conditions, uint64_t gpu_bytes)
{
    struct estimate estimate = {.job = job_with(unchanged->job, changes),
                                .parameters = unchanged->parameters};
    if (!gpu_bytes) {
        refined_estimate(&estimate);
        return (struct demand){.allocated = estimate.phase_peak[estimate.peak_phase]};
    }
    struct autograd tape = refined_play(&estimate);
    struct variant variant = variant_of_tape(&tape);
    struct demand demand = rehearse(&variant, changes, &conditions, gpu_bytes);
    variant_deinit(&variant);
    autograd_deinit(&tape);
    return demand;
}

static struct demand weigh(void *context, const struct changes *changes, uint64_t gpu_bytes)
{
    const struct estimate *estimate = context;
    bool has_nccl = estimate->job.gpus > 1 && estimate->job.shard != SHARD_LAYERS;
    struct conditions conditions = {.settings = settings_default(),
                                    .outside = CONTEXT_ALLOWANCE + (has_nccl ? NCCL_ALLOWANCE : 0),
                                    .has_nccl = has_nccl,
                                    .keeps_margin = true};
    return described_job_weigh(estimate, changes, conditions, gpu_bytes);
}

static const char *fusable_class(enum optimizer optimizer)
{
    return optimizer < COUNT_OF(fusable) ? fusable[optimizer] : NULL;
}

static void offer_for_training(uint64_t most[CHANGE_COUNT], const struct job *job)
{
    if (!job->offload_optimizer) {
        most[CHANGE_FUSED_OPTIMIZER] =
            fusable_class(job->optimizer) && job->optimizer_kernel != KERNEL_FUSED;
        most[CHANGE_LIGHTER_OPTIMIZER] = has_lighter_optimizer(job->optimizer);
    }
    if (job->shard != SHARD_LAYERS)
        most[CHANGE_SHARDING] = most_gpus(job->gpus, job_gathers_weights(job));
    if (!job_has_activations(job))
        return;
    most[CHANGE_MIXED_PRECISION] = job->precision == PRECISION_FP32;
    if (job->model.head == HEAD_LANGUAGE)
        most[CHANGE_CHUNKED_LOSS] = job->batch * job->sequence;
    if (!job->checkpointing)
        most[CHANGE_CHECKPOINTING] = job->model.layers + job->model.decoder_layers;
}

struct changes described_job_offers(const struct job *job)
{
    struct changes most = {.of[CHANGE_EXPANDABLE_SEGMENTS] = 1};
    most.of[CHANGE_ACCUMULATION] = job_has_activations(job) && job->batch > 1 ? job->batch : 0;
    if (job->inference || job->lora_rank) {
        most.of[CHANGE_FROZEN_16BIT] = precision_dtype(job->precision) == DTYPE_FP32;
        most.of[CHANGE_FROZEN_4BIT] = job->weight_bits != 4;
    }
    if (!job->inference)
        offer_for_training(most.of, job);
    return most;
}

void plan_from_estimate(struct plan *plan, const struct estimate *estimate, struct target target)
{
    const struct job *job = &estimate->job;
    struct subject subject = {
        .most = described_job_offers(job),
        .gpus = job->gpus,
        .is_sharded = job_gathers_weights(job),
        .evidence = SEEN_TRANSFORMERS,
        .batch = job->batch,
        .optimizer = job->optimizer,
        .optimizer_class = fusable_class(job->optimizer),
        .inference = job->inference,
        .lacks_bf16 = target.gpu && lacks_bf16(target.gpu->major),
        .weigh = weigh,
        .context = (void *)estimate,
    };
    plan_init(plan, &subject, target);
    if (!job_has_activations(job))
        plan->caveat = "Activations are left out, so this is the least that the job needs.";
}
