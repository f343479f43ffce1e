/* A checkpointed unit keeps its inputs and nothing else. When its backward begins, its forward runs
 * again, as far as the last tensor that it saves. */
#include "report/analysis/advice/variant.h"

/* A trace does not show a saved tensor's last use. Unsaved, it is taken to last for this many
 * allocations and frees. */
#define UNSAVED_LIFE 6

/* All of the second run falls between the unit's backward and the event before that. */
static double time_again(const struct unit_run *unit, double time)
{
    double share = (time - unit->forward_start) / (unit->forward_end - unit->forward_start + 1);
    return unit->backward_start - 0.9 + 0.5 * fmin(share, 1);
}

/* Autocast's cache holds its copy of a trained weight to the end of the forward pass. */
static bool is_cached_cast(const struct variant *variant, const struct piece *piece)
{
    if (piece->bucket == BUCKET_WEIGHT_CAST && !(piece->marks & MARK_FROZEN))
        ARRAY_FOREACH (group, &variant->baseline->traits->trained)
            if (shape_is_like(piece_shape(variant, piece), group->shape))
                return true;
    return false;
}

static void run_again(struct variant *variant, const struct unit_run *unit, struct piece *piece)
{
    struct piece again = *piece;
    again.born = time_again(unit, piece->born);
    again.phase = PHASE_BACKWARD;
    if (piece->dies >= unit->backward_start) {
        again.dies = fmin(piece->dies, unit->backward_end);
        piece->dies = is_cached_cast(variant, piece)
                          ? unit->pass->forward_end
                          : fmin(piece->born + UNSAVED_LIFE, unit->forward_end);
    } else if (piece->born < unit->last_saved) {
        again.dies = time_again(unit, piece->dies);
    } else {
        return;
    }
    variant_add(variant, again);
}

static bool is_chosen(const struct unit_run *unit, uint64_t layers)
{
    return unit && unit->place < layers && unit->backward_start;
}

/* What is live when a unit starts, and was made since the one before it, is taken for its input. */
static void hold_inputs(struct variant *variant, uint64_t layers)
{
    const unit_list *units = &variant->baseline->units;
    size_t next = 0;
    /* The pieces start with the sample's blocks, in order of birth. */
    for (size_t i = 0; i < variant->baseline->sample->blocks.count; i++) {
        struct piece *piece = &variant->pieces.items[i];
        while (next < units->count && units->items[next].first <= i)
            next++;
        if (next == units->count)
            break;
        const struct unit_run *unit = &units->items[next];
        bool is_inner = next && i <= unit[-1].last && !(piece->marks & MARK_HANDED_ON);
        if (is_chosen(unit, layers) && !is_inner && piece->born >= unit->pass->start &&
            piece->bucket != BUCKET_WEIGHT_CAST && piece_is_live(piece, unit->forward_start))
            piece->dies = fmax(piece->dies, unit->backward_end - 1);
    }
}

/* transformers fills no cache in a model that it checkpoints. */
static void drop_cache(struct variant *variant, struct piece *piece)
{
    const struct unit_run *unit = unit_in_forward(&variant->baseline->units, piece->born);
    if (piece->born == 0)
        piece->bytes = 0;
    else if (unit && unit->backward_start)
        piece->dies = fmin(piece->dies, unit->backward_end);
}

void variant_checkpointing(struct variant *variant, uint64_t layers)
{
    const struct baseline *baseline = variant->baseline;
    hold_inputs(variant, layers);
    for (size_t i = 0, count = variant->pieces.count; i < count; i++) {
        struct piece *piece = &variant->pieces.items[i];
        if (piece->marks & MARK_OF_KV_CACHE && baseline->library)
            drop_cache(variant, piece);
        /* What a selective checkpoint made as it was needed is now made with the rest. */
        if (piece->block && piece->block->verdict == VERDICT_RECOMPUTED) {
            const struct unit_run *unit = unit_in_backward(&baseline->units, piece->born);
            if (is_chosen(unit, layers))
                piece->born = time_again(unit, unit->forward_end);
            continue;
        }
        bool is_work = piece->bucket == BUCKET_ACTIVATION || piece->bucket == BUCKET_TEMPORARY ||
                       piece->bucket == BUCKET_WEIGHT_CAST;
        const struct unit_run *unit = unit_in_forward(&baseline->units, piece->born);
        if (is_work && is_chosen(unit, layers) && !(piece->marks & MARK_HANDED_ON))
            run_again(variant, unit, piece);
    }
}
