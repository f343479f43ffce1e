#include "report/analysis/formula/estimate.h"

#include <inttypes.h>
#include <math.h>

#include "report/analysis/formula/refined.h"
#include "report/analysis/formula/state.h"
#include "report/analysis/formula/textbook.h"
#include "report/base/gpus.h"
#include "report/base/size.h"

/* Part of the textbook's formula, and not our own allowance. */
#define TEXTBOOK_CONTEXT (1000 * MIB)

const struct term_text term_texts[TERM_COUNT] = {
    [TERM_NORMS] = {"norms", "norms", "2e bsh"},
    [TERM_ATTENTION_INPUT] = {"attention_input", "attention's input", "e bsh"},
    [TERM_QKV] = {"qkv", "queries, keys, values", "e bs(h+2dk)"},
    [TERM_SCORES] = {"scores", "attention scores", "(2e+1) abss"},
    [TERM_ATTENTION_OUTPUT] = {"attention_output", "attention's output", "e bsh"},
    [TERM_MLP_INPUT] = {"mlp_input", "MLP's input", "e bsh"},
    [TERM_MLP_HIDDEN] = {"mlp_hidden", "MLP's hidden layer", "2e bsI"},
    [TERM_DROPOUT] = {"dropout", "dropout masks", "2 bsh"},
};

uint64_t estimate_bytes(double bytes)
{
    return bytes < (double)ESTIMATE_MAX_BYTES ? (uint64_t)llround(bytes) : ESTIMATE_MAX_BYTES;
}

void estimate_note(struct estimate *estimate, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *ARRAY_PUSH(&estimate->notes) = xvasprintf(format, arguments);
    va_end(arguments);
}

void estimate_note_checkpoint(struct estimate *estimate, const struct job *stated)
{
    const struct job *job = &estimate->job;
    const char *stored = job->model.quantization.method;
    struct quantization used = job_quantization(job);
    enum dtype dtype = job->model.dtype;
    if (!stated->precision && dtype && dtype != precision_dtype(job->precision))
        estimate_note(estimate,
                      "The config's dtype is %s, but %s is assumed. --precision %s counts the "
                      "weights as the checkpoint has them.",
                      dtype_name(dtype), precision_names[job->precision], dtype_name(dtype));
    if (stored && used.bits != job->model.quantization.bits)
        estimate_note(estimate, "The config's %s quantization is left out: %s.", stored,
                      used.bits                          ? "--weight-bits replaces it"
                      : job->formula == FORMULA_TEXTBOOK ? "the textbook has no term for it"
                                                         : "only expanded weights can be trained");
    else if (used.bits && !quantization_is_bitsandbytes(&used))
        estimate_note(estimate,
                      "The weights are counted as %s packs them. Its kernels' scratch is not "
                      "modelled, and a loader without such kernels expands them to 16 bits.",
                      used.method);
}

static void add_notes(struct estimate *estimate)
{
    const struct job *job = &estimate->job;
    const struct model_config *model = &job->model;
    bool refined = job->formula == FORMULA_REFINED, shaped = job_has_activations(job);
    const struct {
        bool applies;
        const char *text;
    } notes[] = {
        {!job->has_model, "Activations and outputs are left out: they need the model's shape "
                          "(--model), --batch and --seq."},
        {job->has_model && !shaped,
         "Activations and outputs are left out: they need --batch and --seq."},
        {model->nested, "Only the language model in `text_config` is counted."},
        {model->experts && job->weight_bits && !job_quantization(job).of_experts,
         "The experts stay in 16 bits: from transformers 5 on, bitsandbytes does not reach them."},
        {model->experts && job->lora_targets == LORA_ALL,
         "peft adapts the experts on a copy of their weights, which backward needs."},
        {model->positions && job->sequence + job->new_tokens > model->positions,
         "The sequence is longer than the model's table of positions."},
        {shaped && refined && model->decoder_layers && !job->target_sequence,
         "The decoder's sequence is taken to be as long as the encoder's."},
        {shaped && !refined && job->attention == ATTENTION_FUSED,
         "The textbook formula knows only eager attention, and counts its scores."},
    };
    for (size_t i = 0; i < COUNT_OF(notes); i++)
        if (notes[i].applies)
            estimate_note(estimate, "%s", notes[i].text);
    if (*model->unmodelled)
        estimate_note(estimate, "The formula does not model these keys of the config: %s.",
                      model->unmodelled);
}

static bool refuse_overflow(const struct estimate *estimate, struct error *error)
{
    const struct job *job = &estimate->job;
    bool by_batch = estimate->largest[BUCKET_ACTIVATION] + estimate->largest[BUCKET_OUTPUT] >
                    estimate->largest[BUCKET_PARAMETER];
    if (by_batch)
        return fail(error,
                    "--batch %" PRIu64 " with --seq %" PRIu64 " is too large: the sum passes 8 PiB",
                    job->batch, job->sequence);
    if (job->parameters)
        return fail(error, "--params %" PRIu64 " is too large: the sum passes 8 PiB",
                    job->parameters);
    return fail(error,
                "the model is too large: with hidden size %" PRIu64 ", MLP width %" PRIu64
                ", %" PRIu64 " layers and a vocabulary of %" PRIu64 ", the sum passes 8 PiB",
                job->model.hidden, job->model.mlp, job->model.layers, job->model.vocabulary);
}

bool estimate_init(struct estimate *estimate, const struct job *job, struct error *error)
{
    *estimate = (struct estimate){.job = *job};
    if (!job_complete(&estimate->job, error))
        return false;
    const struct job *stated = job;
    job = &estimate->job;
    estimate->context = job->formula == FORMULA_TEXTBOOK ? TEXTBOOK_CONTEXT : CONTEXT_ALLOWANCE;
    estimate->parameters = job->parameters ?: estimate_bytes(refined_count(&job->model));
    estimate->trained = job->inference ? 0 : estimate->parameters;
    if (job->formula == FORMULA_TEXTBOOK)
        textbook_estimate(estimate);
    else
        refined_estimate(estimate);
    if (job_has_activations(job) && !job->inference) {
        textbook_layer(estimate);
        refined_layer(estimate);
    }
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        estimate->total += estimate->buckets[bucket];
    estimate->total_with_context = estimate->total + estimate->context;
    add_notes(estimate);
    estimate_note_checkpoint(estimate, stated);
    if (estimate->total < ESTIMATE_MAX_BYTES && estimate->parameters < ESTIMATE_MAX_BYTES)
        return true;
    refuse_overflow(estimate, error);
    estimate_deinit(estimate);
    return false;
}

void estimate_deinit(struct estimate *estimate)
{
    ARRAY_FREE(&estimate->saved);
    ARRAY_FOREACH (note, &estimate->notes)
        free(*note);
    ARRAY_FREE(&estimate->notes);
}
