/* The batch, or the loss, in parts that run one after another. */
#include <string.h>

#include "report/analysis/advice/variant.h"

/* A gradient that is added to another is freed before the next node allocates. */
#define UNTIL_ADDED 1.5

void variant_smaller_batch(struct variant *variant, double share)
{
    ARRAY_FOREACH (piece, &variant->pieces)
        if (piece->marks & MARK_OF_BATCH)
            piece->bytes *= piece->marks & MARK_OF_PAIRS ? share * share : share;
}

static bool is_from_lookup(const struct variant *variant, const struct piece *piece)
{
    return piece->block && piece->phase == PHASE_BACKWARD &&
           strstr(block_origin(variant->baseline->sample, piece->block)->operator_name,
                  "Embedding");
}

/* The output layer's gradient waits for the embedding's, where they are one weight. */
static double when_added(const struct variant *variant, const struct piece *gradient,
                         const struct piece *lookup)
{
    bool is_tied = lookup->born > gradient->born && lookup->bucket != BUCKET_GRADIENT &&
                   shape_is_like(piece_shape(variant, gradient), piece_shape(variant, lookup));
    return is_tied ? lookup->dies : gradient->born + UNTIL_ADDED;
}

static void repeat_pass(struct variant *variant, const struct training_pass *pass)
{
    double start = pass->start - 0.5, end = pass->backward_end + 2, length = end - start;
    struct piece lookup = {0};
    ARRAY_FOREACH (piece, &variant->pieces)
        if (piece->born >= start && piece->born < end && piece->bytes > lookup.bytes &&
            !(piece->marks & MARK_OF_BATCH) && is_from_lookup(variant, piece))
            lookup = *piece;
    for (size_t i = 0, count = variant->pieces.count; i < count; i++) {
        struct piece *piece = &variant->pieces.items[i], first = *piece;
        bool is_gradient = piece->bucket == BUCKET_GRADIENT;
        if (piece->born >= start)
            piece->born += length;
        /* Gradients that are cleared after the forward pass are cleared before both. */
        if (piece->dies >= end || (piece->dies >= start && !(is_gradient && first.born < start)))
            piece->dies += length;
        if (first.born < start || first.born >= end || first.phase == PHASE_OPTIMIZER)
            continue;
        if (is_gradient && first.dies > pass->backward_end) {
            first.dies = piece->dies;
            piece->dies = when_added(variant, &first, &lookup) + length;
        } else {
            first.dies = fmin(first.dies, end);
        }
        variant_add(variant, first);
    }
    if (variant->update >= start)
        variant->update += length;
}

void variant_accumulation(struct variant *variant)
{
    for (size_t i = variant->baseline->passes.count; i-- > 0;)
        repeat_pass(variant, &variant->baseline->passes.items[i]);
}

/* The first that backward makes in the shape of the output layer. */
static struct piece *gradient_of_head(struct variant *variant, const struct training_pass *pass)
{
    const struct baseline *baseline = variant->baseline;
    uint64_t vocabulary = baseline->logits->dims[baseline->logits->rank - 1];
    struct piece *first = NULL;
    ARRAY_FOREACH (piece, &variant->pieces) {
        const struct shape *shape = piece_shape(variant, piece);
        if (piece->phase == PHASE_BACKWARD && piece->born >= pass->forward_end &&
            piece->born < pass->backward_end && (!first || piece->born < first->born) &&
            !(piece->marks & MARK_OF_BATCH) && shape->rank == 2 &&
            (shape->dims[0] == vocabulary || shape->dims[1] == vocabulary) &&
            traits_weight_like(baseline->traits, shape))
            first = piece;
    }
    return first;
}

void variant_chunked_loss(struct variant *variant, uint64_t parts)
{
    ARRAY_FOREACH (piece, &variant->pieces)
        if (piece->marks & MARK_OF_LOGITS && piece->phase != PHASE_INFERENCE)
            piece->bytes = piece->born > 0 ? piece->bytes / (double)parts : 0;
    ARRAY_FOREACH (pass, &variant->baseline->passes) {
        /* No variable is left to hold the logits through backward. */
        ARRAY_FOREACH (piece, &variant->pieces)
            if (piece->marks & MARK_OF_LOGITS && piece->born >= pass->start &&
                piece->born < pass->forward_end && !piece->block->freed_after)
                piece->dies = fmin(piece->dies, pass->forward_end);
        /* From the second slice on, the sum of the earlier ones' gradients is there. */
        struct piece *sum = gradient_of_head(variant, pass);
        if (!sum)
            continue;
        struct piece added = piece_between(*sum, sum->born, sum->born + UNTIL_ADDED);
        added.bucket = BUCKET_TEMPORARY;
        sum->born = pass->forward_end - 0.5;
        variant_add(variant, added);
        /* It is a view of its transpose, so the engine adds the two into a third. */
        added.born += UNTIL_ADDED / 2;
        variant_add(variant, added);
    }
}
