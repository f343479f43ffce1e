#include "report/analysis/theory/formula_job.h"

#include <math.h>

#include "report/analysis/formula/refined.h"

/* The rank is the adapters' narrow side, and their number tells which layers have them. */
static void recognise_lora(struct job *job, const struct traits *traits,
                           const struct model_config *model)
{
    struct job trial = {.has_model = true, .model = *model};
    ARRAY_FOREACH (group, &traits->trained)
        for (int i = 0; group->shape->rank == 2 && i < 2; i++)
            if (!trial.lora_rank || group->shape->dims[i] < trial.lora_rank)
                trial.lora_rank = group->shape->dims[i];
    double least_miss = INFINITY;
    for (trial.lora_targets = LORA_QV; trial.lora_rank && trial.lora_targets <= LORA_ALL;
         trial.lora_targets++) {
        struct estimate estimate;
        struct error ignored;
        if (!estimate_init(&estimate, &trial, &ignored))
            return;
        double miss = fabs((double)estimate.trained - (double)traits->trained_parameters);
        estimate_deinit(&estimate);
        if (miss < least_miss) {
            least_miss = miss;
            job->lora_rank = trial.lora_rank;
            job->lora_targets = trial.lora_targets;
        }
    }
}

struct job formula_job(const struct job *request, const struct device_report *device,
                       const struct traits *traits)
{
    struct job job = *request, seen = traits->job;
    uint64_t evidence = device->model.evidence;
    if (job.has_model && evidence & SEEN_TRANSFORMERS)
        job.model.use_cache = evidence & SEEN_KV_CACHE;
    if (job.has_model && evidence & SEEN_PEFT &&
        traits->trained_parameters < traits->parameters / 2)
        recognise_lora(&seen, traits, &job.model);
    if (job.has_model && evidence & SEEN_FSDP && !seen.gpus && traits->parameters) {
        seen.gpus =
            (uint64_t)fmax(1, round(refined_count(&job.model) / (double)traits->parameters));
        seen.shard = SHARD_FSDP;
    }
    if (!job.has_model && !traits->count_hidden)
        seen.parameters = traits->parameters;
    if (!seen.sequence && !job.sequence)
        seen.batch = 0;
    if (job.formula == FORMULA_TEXTBOOK)
        seen.lora_rank = seen.lora_targets = seen.weight_bits = 0;
    /* A step of generate() is one pass, which makes logits for its last token alone. */
    if (job.has_model && job.model.layout == LAYOUT_DECODER && job.formula != FORMULA_TEXTBOOK &&
        seen.inference && seen.sequence && evidence & SEEN_GENERATION)
        seen.new_tokens = 1;
    seen.offload_optimizer = traits->is_paged;
    job_inherit(&job, &seen);
    return job;
}
