/* Changes to what is kept for each weight: the optimizer's state, and a frozen weight's width. */
#include "report/analysis/advice/variant.h"
#include "report/analysis/formula/state.h"

void variant_fused_optimizer(struct variant *variant)
{
    ARRAY_FOREACH (piece, &variant->pieces)
        if (piece->bucket == BUCKET_TEMPORARY && piece->phase == PHASE_OPTIMIZER)
            piece->bytes = 0;
}

void variant_optimizer(struct variant *variant, enum optimizer lighter)
{
    const struct traits *traits = variant->baseline->traits;
    double saved = 0;
    ARRAY_FOREACH (group, &traits->trained) {
        struct extent extent = extent_of(group->shape);
        saved += (double)group->count *
                 (optimizer_state_bytes(traits->job.optimizer, extent, group->shape->dtype) -
                  optimizer_state_bytes(lighter, extent, group->shape->dtype));
    }
    /* The rest of the bucket, such as master weights or an average, stays. */
    double remains = fmax(0, 1 - saved / (double)traits->state_bytes);
    struct optimizer_scratch scratch = {lighter, KERNEL_LOOP, 0, 0};
    variant_fused_optimizer(variant);
    ARRAY_FOREACH (piece, &variant->pieces) {
        if (piece->bucket == BUCKET_GRADIENT &&
            piece_is_live(piece, variant->baseline->sample->backward_end))
            optimizer_scratch_add(&scratch, piece->bytes);
        if (piece->bucket == BUCKET_OPTIMIZER)
            piece->bytes *= remains;
    }
    /* Adafactor's outer product is a matrix product. */
    if (lighter == OPTIMIZER_ADAFACTOR)
        scratch.bytes += (double)traits->job.workspace_bytes;
    variant_add(variant,
                (struct piece){scratch.bytes, variant->update + 0.25, variant->update + 0.5,
                               .bucket = BUCKET_TEMPORARY, .phase = PHASE_OPTIMIZER});
}

static bool is_frozen(const struct piece *piece)
{
    return piece->bucket == BUCKET_PARAMETER && piece->marks & MARK_FROZEN;
}

static bool can_halve(const struct variant *variant, const struct piece *piece)
{
    return is_frozen(piece) && piece_shape(variant, piece)->dtype == DTYPE_FP32;
}

/* bitsandbytes takes linear layers, and by default leaves the output layer alone. */
static bool can_quantize(const struct variant *variant, const struct piece *piece)
{
    return is_frozen(piece) && !(piece->marks & MARK_TABLE) &&
           piece_shape(variant, piece)->rank == 2;
}

double variant_frozen_bytes(const struct variant *variant, enum change change)
{
    double bytes = 0;
    ARRAY_FOREACH (piece, &variant->pieces)
        if ((change == CHANGE_FROZEN_4BIT ? can_quantize : can_halve)(variant, piece))
            bytes += piece->bytes;
    return bytes;
}

static bool is_cast_of_frozen(const struct variant *variant, const struct piece *piece)
{
    if (piece->bucket != BUCKET_WEIGHT_CAST || piece->marks & MARK_FROZEN)
        return piece->bucket == BUCKET_WEIGHT_CAST;
    ARRAY_FOREACH (group, &variant->baseline->traits->trained)
        if (shape_is_like(piece_shape(variant, piece), group->shape))
            return false;
    return true;
}

void variant_frozen_16_bits(struct variant *variant)
{
    bool trains = variant->baseline->traits->trains;
    ARRAY_FOREACH (piece, &variant->pieces) {
        bool follows_weights = !trains && piece->marks & MARK_OF_BATCH &&
                               piece_shape(variant, piece)->dtype == DTYPE_FP32;
        if (can_halve(variant, piece) || follows_weights)
            piece->bytes /= 2;
        else if (is_cast_of_frozen(variant, piece))
            piece->bytes = 0;
    }
}

/* Each product unpacks its matrix to 16 bits, forward and backward. */
void variant_frozen_4_bits(struct variant *variant)
{
    const struct baseline *baseline = variant->baseline;
    const struct quantization packing = quantization_on_load(4);
    struct piece unpacked = {.born = 0.5, .dies = INFINITY, .bucket = BUCKET_TEMPORARY};
    ARRAY_FOREACH (piece, &variant->pieces) {
        if (!can_quantize(variant, piece))
            continue;
        const struct shape *shape = piece_shape(variant, piece);
        piece->bytes = quantization_bytes(&packing, (double)shape->dims[0], (double)shape->dims[1]);
        unpacked.bytes = fmax(unpacked.bytes, 2 * (double)shape->elements);
    }
    if (!baseline->units.count)
        variant_add(variant, unpacked);
    ARRAY_FOREACH (unit, &baseline->units) {
        variant_add(variant, piece_between(unpacked, unit->forward_start, unit->forward_end));
        variant_add(variant, piece_between(unpacked, unit->backward_start, unit->backward_end));
    }
}
