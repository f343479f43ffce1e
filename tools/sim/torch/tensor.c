#include "tools/sim/torch/tensor.h"

#include "tools/sim/torch/symbols.h"

#define DEVICE_TYPE_CPU 0
#define WIDEST_ELEMENT 16

/* By c10::ScalarType. Those that are left out have one byte. */
static const struct scalar_type {
    size_t size;
    enum number_type type;
    bool is_integer;
} scalar_types[] = {
    [0] = {1, NUMBER_U8, true},
    [1] = {1, NUMBER_I8, true},
    [2] = {2, NUMBER_I16, true},
    [3] = {4, NUMBER_I32, true},
    [4] = {8, NUMBER_I64, true},
    [5] = {2, NUMBER_OTHER, false},
    [6] = {4, NUMBER_F32, false},
    [7] = {8, NUMBER_F64, false},
    [8] = {4, NUMBER_OTHER, false},
    [9] = {8, NUMBER_OTHER, false},
    [10] = {WIDEST_ELEMENT, NUMBER_OTHER, false},
    [11] = {1, NUMBER_BOOL, true},
    [15] = {2, NUMBER_OTHER, false},
    [22] = {2, NUMBER_OTHER, false},
    [27] = {2, NUMBER_OTHER, true},
    [28] = {4, NUMBER_U32, true},
    [29] = {8, NUMBER_U64, true},
};

static struct scalar_type describe_type(int32_t number)
{
    if ((size_t)number < COUNT_OF(scalar_types) && scalar_types[number].size)
        return scalar_types[number];
    return (struct scalar_type){1, NUMBER_OTHER, false};
}

typedef int32_t getter(const void *tensor, void *result);
#define GET(property, tensor, result)                                                              \
    (TORCH_FUNCTION(getter, "aoti_torch_get_" #property)(tensor, result) == 0)

bool tensor_read(const struct value *value, struct tensor *tensor)
{
    *tensor = (struct tensor){.element_count = 1};
    if (value->tag != VALUE_TENSOR ||
        value->tensor == TORCH_FUNCTION(char, "_ZN3c1019UndefinedTensorImpl10_singletonE") ||
        !GET(dtype, value, &tensor->scalar_type) || !GET(dim, value, &tensor->rank) ||
        !GET(sizes, value, &tensor->sizes) || !GET(strides, value, &tensor->strides))
        return false;
    struct scalar_type type = describe_type(tensor->scalar_type);
    tensor->type = type.type;
    tensor->is_integer = type.is_integer;
    int64_t last = 0, distinct = 1;
    for (int64_t i = 0; i < tensor->rank; i++) {
        tensor->element_count *= tensor->sizes[i];
        distinct *= tensor->strides[i] ? tensor->sizes[i] : 1;
        last += tensor->strides[i] * (tensor->sizes[i] - 1);
    }
    if (tensor->element_count == 0)
        return true;
    tensor->extent = (size_t)(last + 1) * type.size;
    tensor->is_dense = distinct == last + 1;
    tensor->on_device =
        GET(data_ptr, value, &tensor->data) && vramtrace_sim_is_device(tensor->data);
    return true;
}

bool tensor_requires_grad(const struct value *value)
{
    typedef bool requires_grad(const void *);
    return TORCH_FUNCTION(requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv")(value->tensor);
}

bool tensor_is_small(const struct tensor *tensor)
{
    return tensor->element_count <= (tensor->is_integer ? MOST_INTEGERS : MOST_FLOATS) &&
           tensor->extent <= MOST_INTEGERS * sizeof(int64_t);
}

void *tensor_element(const struct tensor *tensor, int64_t position)
{
    int64_t offset = 0;
    for (int64_t i = tensor->rank; i-- > 1; position /= tensor->sizes[i])
        offset += position % tensor->sizes[i] * tensor->strides[i];
    offset += tensor->rank ? position * tensor->strides[0] : 0;
    return tensor->data + (size_t)offset * describe_type(tensor->scalar_type).size;
}

void tensor_mark(const struct tensor *tensor, enum contents contents)
{
    if (!tensor->on_device)
        return;
    if (tensor->is_dense) {
        vramtrace_sim_mark(tensor->data, tensor->extent, contents);
    } else if (contents == CONTENTS_UNKNOWN) {
        vramtrace_sim_distrust(tensor->data, tensor->extent);
    } else {
        /* What lies between its elements is no better known than it was. */
        enum contents between = vramtrace_sim_contents(tensor->data, tensor->extent);
        vramtrace_sim_mark(tensor->data, tensor->extent,
                           between ? least_known(between, contents) : CONTENTS_INEXACT);
    }
}

/* A handle is an at::Tensor on the heap, which is one pointer. */
static struct value from_handle(void **handle)
{
    typedef void delete (void *);
    if (!handle)
        return (struct value){0};
    struct value value = {.tensor = *handle, .tag = VALUE_TENSOR};
    TORCH_FUNCTION(delete, "_ZdlPv")(handle);
    return value;
}

struct value tensor_retain(const struct value *value)
{
    void **handle = NULL;
    TORCH_FUNCTION(getter, "aoti_torch_assign_tensors_out")(value, &handle);
    return from_handle(handle);
}

void tensor_release(struct value *value)
{
    typedef void *new (size_t);
    typedef int32_t delete (void *);
    if (value->tag == VALUE_TENSOR) {
        void **handle = TORCH_FUNCTION(new, "_Znwm")(sizeof(*handle));
        *handle = value->tensor;
        TORCH_FUNCTION(delete, "aoti_torch_delete_tensor_object")(handle);
    }
    *value = (struct value){0};
}

struct value tensor_on_cpu(const struct tensor *tensor)
{
    typedef int32_t from_blob(void *data, int64_t rank, const int64_t *sizes,
                              const int64_t *strides, int64_t offset, int32_t type,
                              int32_t device_type, int32_t device, void ***handle);
    if (tensor->element_count == 0)
        return tensor_like(tensor, tensor->scalar_type);
    void **handle = NULL;
    TORCH_FUNCTION(from_blob, "aoti_torch_create_tensor_from_blob")
    (tensor->data, tensor->rank, tensor->sizes, tensor->strides, 0, tensor->scalar_type,
     DEVICE_TYPE_CPU, 0, &handle);
    return from_handle(handle);
}

struct value tensor_like(const struct tensor *tensor, int32_t scalar_type)
{
    typedef int32_t empty(int64_t rank, const int64_t *sizes, const int64_t *strides, int32_t type,
                          int32_t device_type, int32_t device, void ***handle);
    int64_t strides[tensor->rank + 1], stride = 1;
    for (int64_t i = tensor->rank; i-- > 0; stride *= tensor->sizes[i] ?: 1)
        strides[i] = stride;
    void **handle = NULL;
    TORCH_FUNCTION(empty, "aoti_torch_empty_strided")
    (tensor->rank, tensor->sizes, strides, scalar_type, DEVICE_TYPE_CPU, 0, &handle);
    return from_handle(handle);
}

bool tensor_copy(const struct value *to, const struct value *from)
{
    typedef int32_t copy(const void *to, const void *from, int32_t non_blocking);
    return to->tag == VALUE_TENSOR && from->tag == VALUE_TENSOR &&
           TORCH_FUNCTION(copy, "aoti_torch_copy_")(to, from, 0) == 0;
}
