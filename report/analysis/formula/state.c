#include "report/analysis/formula/state.h"

#include <math.h>

#define ADAM8BIT_BLOCK 256
#define ADAM8BIT_MIN_ELEMENTS 4096 /* smaller weights keep fp32 state */

static const struct {
    int states;
    int foreach_copies; /* of all weights at once */
    int loop_copies;    /* of one weight; one of the weight before it is then still named */
} optimizers[] = {
    [OPTIMIZER_SGD] = {0, 0, 0},       [OPTIMIZER_MOMENTUM] = {1, 0, 0},
    [OPTIMIZER_ADAM] = {2, 1, 2}, /* sqrt(v), which the loop then divides out of place */
    [OPTIMIZER_ADAMW] = {2, 1, 2},     [OPTIMIZER_AMSGRAD] = {3, 1, 2},
    [OPTIMIZER_RMSPROP] = {1, 1, 1},   [OPTIMIZER_ADAGRAD] = {1, 2, 1},
    [OPTIMIZER_ADAFACTOR] = {0, 1, 1}, /* the outer product of its two factors */
    [OPTIMIZER_ADAM8BIT] = {2, 0, 0},
};

enum dtype precision_dtype(enum precision precision)
{
    if (precision == PRECISION_BF16)
        return DTYPE_BF16;
    return precision == PRECISION_FP16 ? DTYPE_FP16 : DTYPE_FP32;
}

int optimizer_state_count(enum optimizer optimizer)
{
    return optimizers[optimizer].states;
}

double optimizer_state_bytes(enum optimizer optimizer, struct extent weight, enum dtype dtype)
{
    double elements = extent_elements(weight), states = optimizers[optimizer].states;
    if (optimizer == OPTIMIZER_ADAM8BIT && elements < ADAM8BIT_MIN_ELEMENTS)
        return states * 4 * elements;
    if (optimizer == OPTIMIZER_ADAM8BIT)
        return states * (elements + 4 * ceil(elements / ADAM8BIT_BLOCK));
    if (optimizer == OPTIMIZER_ADAFACTOR && weight.rank >= 2 && elements > 0)
        return dtype_size(dtype) * (elements / (double)weight.dims[weight.rank - 1] +
                                    elements / (double)weight.dims[weight.rank - 2]);
    return (optimizer == OPTIMIZER_ADAFACTOR ? 1 : states) * elements * dtype_size(dtype);
}

void optimizer_scratch_add(struct optimizer_scratch *scratch, double weight_bytes)
{
    int loop_copies = optimizers[scratch->optimizer].loop_copies;
    if (scratch->kernel == KERNEL_FOREACH)
        scratch->bytes += optimizers[scratch->optimizer].foreach_copies * weight_bytes;
    else if (scratch->kernel == KERNEL_LOOP && loop_copies)
        scratch->bytes = fmax(scratch->bytes, loop_copies * weight_bytes + scratch->previous);
    scratch->previous = weight_bytes;
}
