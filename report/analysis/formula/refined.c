#include "report/analysis/formula/refined.h"

#include <math.h>

#include "report/analysis/formula/backward.h"
#include "report/analysis/formula/rounding.h"
#include "report/analysis/formula/state.h"
#include "report/analysis/formula/transformer.h"

static void network_init(struct network *network, const struct job *job)
{
    enum dtype stored = job->halves_frozen ? DTYPE_BF16 : precision_dtype(job->precision);
    *network = (struct network){
        .job = job,
        .model = &job->model,
        .batch = job->batch,
        .sequence = job->sequence,
        .dtype = job->precision == PRECISION_AMP && job_gathers_weights(job) && !job->gathers_fp32
                     ? DTYPE_BF16
                     : stored,
        .stored_dtype = stored,
        .quantization = job_quantization(job),
        .training = !job->inference,
        /* transformers fills the cache in training too, unless layers are checkpointed. */
        .caching = job->inference || (job->model.use_cache && !job->checkpointing),
    };
    struct autograd *tape = &network->tape;
    autograd_init(tape);
    tape->grad_enabled = network->training;
    tape->autocast = job->precision == PRECISION_AMP ? DTYPE_BF16 : DTYPE_UNKNOWN;
    if (job->casts_halves && dtype_size(precision_dtype(job->precision)) == 2)
        tape->autocast = precision_dtype(job->precision);
    tape->bucket = job->inference ? BUCKET_ACTIVATION : BUCKET_TEMPORARY;
    tape->workspace = job->batch ? (double)job->workspace_bytes : 0;
}

static void network_deinit(struct network *network)
{
    autograd_deinit(&network->tape);
    ARRAY_FREE(&network->weights);
    ARRAY_FREE(&network->layers);
    ARRAY_FREE(&network->cache);
}

double refined_count(const struct model_config *model)
{
    const struct job job = {.has_model = true, .model = *model, .gpus = 1, .inference = true};
    struct network network;
    network_init(&network, &job);
    transformer_forward(&network);
    double count = 0;
    ARRAY_FOREACH (weight, &network.weights)
        count += extent_elements(weight->value.extent);
    network_deinit(&network);
    return count;
}

/* Each new token lengthens a layer's keys and values by a copy, up to the layer's window. */
static void decode(struct network *network, uint64_t length)
{
    struct autograd *tape = &network->tape;
    for (size_t i = 0; i < network->cache.count; i++) {
        struct value *entry = &network->cache.items[i];
        struct extent longer = entry->extent;
        bool capped = model_uses_window(network->model, i / 2) && length > network->model->window;
        longer.dims[2] = capped ? network->model->window : length;
        autograd_tick(tape, entry, 1);
        *entry = autograd_tensor(tape, "cat", longer, entry->dtype);
    }
    tape->now++;
    autograd_bytes(tape, value_bytes(network->logits), BUCKET_OUTPUT);
    autograd_bytes(tape, tape->workspace, BUCKET_WORKSPACE);
}

/* The last passes are the largest, and a few show how their copies fall in the allocator. The last
 * token is never read back, so it adds nothing to the cache. */
static void generate(struct network *network)
{
    enum {
        PASSES = 32
    };
    uint64_t passes = network->job->new_tokens - 1;
    for (uint64_t pass = passes > PASSES ? passes - PASSES + 1 : 1; pass <= passes; pass++)
        decode(network, network->sequence + pass);
}

static double cache_bytes(struct network *network)
{
    double total = 0;
    ARRAY_FOREACH (entry, &network->cache) {
        struct storage *storage = autograd_storage(&network->tape, entry->storage);
        if (network->job->shard == SHARD_LAYERS)
            storage->bytes /= (double)network->job->gpus;
        total += storage->bytes;
    }
    return total;
}

/* What outlives a step, because the script holds its loss or its outputs, is let go only when the
 * next forward pass has returned. */
static void add_previous_step(struct network *network)
{
    struct autograd *tape = &network->tape;
    if (network->job->keep_outputs) {
        autograd_storage(tape, network->logits.storage)->dies = TICK_FOREVER;
        ARRAY_FOREACH (entry, &network->cache) {
            autograd_storage(tape, entry->storage)->dies = TICK_FOREVER;
            autograd_storage(tape, entry->storage)->bucket = BUCKET_ACTIVATION;
        }
    }
    for (uint32_t i = (uint32_t)tape->storages.count; i-- > 0;) {
        struct storage current = *autograd_storage(tape, i);
        if (!current.born || current.dies != TICK_FOREVER)
            continue;
        uint32_t previous = autograd_bytes(tape, current.bytes, current.bucket);
        autograd_storage(tape, previous)->born = 0;
    }
}

static void run_forward(struct network *network, struct estimate *estimate)
{
    struct autograd *tape = &network->tape;
    transformer_forward(network);
    if (network->job->new_tokens > 1) {
        tape->bucket = BUCKET_ACTIVATION;
        generate(network);
    }
    network_drop_casts(network, 0, network->weights.count);
    if (network->job->inference)
        estimate->kv_cache = estimate_bytes(cache_bytes(network));
    ARRAY_FOREACH (entry, &network->cache)
        autograd_hold(tape, entry->storage);
    add_previous_step(network);
    backward_gather_for_forward(network);
    network->caching = false;
}

static void run_optimizer(struct network *network, struct estimate *estimate)
{
    const struct job *job = network->job;
    struct autograd *tape = &network->tape;
    struct optimizer_scratch scratch = {job->optimizer, job->optimizer_kernel, 0, 0};
    double host = 0, trained = 0, share = job_shares(job).optimizer;
    int tensors = optimizer_state_count(job->optimizer) ?: 1;
    tape->now += 2; /* a first step makes the state at the tick between */
    ARRAY_FOREACH (weight, &network->weights) {
        if (!tape->slots.items[weight->value.slot].gradient)
            continue;
        struct value value = weight->value;
        value.dtype = weight->is_adapter ? value.dtype : network->stored_dtype;
        double scale = weight->is_adapter ? 1 : tape->weight_scale;
        double state =
            optimizer_state_bytes(job->optimizer, value.extent, value.dtype) * scale / share;
        trained += extent_elements(value.extent) * scale;
        if (job->offload_optimizer) {
            host += state;
            continue;
        }
        for (int i = 0; i < tensors; i++)
            autograd_resident(tape, state / tensors, BUCKET_OPTIMIZER);
        double before = scratch.bytes;
        optimizer_scratch_add(&scratch, value_bytes(value) * scale / share);
        autograd_bytes(tape, scratch.bytes - before, BUCKET_TEMPORARY);
    }
    if (job->optimizer == OPTIMIZER_ADAFACTOR && !job->offload_optimizer)
        autograd_bytes(tape, tape->workspace, BUCKET_WORKSPACE);
    estimate->trained = estimate_bytes(trained);
    estimate->host = estimate_bytes(host);
}

/* Where only their count is known, the weights are taken as equal square matrices, about as many
 * as a large model has. Only Adafactor's state, and scratch that is taken a weight at a time,
 * depend on that. */
static void run_without_shapes(struct network *network, double count)
{
    enum {
        MATRICES = 256
    };
    struct autograd *tape = &network->tape;
    uint64_t side = (uint64_t)ceil(sqrt(count / MATRICES));
    tape->weight_scale = count / (MATRICES * (double)side * (double)side);
    struct value hidden = autograd_tensor(tape, "input", EXTENT(0, side), network->dtype);
    for (int i = 0; i < MATRICES; i++)
        hidden = module_linear(network, hidden, side, false, LINEAR_MLP);

    network_drop_casts(network, 0, network->weights.count);
}

static void read_peaks(const struct autograd *tape, const uint32_t phase_end[PHASE_COUNT],
                       struct estimate *estimate)
{
    double live[BUCKET_COUNT];
    uint32_t first = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        if (!phase_end[phase])
            continue;
        autograd_live(tape, autograd_peak(tape, first, phase_end[phase], BUCKET_COUNT), live);
        for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
            estimate->phase_peak[phase] += estimate_bytes(live[bucket]);
        if (estimate->phase_peak[phase] >= estimate->phase_peak[estimate->peak_phase]) {
            estimate->peak_phase = phase;
            for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
                estimate->buckets[bucket] = estimate_bytes(live[bucket]);
        }
        first = phase_end[phase] + 1;
    }
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        autograd_live(tape, autograd_peak(tape, 0, tape->now, bucket), live);
        estimate->largest[bucket] = estimate_bytes(live[bucket]);
    }
}

struct autograd refined_play(struct estimate *estimate)
{
    const struct job *job = &estimate->job;
    struct network network;
    uint32_t phase_end[PHASE_COUNT] = {0};
    network_init(&network, job);
    if (job->has_model) {
        network.tape.weight_scale = (double)estimate->parameters / refined_count(&job->model);
        run_forward(&network, estimate);
    } else {
        run_without_shapes(&network, (double)estimate->parameters);
    }
    phase_end[job->inference ? PHASE_INFERENCE : PHASE_FORWARD] = network.tape.now;
    if (!job->inference) {
        (job->has_model ? backward_run : backward_without_shapes)(&network);
        phase_end[PHASE_BACKWARD] = network.tape.now;
        run_optimizer(&network, estimate);
        phase_end[PHASE_OPTIMIZER] = network.tape.now;
    }
    read_peaks(&network.tape, phase_end, estimate);
    struct autograd tape = network.tape;
    network.tape = (struct autograd){0};
    network_deinit(&network);
    return tape;
}

void refined_estimate(struct estimate *estimate)
{
    struct autograd tape = refined_play(estimate);
    uint64_t *peak = &estimate->phase_peak[estimate->peak_phase];
    uint64_t rounded = job_has_activations(&estimate->job) ? rounding_peak(&tape) : 0;
    if (rounded > *peak) {
        estimate->buckets[BUCKET_OTHER] = estimate->largest[BUCKET_OTHER] = rounded - *peak;
        *peak = rounded;
    }
    autograd_deinit(&tape);
}

static void mark_kept(struct network *network, struct value value, const char *by, enum term term)
{
    struct storage *storage = autograd_storage(&network->tape, value.storage);
    if (storage->saved_by)
        return;
    storage->saved_by = by;
    storage->bucket = BUCKET_ACTIVATION;
    storage->term = term;
}

static void list_saved(struct estimate *estimate, const struct storage *storage)
{
    uint64_t bytes = estimate_bytes(storage->bytes);
    *ARRAY_PUSH(&estimate->saved) = (struct saved_tensor){
        storage->made_by, storage->saved_by, storage->term, storage->dtype, storage->extent, bytes};
    estimate->refined_terms[storage->term] += bytes;
    estimate->refined_layer += bytes;
}

void refined_layer(struct estimate *estimate)
{
    /* Under checkpointing a layer saves the same tensors, only later, and without the cache. */
    struct job job = estimate->job;
    job.model.use_cache &= !job.checkpointing;
    job.checkpointing = false;
    struct network network;
    network_init(&network, &job);
    transformer_forward(&network);
    /* What a layer makes and the stack saves: its output, which the next layer keeps, stands for
     * its input. So each tensor counts once, and the list is in the order of allocation. */
    const struct layer_run *run = &network.layers.items[(job.model.layers - 1) / 2];
    if (estimate->job.checkpointing)
        mark_kept(&network, run->output, "checkpoint", TERM_NORMS);
    for (size_t i = 0; job.keep_outputs && i < network.cache.count; i++)
        mark_kept(&network, network.cache.items[i], "KV cache", TERM_QKV);
    ARRAY_FOREACH (storage, &network.tape.storages)
        if (storage->bucket == BUCKET_ACTIVATION && storage->born >= run->first_tick &&
            storage->born <= run->last_tick)
            list_saved(estimate, storage);
    network_deinit(&network);
}
