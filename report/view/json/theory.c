#include "report/view/json/json.h"

#include "report/analysis/theory/theory.h"

static json_t *count_or_null(uint64_t count)
{
    return count ? json_count(count) : json_null();
}

static json_t *json_job(const struct job *job)
{
    json_t *object = json_object();
    SET("family", json_optional(job->model.family));
    SET("batch", count_or_null(job->batch));
    SET("seq", count_or_null(job->sequence));
    SET("precision", json_text(precision_names[job->precision]));
    SET("attention", json_text(attention_names[job->attention]));
    SET("optimizer", json_optional(optimizer_names[job->inference ? 0 : job->optimizer]));
    SET("optimizer_kernel",
        json_optional(optimizer_kernel_names[job->inference ? 0 : job->optimizer_kernel]));
    SET("offload_optimizer", json_boolean(job->offload_optimizer));
    SET("checkpointing", json_boolean(job->checkpointing));
    SET("accumulation", json_boolean(job->accumulation));
    SET("keep_outputs", json_boolean(job->keep_outputs));
    SET("inference", json_boolean(job->inference));
    SET("lora", count_or_null(job->lora_rank));
    SET("lora_targets", json_optional(lora_target_names[job->lora_targets]));
    SET("weight_bits", count_or_null(job->weight_bits));
    SET("generate", count_or_null(job->new_tokens));
    SET("gpus", json_count(job->gpus));
    SET("shard", json_text(shard_names[job->shard]));
    return object;
}

static json_t *json_tensor(const struct compared_tensor *tensor)
{
    json_t *object = json_object(), *shape = json_array();
    for (int i = 0; i < tensor->extent.rank; i++)
        json_array_append_new(shape, json_count(tensor->extent.dims[i]));
    SET("term", tensor->term < TERM_COUNT ? json_text(term_texts[tensor->term].name) : json_null());
    SET("operator", json_optional(tensor->operator_name));
    SET("saved_by", json_optional(tensor->saved_by));
    SET("shape", shape);
    SET("dtype", json_text(dtype_name(tensor->dtype)));
    SET("count", json_count(tensor->count));
    SET("bytes", json_count(tensor->bytes));
    return object;
}

/* `measured` may be NULL. */
static json_t *json_terms(const struct estimate *estimate, const uint64_t *measured)
{
    json_t *terms = json_array();
    for (int term = 0; term < TERM_COUNT; term++) {
        json_t *object = json_object();
        SET("term", json_text(term_texts[term].name));
        SET("formula", json_text(term_texts[term].formula));
        SET("textbook", json_count(estimate->textbook_terms[term]));
        SET("refined", json_count(estimate->refined_terms[term]));
        if (measured)
            SET("measured", json_count(measured[term]));
        json_array_append_new(terms, object);
    }
    json_t *object = json_object();
    SET("textbook", json_count(estimate->textbook_layer));
    SET("refined", json_count(estimate->refined_layer));
    SET("terms", terms);
    return object;
}

static json_t *json_estimated_layer(const struct estimate *estimate)
{
    json_t *object = json_terms(estimate, NULL), *tensors = json_array();
    ARRAY_FOREACH (saved, &estimate->saved)
        json_array_append_new(tensors, json_tensor(&(struct compared_tensor){
                                           saved->made_by, saved->saved_by, saved->term,
                                           saved->dtype, saved->extent, 1, saved->bytes, false}));
    SET("tensors", tensors);
    return object;
}

static json_t *json_measured_layer(const struct estimate *estimate,
                                   const struct layer_comparison *layer)
{
    json_t *object = json_terms(estimate, layer->terms);
    json_t *tensors = json_array(), *absent = json_array();
    ARRAY_FOREACH (tensor, &layer->tensors)
        json_array_append_new(tensor->measured ? tensors : absent, json_tensor(tensor));
    SET("module", json_text(layer->class_name));
    SET("number", json_count(layer->number));
    SET("measured", json_count(layer->measured));
    SET("unexplained", json_count(layer->unexplained));
    SET("tensors", tensors);
    SET("absent", absent);
    return object;
}

json_t *json_estimate(const struct estimate *estimate)
{
    json_t *object = json_object(), *phases = json_object(), *notes = json_array();
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (estimate->phase_peak[phase])
            json_object_set_new(phases, phase_name(phase), json_count(estimate->phase_peak[phase]));
    ARRAY_FOREACH (note, &estimate->notes)
        json_array_append_new(notes, json_text(*note));
    SET("parameters", json_count(estimate->parameters));
    SET("buckets", json_buckets(estimate->buckets));
    SET("total", json_count(estimate->total));
    SET("formula",
        json_text(estimate->simulated_gpu ? "simulated" : formula_names[estimate->job.formula]));
    SET("trained_parameters", json_count(estimate->trained));
    SET("highest", json_buckets(estimate->largest));
    SET("peak_phase", estimate->peak_phase < PHASE_COUNT
                          ? json_text(phase_name(estimate->peak_phase))
                          : json_null());
    SET("phase_peaks", phases);
    SET("kv_cache", json_count(estimate->kv_cache));
    SET("host", json_count(estimate->host));
    SET("context", json_count(estimate->context));
    SET("total_with_context", json_count(estimate->total_with_context));
    SET("job", json_job(&estimate->job));
    SET("layer", estimate->saved.count ? json_estimated_layer(estimate) : json_null());
    SET("notes", notes);
    SET("simulated_gpu", json_optional(estimate->simulated_gpu));
    return object;
}

void json_theory(json_t *object, const struct device_report *device)
{
    const struct theory_report *theory = device->theory;
    json_t *buckets = json_object();
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (theory->known[bucket])
            json_object_set_new(buckets, bucket_name(bucket), json_count(theory->buckets[bucket]));
    SET("theory", buckets);
    const struct theory_line *line = &theory->line;
    SET("theory_at_peak", line->source ? json_buckets(line->at_peak) : json_object());
    SET("theory_source", json_optional(theory_source_name(line->source)));
    SET("theory_difference", json_optional(line->difference));
    SET("theory_note", json_text(theory->caption));
    SET("parameters", count_or_null(theory->parameters));
    SET("estimate", theory->has_estimate ? json_estimate(&theory->estimate) : json_null());
    SET("layer", theory->layer.class_name ? json_measured_layer(&theory->estimate, &theory->layer)
                                          : json_null());
}
