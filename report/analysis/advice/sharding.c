/* FSDP2 keeps one part in N of the weights, gradients and optimizer state. It gathers a layer's
 * weights for its forward and again for its backward, and those outside the layers for the whole
 * pass. A layer's gradients are whole until its backward ends, and are then copied to be reduced.
 */
#include <string.h>

#include "report/analysis/advice/variant.h"

struct sharder {
    struct variant *variant;
    const unit_list *units;
    double share;
    size_t layers;
    /* Of each layer, and after the last of them the rest of the model. */
    double *gradients;
    double frozen_each, frozen_rest;
};

/* The unit in whose backward a gradient is made, or NULL for the rest of the model. */
static const struct unit_run *owner_of(const struct sharder *sharder, const struct piece *gradient)
{
    const struct baseline *baseline = sharder->variant->baseline;
    if (baseline->layer && gradient->block &&
        strstr(block_origin(baseline->sample, gradient->block)->operator_name, "Embedding"))
        return NULL;
    return unit_in_backward(sharder->units, gradient->born);
}

static size_t place_of_unit(const struct sharder *sharder, const struct unit_run *unit)
{
    return unit ? (size_t)(unit - sharder->units->items) % sharder->layers : sharder->layers;
}

static double end_of_pass(const struct baseline *baseline, double time)
{
    ARRAY_FOREACH (pass, &baseline->passes)
        if (time < pass->backward_end)
            return pass->backward_end;
    return time;
}

/* Weights that show no gradient to tell their layer by: a shape that occurs at least once for each
 * layer is taken to be the layers'. */
static void share_out(struct sharder *sharder, bool sees_gradients)
{
    const struct variant *variant = sharder->variant;
    ARRAY_FOREACH (piece, &variant->pieces) {
        if (piece->bucket != BUCKET_PARAMETER || !piece_is_live(piece, variant->update) ||
            (sees_gradients && !(piece->marks & MARK_FROZEN)))
            continue;
        bool repeats = false;
        ARRAY_FOREACH (group, &variant->baseline->traits->weights)
            repeats |=
                group->shape == piece_shape(variant, piece) && group->count >= sharder->layers;
        if (repeats && !(piece->marks & MARK_TABLE))
            sharder->frozen_each += piece->bytes / (double)sharder->layers;
        else
            sharder->frozen_rest += piece->bytes;
    }
}

/* Returns whether backward was seen to make gradients, which it is not where they outlive steps. */
static bool reduce_gradients(struct sharder *sharder)
{
    struct variant *variant = sharder->variant;
    bool any = false;
    for (size_t i = 0, count = variant->pieces.count; i < count; i++) {
        struct piece *piece = &variant->pieces.items[i], shard = *piece;
        if (piece->bucket != BUCKET_GRADIENT)
            continue;
        if (piece->phase != PHASE_BACKWARD) {
            piece->bytes *= sharder->share;
            continue;
        }
        const struct unit_run *owner = owner_of(sharder, piece);
        double reduced =
            owner ? owner->backward_end - 1 : end_of_pass(variant->baseline, piece->born);
        sharder->gradients[place_of_unit(sharder, owner)] += piece->bytes;
        piece->bucket = BUCKET_TEMPORARY;
        piece->dies = fmax(reduced, piece->born) + 0.06;
        shard.bytes *= sharder->share;
        shard.born = piece->dies;
        shard.block = NULL;
        variant_add(variant, shard);
        any = true;
    }
    return any;
}

static void add_buffer(struct sharder *sharder, double bytes, double born, double dies)
{
    variant_add(sharder->variant,
                (struct piece){bytes, born, dies, .bucket = BUCKET_COMMUNICATION});
}

/* An all-gather's buffer is copied out into the weights. In forward it stays until the next one has
 * been; in backward the next one is fetched while this layer runs. */
static void gather_unit(struct sharder *sharder, const struct unit_run *unit)
{
    const unit_list *units = sharder->units;
    bool has_next = unit + 1 < units->items + units->count && unit[1].pass == unit->pass;
    bool has_previous = unit > units->items && unit[-1].pass == unit->pass;
    double gradients = sharder->gradients[place_of_unit(sharder, unit)];
    double weights = gradients + sharder->frozen_each;
    add_buffer(sharder, weights, unit->forward_start - 0.3,
               has_next ? unit[1].forward_start - 0.1 : unit->pass->forward_end);
    add_buffer(sharder, weights, unit->forward_start - 0.2, unit->forward_end - 0.5);
    if (!unit->backward_start)
        return;
    double start = unit->backward_start - 0.92, end = unit->backward_end - 1;
    bool follows = has_next && unit[1].backward_start;
    add_buffer(sharder, weights, follows ? unit[1].backward_start - 0.9 : unit->pass->forward_end,
               start + 0.01);
    add_buffer(sharder, weights, start, end + 0.02);
    add_buffer(sharder, gradients, end + 0.04,
               has_previous && unit[-1].backward_start ? unit[-1].backward_end - 0.97
                                                       : unit->pass->backward_end + 0.03);
}

static bool is_state_or_weight(const struct piece *piece)
{
    return piece->bucket == BUCKET_PARAMETER || piece->bucket == BUCKET_OPTIMIZER ||
           (piece->bucket == BUCKET_TEMPORARY && piece->phase == PHASE_OPTIMIZER);
}

/* What is gathered keeps its size. */
static void shard_further(struct variant *variant, double share)
{
    ARRAY_FOREACH (piece, &variant->pieces)
        if (is_state_or_weight(piece) || piece->bucket == BUCKET_GRADIENT)
            piece->bytes *= share;
}

void variant_sharding(struct variant *variant, uint64_t gpus)
{
    const struct baseline *baseline = variant->baseline;
    if (baseline->traits->sharded) {
        shard_further(variant, (double)baseline->traits->job.gpus / (double)gpus);
        return;
    }
    size_t layers = baseline->shards.count / baseline->passes.count ?: 1;
    AUTO_FREE double *gradients = xcalloc(layers + 1, sizeof *gradients);
    struct sharder sharder = {variant, &baseline->shards, 1 / (double)gpus, layers, gradients, 0,
                              0};
    share_out(&sharder, reduce_gradients(&sharder));
    ARRAY_FOREACH (piece, &variant->pieces) {
        if (piece->bucket == BUCKET_COMMUNICATION)
            piece->bytes = 0;
        else if (is_state_or_weight(piece))
            piece->bytes *= sharder.share;
    }
    ARRAY_FOREACH (unit, &baseline->shards)
        gather_unit(&sharder, unit);
    double rest = gradients[layers] + sharder.frozen_rest;
    ARRAY_FOREACH (pass, &baseline->passes) {
        add_buffer(&sharder, rest, pass->start - 0.45, pass->start + 0.5);
        add_buffer(&sharder, rest, pass->start - 0.4, pass->backward_end + 0.02);
        add_buffer(&sharder, gradients[layers], pass->backward_end + 0.04,
                   pass->backward_end + 0.08);
    }
    /* The update waits for the last reduction. */
    ARRAY_FOREACH (piece, &variant->pieces)
        if (piece->phase == PHASE_OPTIMIZER && piece->born > 0) {
            piece->born += 1;
            piece->dies += 1;
        }
}
