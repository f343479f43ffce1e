#include "report/analysis/theory/theory.h"

#include <math.h>
#include <string.h>

#include "report/analysis/formula/refined.h"
#include "report/analysis/formula/state.h"
#include "report/analysis/theory/description.h"

static void state_bucket(struct theory_report *theory, enum bucket bucket, double bytes)
{
    theory->known[bucket] = true;
    theory->buckets[bucket] = estimate_bytes(bytes);
}

static void derive_from_trace(struct theory_report *theory)
{
    const struct traits *traits = &theory->traits;
    if (traits->count_hidden) {
        theory->caption = xasprintf("No theory: %s, so the parameter count is unknown. Give it "
                                    "with --model config.json.",
                                    traits->count_hidden);
        return;
    }
    double state = 0, cast = 0;
    ARRAY_FOREACH (group, &traits->trained)
        state += (double)group->count * optimizer_state_bytes(traits->job.optimizer,
                                                              extent_of(group->shape),
                                                              group->shape->dtype);
    ARRAY_FOREACH (group, &traits->weights)
        if (traits->autocast && group->shape->dtype == DTYPE_FP32)
            cast += (double)(group->count * group->shape->requested) / 2;
    theory->parameters = traits->parameters;
    state_bucket(theory, BUCKET_PARAMETER, (double)traits->parameter_bytes);
    state_bucket(theory, BUCKET_GRADIENT, (double)traits->trained_bytes);
    state_bucket(theory, BUCKET_WEIGHT_CAST, cast);
    if (traits->job.optimizer || !traits->trains)
        state_bucket(theory, BUCKET_OPTIMIZER, state);
    AUTO_FREE char *job = describe_traits(traits);
    theory->caption =
        xasprintf("Theory: %s. It gives each bucket's full size, which the peak need "
                  "not hold.%s --model config.json adds a transformer's activations.",
                  job,
                  traits->has_weight_copies
                      ? " It leaves out the optimizer bucket's master or averaged weights."
                      : "");
}

static bool fills_kv_cache(const struct catalog *catalog)
{
    ARRAY_FOREACH (frame, &catalog->frames)
        if (strstr(frame->file, "cache_utils.py"))
            return true;
    return false;
}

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

static struct job combine(const struct job *request, const struct device_report *device,
                          const struct traits *traits)
{
    struct job job = *request, seen = traits->job;
    uint64_t evidence = device->model.evidence;
    if (job.has_model && evidence & SEEN_TRANSFORMERS)
        job.model.use_cache = fills_kv_cache(device->catalog);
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
    job_inherit(&job, &seen);
    return job;
}

/* A config for another model would give figures that look right and are not. */
static const char *mismatch(const struct theory_report *theory)
{
    const struct traits *traits = &theory->traits;
    const struct estimate *estimate = &theory->estimate;
    double count =
        (double)(estimate->parameters + (estimate->job.lora_rank ? estimate->trained : 0));
    if (traits->count_hidden || fabs((double)traits->parameters - count) <= count / 100)
        return "";
    return " The trace's weights differ from that count by over 1%: is it the same model?";
}

static void derive_from_request(struct theory_report *theory, const struct device_report *device,
                                const struct job *request)
{
    struct job job = combine(request, device, &theory->traits);
    struct estimate *estimate = &theory->estimate;
    struct error error;
    theory->has_estimate = estimate_init(estimate, &job, &error);
    if (!theory->has_estimate) {
        theory->caption = xasprintf("No theory: %s.", error.message);
        return;
    }
    theory->parameters = estimate->parameters;
    bool shaped = job_has_activations(&job);

    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (shaped)
            state_bucket(theory, bucket, (double)estimate->buckets[bucket]);
        else if (bucket <= BUCKET_OPTIMIZER || bucket == BUCKET_WEIGHT_CAST)
            state_bucket(theory, bucket, (double)estimate->largest[bucket]);
    comparison_init(&theory->layer, &theory->sample, &theory->layers, estimate);
    AUTO_FREE char *text = describe_estimate(estimate);
    theory->caption = xasprintf(
        "Theory (%s formula): %s.%s%s%s%s", formula_names[estimate->job.formula], text,
        job.optimizer || job.inference ? "" : " The trace shows no optimizer, so that is assumed.",
        estimate->buckets[BUCKET_OTHER]
            ? " Its `other` is the allocator's rounding, which the measured buckets hold."
            : "",
        shaped ? ""
               : " Activations need --model, and --batch and --seq where the trace does not show "
                 "them.",
        mismatch(theory));
}

static bool start(void *state, struct device_report *device)
{
    struct theory_report *theory = state;
    sample_init(&theory->sample, device);
    return true;
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    (void)first_index;
    sample_read(&((struct theory_report *)state)->sample, events, count);
}

static void finish(void *state, struct device_report *device)
{
    struct theory_report *theory = device->theory = state;
    const struct job *request = device->request->theory;
    traits_init(&theory->traits, device, &theory->sample,
                request && request->has_model ? &request->model : NULL);
    theory->layers = layers_find(&theory->sample, false);
    if (request)
        derive_from_request(theory, device, request);
    else
        derive_from_trace(theory);
}

static void release(struct device_report *device)
{
    struct theory_report *theory = device->theory;

    if (theory->has_estimate)
        estimate_deinit(&theory->estimate);
    comparison_deinit(&theory->layer);
    ARRAY_FREE(&theory->layers.calls);
    traits_deinit(&theory->traits);
    sample_deinit(&theory->sample);
    free(theory->caption);
}

const struct analysis theory_analysis = {sizeof(struct theory_report), start, consume, finish,
                                         release};
