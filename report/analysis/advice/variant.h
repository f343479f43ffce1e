/* A step as it would be after some changes: the traced step's blocks with other sizes and
 * lifetimes, and those that the changes add. Times are the sample's, and fractions between them. */
#pragma once

#include <math.h>

#include "report/analysis/advice/baseline.h"
#include "report/analysis/advice/change.h"

/* Live from `born`, which is 0 for what was there already, until `dies`, or INFINITY. */
struct piece {
    double bytes; /* that are asked for */
    double born, dies;
    const struct sample_block *block; /* that it is, or is a copy of; or NULL */
    uint8_t bucket, phase, marks;
};

struct variant {
    const struct baseline *baseline;
    ARRAY(struct piece) pieces;
    double update; /* when the optimizer runs */
};

/* The step as it was traced, with a piece for each block in their order. */
struct variant variant_of(const struct baseline *baseline);
struct variant variant_copy(const struct variant *variant);
void variant_deinit(struct variant *variant);

/* May move the pieces. */
static inline void variant_add(struct variant *variant, struct piece piece)
{
    if (piece.born < piece.dies && piece.bytes > 0)
        *ARRAY_PUSH(&variant->pieces) = piece;
}

static inline struct piece piece_between(struct piece piece, double born, double dies)
{
    piece.born = born;
    piece.dies = dies;
    return piece;
}

static inline bool piece_is_live(const struct piece *piece, double time)
{
    return piece->born <= time && time < piece->dies;
}

/* Of the block that it stands for, whatever its size is now. */
static inline const struct shape *piece_shape(const struct variant *variant,
                                              const struct piece *piece)
{
    return &variant->baseline->sample->catalog->shapes
                .items[piece->block ? piece->block->shape : 0];
}

/* Forward and loss under 16-bit autocast, in a step that ran in fp32. It comes before any other. */
void variant_mixed_precision(struct variant *variant);

/* Makes all the other changes, which are those below in their order. */
void variant_change(struct variant *variant, const struct changes *changes);

void variant_frozen_16_bits(struct variant *variant);
void variant_frozen_4_bits(struct variant *variant);
/* Scales what follows the batch. */
void variant_smaller_batch(struct variant *variant, double share);
/* The output layer and the loss on each of `parts` slices in turn, each checkpointed. */
void variant_chunked_loss(struct variant *variant, uint64_t parts);
/* Of the units in the first `layers` places. */
void variant_checkpointing(struct variant *variant, uint64_t layers);
void variant_fused_optimizer(struct variant *variant);
void variant_optimizer(struct variant *variant, enum optimizer lighter);
/* FSDP2 with a unit for each layer; or, where it is on, more GPUs. */
void variant_sharding(struct variant *variant, uint64_t gpus);
/* Runs each pass twice, the second time adding to the gradients. After it, times are no longer the
 * sample's. */
void variant_accumulation(struct variant *variant);

/* The bytes that the two changes to frozen weights would act on. */
double variant_frozen_bytes(const struct variant *variant, enum change change);
