#include "tools/launcher/estimate/built.h"

#include <string.h>

#include "report/analysis/usage/usage.h"
#include "report/base/size.h"
#include "report/read/config_file.h"
#include "report/read/config_inert.h"
#include "report/view/json/json.h"
#include "tools/launcher/run.h"
#include "tools/launcher/transformers/scripts.h"

/* So that any job reaches its peak. It is only address space. */
#define ENOUGH_MEMORY (16384 * GIB)

const char *built_obstacle(const struct job *job)
{
    if (!job->model_path)
        return "--model is missing";
    if (job->parameters)
        return "--params applies to the formula only";
    if (job->formula)
        return "--formula applies to the formula only";
    if (job->offload_optimizer)
        return "--offload-optimizer applies to the formula only";
    if (job->shard == SHARD_ZERO1 || job->shard == SHARD_ZERO2 || job->shard == SHARD_LAYERS)
        return "--shard zero1, zero2 and layers apply to the formula only";
    bool packed = job->weight_bits || (job->model.quantization.bits &&
                                       (job->lora_rank || job->inference || job->new_tokens));
    if (packed && job_gathers_weights(job))
        return "sharding of quantized weights applies to the formula only";
    return NULL;
}

static json_t *describe_job(const struct estimate *estimate, const struct job *stated)
{
    struct quantization layout = job_quantization(&estimate->job);
    json_auto_t *all = json_estimate(estimate);
    return json_pack("{sO ss s{sI sI sI sf sf sb sb}}", "job", json_object_get(all, "job"),
                     "attention", attention_names[stated->attention], "quantization", "bits",
                     (json_int_t)layout.bits, "block_rows", (json_int_t)layout.block_rows,
                     "block_columns", (json_int_t)layout.block_columns, "block_bytes",
                     layout.block_bytes, "column_bytes", layout.column_bytes, "of_experts",
                     layout.of_experts, "of_head", layout.of_head);
}

static bool read_trace(struct built *built, const struct trial *trial, struct error *error)
{
    path_list traces = trial_traces(trial);
    if (traces.count)
        built->report = report_create(traces.items[0], &built->request, error);
    else
        fail(error, "the run left no trace; `vramtrace doctor` may say why");
    paths_free(&traces);
    return built->report &&
           ((built->report->devices.count && built->report->devices.items[0].usage) ||
            fail(error, "the run's trace shows no tensors; `vramtrace doctor` may say why"));
}

static bool run_job(struct built *built, const struct estimate *estimate, const struct job *stated,
                    struct error *error)
{
    const struct job *job = &estimate->job;
    const struct run_options options = {.gpu = built->gpu,
                                        .memory = ENOUGH_MEMORY,
                                        .no_trace = !job->batch,
                                        .world_size = job->gpus > 1 ? job->gpus : 0};
    json_auto_t *request = describe_job(estimate, stated);
    unsetenv("CUDA_VISIBLE_DEVICES");
    if (!script_set_path(request, "model", job->model_path, error) ||
        !run_set_environment(&options, error))
        return false;
    struct trial trial;
    built->answer = script_ask(&trial, built->python, "estimate", request, error);
    bool ran = built->answer && (!job->batch || read_trace(built, &trial, error));
    trial_deinit(&trial);
    return ran;
}

static void take_figures(const struct built *built, struct estimate *estimate)
{
    const json_t *answer = built->answer, *phases = json_object_get(answer, "phase_peaks");
    const struct usage *usage = built->report ? built->report->devices.items[0].usage : NULL;
    estimate->job.model.family = answer_text(answer, "family");
    estimate->job.attention =
        strcmp(answer_text(answer, "attention"), "eager") ? ATTENTION_FUSED : ATTENTION_EAGER;
    estimate->parameters = answer_count(answer, "parameters");
    estimate->trained = answer_count(answer, "trained");
    estimate->kv_cache = answer_count(answer, "kv_cache");
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        uint64_t counted = answer_count(json_object_get(answer, "buckets"), bucket_name(bucket));
        estimate->buckets[bucket] = usage ? usage->peak.mark.buckets[bucket] : counted;
        estimate->largest[bucket] = usage ? usage->bucket_peaks[bucket] : counted;
        estimate->total += estimate->buckets[bucket];
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        estimate->phase_peak[phase] = answer_count(phases, phase_name(phase));
        if (estimate->phase_peak[phase] > estimate->phase_peak[estimate->peak_phase])
            estimate->peak_phase = phase;
    }
    estimate->context = CONTEXT_ALLOWANCE;
    estimate->total_with_context = estimate->total + estimate->context;
}

static void note_unread_keys(const struct built *built, struct estimate *estimate)
{
    struct error ignored;
    json_auto_t *root = config_file_load(estimate->job.model_path, &ignored);
    const json_t *keys = json_object_get(built->answer, "unread");
    AUTO_FREE char *list = NULL;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i)) ?: "";
        const json_t *value = json_object_get(root, key)
                                  ?: json_object_get(json_object_get(root, "text_config"), key);
        if (!value || !strcmp(key, "auto_map") || config_key_is_inert(key, value))
            continue;
        AUTO_FREE char *before = list;
        list = xasprintf("%s%s`%s`", before ?: "", before ? ", " : "", key);
    }
    if (list)
        estimate_note(estimate, "transformers' model does not read these keys of the config: %s.",
                      list);
    if (json_object_get(root, "auto_map"))
        estimate_note(estimate, "The code that `auto_map` names was not run, and may differ.");
    if (!estimate->job.model.quantization.method &&
        strstr(estimate->job.model.unmodelled, "`quantization_config`"))
        estimate_note(estimate, "The method in `quantization_config` is not modelled, so the "
                                "weights are counted unpacked.");
    else if (json_object_size(json_object_get(json_object_get(root, "quantization_config"),
                                              "config_groups")) > 1)
        estimate_note(estimate, "Of the `config_groups`, the first is applied to all weights.");
}

/* Their lines are our own loop's, and so tell the user nothing. */
static void note_doubts(const doubt_list *doubts, struct estimate *estimate)
{
    ARRAY_FOREACH (doubt, doubts)
        if (doubt_is_first_of_kind(doubts, doubt))
            estimate_note(estimate, "In doubt: %s.", doubt->what);
}

static void add_notes(const struct built *built, struct estimate *estimate,
                      const struct job *stated)
{
    const json_t *notes = json_object_get(built->answer, "notes");
    estimate_note(estimate,
                  "Simulated: transformers %s built %s, and PyTorch ran it on a simulated %s of "
                  "unlimited size.",
                  answer_text(built->answer, "transformers"), answer_text(built->answer, "class"),
                  built->gpu->name);
    if (!stated->batch)
        estimate_note(estimate,
                      "Activations and outputs are left out: they need --batch and --seq.");
    for (size_t i = 0; i < json_array_size(notes); i++)
        estimate_note(estimate, "%s", json_string_value(json_array_get(notes, i)) ?: "");
    if (built->report)
        note_doubts(&built->report->source->run.doubts, estimate);
    estimate_note_checkpoint(estimate, stated);
    struct quantization layout = job_quantization(&estimate->job);
    if (quantization_is_bitsandbytes(&layout))
        estimate_note(estimate, "The linear layers are counted as bitsandbytes packs them, without "
                                "its kernels' scratch.");
    note_unread_keys(built, estimate);
}

bool built_estimate(struct built *built, struct estimate *estimate, const struct job *job,
                    struct error *error)
{
    *estimate = (struct estimate){.job = *job, .simulated_gpu = built->gpu->name};
    estimate->job.has_model = true;
    estimate->job.model.layout = LAYOUT_DECODER; /* any model that can generate may */
    if (!job_complete(&estimate->job, error) || !run_job(built, estimate, job, error))
        return false;
    take_figures(built, estimate);
    add_notes(built, estimate, job);
    return true;
}

void built_deinit(struct built *built)
{
    if (built->report)
        report_destroy(built->report);
    json_decref(built->answer);
}
