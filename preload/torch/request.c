#include "preload/torch/request.h"

#include "preload/torch/library.h"

#define REMEMBERED_STORAGES 24000

/* By c10::ScalarType, which only ever grows. */
static const struct {
    uint8_t dtype, size;
} scalar_types[] = {
    {TRACE_DTYPE_UINT8, 1},       {TRACE_DTYPE_INT8, 1},
    {TRACE_DTYPE_INT16, 2},       {TRACE_DTYPE_INT32, 4},
    {TRACE_DTYPE_INT64, 8},       {TRACE_DTYPE_FP16, 2},
    {TRACE_DTYPE_FP32, 4},        {TRACE_DTYPE_FP64, 8},
    {TRACE_DTYPE_COMPLEX32, 4},   {TRACE_DTYPE_COMPLEX64, 8},
    {TRACE_DTYPE_COMPLEX128, 16}, {TRACE_DTYPE_BOOL, 1},
    [15] = {TRACE_DTYPE_BF16, 2}, [23 ... 26] = {TRACE_DTYPE_FP8, 1},
    {TRACE_DTYPE_UINT16, 2},      {TRACE_DTYPE_UINT32, 4},
    {TRACE_DTYPE_UINT64, 8},      [44] = {TRACE_DTYPE_FP8, 1},
    [47] = {TRACE_DTYPE_FP8, 1},
};

enum trace_dtype scalar_type_describe(unsigned scalar_type, unsigned *size)
{
    bool is_known = scalar_type < LENGTH_OF(scalar_types);
    *size = is_known ? scalar_types[scalar_type].size : 0;
    return is_known ? scalar_types[scalar_type].dtype : TRACE_DTYPE_UNKNOWN;
}

/* For a build whose allocator cannot be watched. */
static COLD uint64_t bytes_by_shape(const struct torch_request *request, uint64_t element_size)
{
    uint64_t elements = 1;
    for (int i = 0; i < request->rank; i++)
        elements = request->strides
                       ? elements + (uint64_t)(request->dims[i] - 1) * (uint64_t)request->strides[i]
                       : elements * (uint64_t)request->dims[i];
    return request->rank < 0 ? 0 : elements * element_size;
}

static COLD void recall_storage(struct device *device, const void *storage, struct shape_key *shape)
{
    const struct map_entry *entry =
        map_find(&torch_devices[device->index].storages, (uintptr_t)storage);
    if (entry && entry->extra == (uint32_t)shape->requested)
        shape->number = entry->value;
}

COLD void request_remember_storage(struct device *device, enum address_space space,
                                   uint64_t address)
{
    const struct torch_request *request = torch_thread.request;
    const struct known_site *known = events_find(&device->events, space, address);
    if (!known || !request->storage || request->bytes)
        return;
    struct map *storages = &torch_devices[device->index].storages;
    uint64_t key = (uintptr_t)request->storage;
    struct map_entry *entry =
        map_find(storages, key) ?: map_add_within(storages, REMEMBERED_STORAGES, key, 0);
    if (entry)
        *entry = (struct map_entry){key, known->shape, (uint32_t)known->requested};
}

const void *request_stream(int device)
{
    const struct torch_request *request = torch_thread.request;
    if (request && request->stream)
        return *request->stream;
    if (UNLIKELY(!torch_library.current_stream))
        return NULL;
    struct torch_stream stream = torch_library.current_stream((int8_t)device);
    return stream.id ? torch_library.stream_handle(&stream) : NULL;
}

void request_describe(struct device *device, struct site *site, struct shape_key *shape)
{
    torch_attach();
    const struct torch_request *request = torch_thread.request;
    if (LIKELY(torch_library.is_grad_enabled))
        site->grad = torch_library.is_grad_enabled() ? TRACE_GRAD_ON : TRACE_GRAD_OFF;
    if (UNLIKELY(!request))
        return;
    site->pool = request->pool;
    bool is_known_type = (size_t)request->scalar_type < LENGTH_OF(scalar_types);
    *shape = (struct shape_key){
        .requested = request->bytes,
        .dims = request->dims,
        .rank = request->rank,
        .dtype = is_known_type ? scalar_types[request->scalar_type].dtype : TRACE_DTYPE_UNKNOWN,
    };
    if (UNLIKELY(!shape->requested) && is_known_type)
        shape->requested = bytes_by_shape(request, scalar_types[request->scalar_type].size);
    if (UNLIKELY(shape->requested > TRACE_MAX_BLOCK))
        shape->requested = TRACE_MAX_BLOCK;
    if (UNLIKELY(request->storage) && request->rank < 0)
        recall_storage(device, request->storage, shape);
}
