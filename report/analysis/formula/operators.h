/* PyTorch's operators on a tape: what each allocates, what it saves for backward, and in which
 * precision autocast runs it. The rules are those of derivatives.yaml and autocast_mode.h. */
#pragma once

#include "report/analysis/formula/autograd.h"

enum unary {
    UNARY_SCALE, /* times a number */
    UNARY_SHIFT, /* plus a number */
    UNARY_POW,
    UNARY_RSQRT,
    UNARY_TANH,
    UNARY_SIGMOID,
    UNARY_RELU,
    UNARY_ACTIVATION, /* silu or gelu */
    UNARY_SOFTMAX,
    UNARY_LOG_SOFTMAX,
    UNARY_CLONE,
    UNARY_INDEX_COPY,
};

struct value op_unary(struct autograd *tape, enum unary kind, struct value input);

/* These return the input itself where there is nothing to do. */
struct value op_cast(struct autograd *tape, struct value input, enum dtype dtype);
struct value op_autocast(struct autograd *tape, struct value input);

/* Broadcast to the larger operand, and promoted to the wider dtype. */
struct value op_add(struct autograd *tape, struct value left, struct value right);
struct value op_mul(struct autograd *tape, struct value left, struct value right);

/* A product of `extent`, after autocast. The caller makes the operands contiguous. `bias` may be
 * none, and `scratch` is what the kernel takes besides, forward and backward. */
struct value op_product(struct autograd *tape, const char *name, struct value left,
                        struct value right, struct value bias, struct extent extent,
                        double scratch);

struct value op_dropout(struct autograd *tape, struct value input);
struct value op_layer_norm(struct autograd *tape, struct value input, struct value weight,
                           struct value bias);
struct value op_embedding(struct autograd *tape, struct value table, struct value indices);

/* A new tensor of `extent` from one input that backward does not need: a mean, a repeat. */
struct value op_resize(struct autograd *tape, const char *name, struct value input,
                       struct extent extent);
/* Joins two tensors along the last dimension, or copies one where `right` is none. */
struct value op_cat(struct autograd *tape, struct value left, struct value right);

/* Views, `width` wide in the last dimension: by indexing, and as one result of split(). */
struct value op_slice(struct autograd *tape, struct value input, uint64_t width);
struct value op_part(struct autograd *tape, struct value input, uint64_t width);

static inline uint64_t value_width(struct value value)
{
    return value.extent.dims[value.extent.rank - 1];
}

static inline struct extent with_width(struct extent extent, uint64_t width)
{
    extent.dims[extent.rank - 1] = width;
    return extent;
}
