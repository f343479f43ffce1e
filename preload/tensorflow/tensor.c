#include "preload/tensorflow/tensor.h"

#include "preload/cuda/resolve.h"

/* tensorflow::TensorShapeRep. Shapes that fit neither small form lie elsewhere, and stay unknown.
 */
struct shape {
    union {
        uint16_t narrow[TENSOR_MAX_RANK];
        uint32_t wide[3];
    };
    uint8_t unused, dtype, rank, form;
    int64_t elements;
};

enum {
    FORM_NARROW,
    FORM_WIDE
};

/* By tensorflow::DataType. */
static const struct {
    uint8_t dtype, size;
} dtypes[] = {
    [1] = {TRACE_DTYPE_FP32, 4},      [2] = {TRACE_DTYPE_FP64, 8},
    [3] = {TRACE_DTYPE_INT32, 4},     [4] = {TRACE_DTYPE_UINT8, 1},
    [5] = {TRACE_DTYPE_INT16, 2},     [6] = {TRACE_DTYPE_INT8, 1},
    [8] = {TRACE_DTYPE_COMPLEX64, 8}, [9] = {TRACE_DTYPE_INT64, 8},
    [10] = {TRACE_DTYPE_BOOL, 1},     [14] = {TRACE_DTYPE_BF16, 2},
    [17] = {TRACE_DTYPE_UINT16, 2},   [18] = {TRACE_DTYPE_COMPLEX128, 16},
    [19] = {TRACE_DTYPE_FP16, 2},     [22] = {TRACE_DTYPE_UINT32, 4},
    [23] = {TRACE_DTYPE_UINT64, 8},   [24] = {TRACE_DTYPE_FP8, 1},
    [25] = {TRACE_DTYPE_FP8, 1},
};

static THREAD_LOCAL struct construction {
    const struct shape *shape;
    unsigned dtype;
} under_way;

void tensor_describe(struct tensor_block *block, int64_t dims[TENSOR_MAX_RANK])
{
    block->rank = -1;
    const struct shape *shape = under_way.shape;
    if (!shape || under_way.dtype >= sizeof(dtypes) / sizeof(dtypes[0]) ||
        shape->form > FORM_WIDE || shape->rank > (shape->form == FORM_WIDE ? 3 : TENSOR_MAX_RANK))
        return;
    uint64_t bytes = dtypes[under_way.dtype].size;
    for (int i = 0; i < shape->rank; i++) {
        dims[i] = shape->form == FORM_WIDE ? shape->wide[i] : shape->narrow[i];
        bytes *= (uint64_t)dims[i];
    }
    if (bytes != block->requested)
        return;
    block->dims = dims;
    block->rank = shape->rank;
    block->dtype = dtypes[under_way.dtype].dtype;
}

static void restore_construction(const struct construction *outer)
{
    under_way = *outer;
}

/* Tensor(Allocator *, DataType, const TensorShape &[, const AllocationAttributes &]) */
#define CONSTRUCTOR(hook, symbol)                                                                  \
    EXPORT void hook(void *tensor, void *allocator, unsigned dtype, const struct shape *shape,     \
                     const void *attributes) __asm__(symbol);                                      \
    void hook(void *tensor, void *allocator, unsigned dtype, const struct shape *shape,            \
              const void *attributes)                                                              \
    {                                                                                              \
        static struct target_cache cache;                                                          \
        __typeof__(hook) *real = resolve_for_caller(&cache, symbol, CALLER());                     \
        __attribute__((cleanup(restore_construction))) const struct construction outer =           \
            under_way;                                                                             \
        under_way = (struct construction){shape, dtype};                                           \
        real(tensor, allocator, dtype, shape, attributes);                                         \
    }

#define TENSOR_CONSTRUCTOR                                                                         \
    "_ZN10tensorflow6TensorC1EPN3tsl9AllocatorENS_8DataTypeERKNS_11TensorShapeE"
CONSTRUCTOR(construct_tensor, TENSOR_CONSTRUCTOR)
CONSTRUCTOR(construct_tensor_with_attributes, TENSOR_CONSTRUCTOR "RKNS1_20AllocationAttributesE")
