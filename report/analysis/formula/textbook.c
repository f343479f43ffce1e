#include "report/analysis/formula/textbook.h"

#include "report/analysis/formula/state.h"

static double activation_size(const struct job *job)
{
    return job->precision == PRECISION_FP32 ? 4 : 2;
}

/* e bs(6h + 2dk + 2I) + 2bsh + (2e + 1) abs^2, term by term. Returns the sum. */
static double layer_terms(const struct job *job, double terms[TERM_COUNT])
{
    const struct model_config *model = &job->model;
    double e = activation_size(job), s = (double)job->sequence, bs = (double)job->batch * s;
    double h = (double)model->hidden, dk = (double)(model->head_size * model->kv_heads);
    terms[TERM_NORMS] = 2 * e * bs * h;
    terms[TERM_ATTENTION_INPUT] = terms[TERM_ATTENTION_OUTPUT] = terms[TERM_MLP_INPUT] = e * bs * h;
    terms[TERM_QKV] = e * bs * (h + 2 * dk);
    terms[TERM_SCORES] = (2 * e + 1) * (double)model->heads * bs * s;
    terms[TERM_MLP_HIDDEN] = 2 * e * bs * (double)model->mlp;
    terms[TERM_DROPOUT] = 2 * bs * h;
    double sum = 0;
    for (int term = 0; term < TERM_COUNT; term++)
        sum += terms[term];
    return sum;
}

void textbook_layer(struct estimate *estimate)
{
    double terms[TERM_COUNT];
    estimate->textbook_layer = estimate_bytes(layer_terms(&estimate->job, terms));
    for (int term = 0; term < TERM_COUNT; term++)
        estimate->textbook_terms[term] = estimate_bytes(terms[term]);
}

static void add_weights(const struct job *job, double count, double bytes[BUCKET_COUNT])
{
    struct shares shares = job_shares(job);
    if (job->inference) {
        bytes[BUCKET_PARAMETER] = activation_size(job) * count / shares.parameter;
        return;
    }
    /* Training in half precision is ZeRO's: beside the optimizer's state, fp32 master weights. */
    double size = dtype_size(precision_dtype(job->precision)), master = size == 2 ? 4 : 0;
    double state = job->optimizer == OPTIMIZER_ADAM8BIT ? 1 : 4;
    bytes[BUCKET_PARAMETER] = size * count / shares.parameter;
    bytes[BUCKET_WEIGHT_CAST] = job->precision == PRECISION_AMP ? 2 * count / shares.parameter : 0;
    bytes[BUCKET_GRADIENT] = size * count / shares.gradient;
    bytes[BUCKET_OPTIMIZER] =
        (master + state * optimizer_state_count(job->optimizer)) * count / shares.optimizer;
}

static void add_batch(const struct job *job, double bytes[BUCKET_COUNT])
{
    const struct model_config *model = &job->model;
    double terms[TERM_COUNT], layer = layer_terms(job, terms);
    double tokens = (double)job->batch * (double)job->sequence;
    double layers = job->inference ? 1 : (double)(model->layers + model->decoder_layers);
    if (job->checkpointing && !job->inference)
        layer = activation_size(job) * tokens * (double)model->hidden;
    bytes[BUCKET_ACTIVATION] = layers * layer;
    bytes[BUCKET_OUTPUT] = (job->inference ? 4 : 8) * tokens * (double)model->vocabulary;
}

void textbook_estimate(struct estimate *estimate)
{
    double bytes[BUCKET_COUNT] = {0};
    add_weights(&estimate->job, (double)estimate->parameters, bytes);
    if (job_has_activations(&estimate->job))
        add_batch(&estimate->job, bytes);
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        estimate->largest[bucket] = estimate->buckets[bucket] = estimate_bytes(bytes[bucket]);
    estimate->peak_phase = PHASE_COUNT;
}
