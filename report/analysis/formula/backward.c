#include "report/analysis/formula/backward.h"

#include "report/analysis/formula/transformer.h"

static bool scatters_gradients(const struct job *job)
{
    return job->shard >= SHARD_ZERO2 && job->shard != SHARD_LAYERS && job->gpus > 1;
}

/* The whole size of a layer's weights, or for layer 0 of those outside the layers. */
static double unit_bytes(const struct network *network, uint32_t layer)
{
    const struct layer_run *run = layer ? &network->layers.items[layer - 1] : NULL;
    double bytes = 0;
    for (size_t i = run ? run->first_weight : 0;
         i < (run ? run->end_weight : network->weights.count); i++)
        if (network->weights.items[i].layer == layer)
            bytes +=
                autograd_storage(&network->tape, network->weights.items[i].value.storage)->bytes;
    return bytes * job_shares(network->job).parameter / network_widening(network);
}

static void communicate(struct autograd *tape, double bytes, uint32_t first_tick,
                        uint32_t last_tick)
{
    uint32_t storage = autograd_bytes(tape, bytes, BUCKET_COMMUNICATION);
    autograd_storage(tape, storage)->born = first_tick;
    autograd_storage(tape, storage)->dies = last_tick;
}

/* As FSDP2 does with a unit a layer: the all-gather's buffer is copied out into the weights, and
 * kept until the next layer's arrives. What lies outside the layers stays gathered. */
void backward_gather_for_forward(struct network *network)
{
    struct autograd *tape = &network->tape;
    if (!job_gathers_weights(network->job))
        return;
    communicate(tape, unit_bytes(network, 0), 0, tape->now);
    for (uint32_t layer = 1; layer <= network->layers.count; layer++) {
        const struct layer_run *run = &network->layers.items[layer - 1];
        double bytes = unit_bytes(network, layer);
        communicate(tape, bytes, run->first_tick, run->last_tick);
        communicate(tape, bytes, run->first_tick,
                    layer < network->layers.count ? run[1].first_tick : tape->now);
    }
}

/* A gradient that arrives becomes `.grad`, unless it is added to one or reduced to a shard. Returns
 * the whole size of the unit's gradients. */
static double settle_gradients(struct network *network, uint32_t layer, size_t first, size_t end)
{
    const struct job *job = network->job;
    struct autograd *tape = &network->tape;
    double total = 0;
    for (size_t i = first; i < end; i++) {
        const struct weight *weight = &network->weights.items[i];
        uint32_t arrived = tape->slots.items[weight->value.slot].gradient, kept = arrived;
        if (weight->layer != layer || !arrived)
            continue;
        double bytes = autograd_storage(tape, arrived)->bytes;
        bytes *= weight->is_adapter ? 1 : network_widening(network);
        total += bytes;
        if (scatters_gradients(job))
            autograd_hold(tape, arrived);
        if (job->accumulation)
            kept = autograd_resident(tape, bytes, BUCKET_GRADIENT);
        else if (scatters_gradients(job))
            kept = autograd_bytes(tape, bytes, BUCKET_GRADIENT);
        autograd_storage(tape, kept)->bytes /= job_shares(job).gradient;
        autograd_storage(tape, kept)->bucket = BUCKET_GRADIENT;
        autograd_storage(tape, kept)->dies = TICK_FOREVER;
    }
    /* DistributedDataParallel's buckets hold a second copy of every gradient, for good. */
    if (job->gpus > 1 && job->shard <= SHARD_ZERO1)
        autograd_resident(tape, total, BUCKET_COMMUNICATION);
    return total;
}

/* Non-reentrant checkpointing: the layer runs again, saving this time, when its gradient arrives.
 */
static void recompute(struct network *network, size_t layer)
{
    const struct layer_run *run = &network->layers.items[layer];
    struct autograd *tape = &network->tape;
    size_t first_node = tape->nodes.count;
    autograd_storage(tape, run->input.storage)->bucket = BUCKET_ACTIVATION;
    network->next_weight = run->first_weight;
    tape->recomputing = true;
    struct value output = transformer_layer(network, layer, run->input);
    network_drop_casts(network, run->first_weight, run->end_weight);
    tape->slots.items[output.slot].gradient = tape->slots.items[run->output.slot].gradient;

    autograd_backward(tape, first_node, tape->nodes.count);
    tape->recomputing = false;
    /* The checkpoint holds all of the layer's arguments until its backward is over. */
    autograd_tick(tape, VALUES(run->input, network->full_mask, network->window_mask,
                               network->cosine, network->sine, network->encoder_output));
}

/* With the layers dealt out among the GPUs, each holds its share of what they save. */
static void split_saved_tensors(struct network *network)
{
    ARRAY_FOREACH (storage, &network->tape.storages)
        if (storage->layer && storage->bucket != BUCKET_PARAMETER && storage->dies < TICK_FOREVER)
            storage->bytes /= (double)network->job->gpus;
}

void backward_run(struct network *network)
{
    const struct job *job = network->job;
    struct autograd *tape = &network->tape;
    if (job->shard == SHARD_LAYERS)
        split_saved_tensors(network);
    uint32_t start = ++tape->now, since = start;
    tape->slots.items[network->loss.slot].gradient =
        network->loss.slot ? autograd_bytes(tape, value_bytes(network->loss), BUCKET_TEMPORARY) : 0;
    size_t end_node = tape->nodes.count;
    double reducing = 0; /* the previous layer's reduce-scatter buffer */
    for (uint32_t layer = (uint32_t)network->layers.count; layer > 0; layer--) {
        const struct layer_run *run = &network->layers.items[layer - 1];
        autograd_backward(tape, run->end_node, end_node);
        if (layer == network->layers.count && network->head_gradient.storage) {
            autograd_hold(tape, network->head_gradient.storage);
            /* The engine adds a slice's gradient and the sum so far into a third. */
            autograd_bytes(tape, value_bytes(network->head_gradient), BUCKET_TEMPORARY);
        }
        uint32_t first_tick = ++tape->now;
        if (job_checkpoints(job, layer - 1))
            recompute(network, layer - 1);
        autograd_backward(tape, run->first_node, run->end_node);
        end_node = run->first_node;
        if (job_gathers_weights(job)) {
            /* Each layer's all-gather starts while the one above it runs. */
            communicate(tape, unit_bytes(network, layer), since, first_tick);
            communicate(tape, unit_bytes(network, layer), first_tick, tape->now);
        }
        communicate(tape, reducing, first_tick, tape->now);
        tape->now++;
        double reduced = settle_gradients(network, layer, run->first_weight, run->end_weight);
        reducing = scatters_gradients(job) ? reduced : 0;
        communicate(tape, reducing, tape->now, tape->now);
        since = first_tick;
    }
    uint32_t first_tick = tape->now + 1;
    autograd_backward(tape, 0, end_node);
    communicate(tape, reducing, first_tick, ++tape->now);
    if (job_gathers_weights(job))
        communicate(tape, unit_bytes(network, 0), start, tape->now);
    tape->now++;
    double reduced = settle_gradients(network, 0, 0, network->weights.count);
    if (scatters_gradients(job))
        communicate(tape, reduced, tape->now, tape->now);
}

void backward_without_shapes(struct network *network)
{
    struct autograd *tape = &network->tape;
    tape->now++;
    ARRAY_FOREACH (weight, &network->weights)
        tape->slots.items[weight->value.slot].gradient =
            autograd_bytes(tape, value_bytes(weight->value) * tape->weight_scale, BUCKET_TEMPORARY);

    settle_gradients(network, 0, 0, network->weights.count);
    /* Whole gradients would be reduced a layer at a time, and no layer is known. */
    ARRAY_FOREACH (storage, &tape->storages)
        if (storage->bucket == BUCKET_TEMPORARY)
            storage->bytes = 0;
}
