/* Hooks on the functions that make and resize tensors, which know their shapes. */
#include <string.h>

#include "preload/torch/abi.h"
#include "preload/torch/request.h"
#include "preload/torch/tensor.h"

#define EMPTY                                                                                      \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_"     \
    "10ScalarTypeESt8optionalINS1_12MemoryFormatEE"
#define EMPTY_STRIDED                                                                              \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_"               \
    "14DispatchKeySetENS1_10ScalarTypeE"
#define RESIZE                                                                                     \
    "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE"
#define RESIZE_STORAGE "_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm"

/* In a c10::DispatchKeySet, whose lowest bits are its backends. */
#define KEYS_HAVE_CUDA 2
#define TAIL_SEARCH_WORDS 24

size_t tensor_tail_offset;
static void *real_empty, *real_empty_strided;

/* Finds the tail in a new tensor, whose values are known. Small counts could be mistaken for the
 * rank or a reference count. */
static COLD void find_tail(const struct torch_request *request, const word *const *tensor)
{
    int64_t elements = 1;
    for (int i = 0; i < request->rank; i++)
        elements *= request->dims[i];
    for (size_t offset = 1; elements > 8 && offset < TAIL_SEARCH_WORDS; offset++) {
        const struct tensor_tail *tail = (const struct tensor_tail *)(*tensor + offset);
        if (tail->storage_offset == 0 && tail->elements == elements &&
            tail->scalar_type == request->scalar_type && tail->scalar_type > 1) {
            PUBLISH(tensor_tail_offset, offset);
            return;
        }
    }
}

static inline void learn_layout(const struct torch_request *request, const word *const *tensor)
{
    if (UNLIKELY(!ACQUIRE(tensor_tail_offset)) && request->is_taken)
        find_tail(request, tensor);
    if (UNLIKELY(!ACQUIRE(tensor_header)) && request->address)
        tensor_learn_layout(*tensor,
                            (struct tensor_storage){request->address, torch_thread.last_device});
}

static void set_shape(struct torch_request *request, word dims, word rank, int scalar_type)
{
    request->dims = (const int64_t *)dims;
    request->rank = rank <= TRACE_MAX_RANK ? (int)rank : -1;
    request->scalar_type = scalar_type;
}

static __attribute__((noinline)) void *make_empty(OBJECT_PARAMETERS)
{
    BEGIN_REQUEST(request);
    set_shape(&request, a0, a1, (int8_t)a4);
    CALL_OBJECT_FUNCTION(symbol_cached(&real_empty, EMPTY));
    learn_layout(&request, result);
    return result;
}

OBJECT_HOOK(empty_hook, EMPTY)
{
    void *real = ACQUIRE(real_empty);
    return a3 & KEYS_HAVE_CUDA || !real ? make_empty(OBJECT_ARGUMENTS) : CALL_OBJECT_FUNCTION(real);
}

static __attribute__((noinline)) void *make_empty_strided(OBJECT_PARAMETERS)
{
    BEGIN_REQUEST(request);
    set_shape(&request, a0, a1, (int8_t)a6);
    request.strides = (const int64_t *)a2;
    CALL_OBJECT_FUNCTION(symbol_cached(&real_empty_strided, EMPTY_STRIDED));
    learn_layout(&request, result);
    return result;
}

OBJECT_HOOK(empty_strided_hook, EMPTY_STRIDED)
{
    void *real = ACQUIRE(real_empty_strided);
    return a5 & KEYS_HAVE_CUDA || !real ? make_empty_strided(OBJECT_ARGUMENTS)
                                        : CALL_OBJECT_FUNCTION(real);
}

EXPORT word resize_hook(const word *const *tensor, word dims, word rank,
                        word format) __asm__(RESIZE);
word resize_hook(const word *const *tensor, word dims, word rank, word format)
{
    BEGIN_REQUEST(request);
    size_t offset = ACQUIRE(tensor_tail_offset);
    set_shape(&request, dims, rank,
              offset ? ((const struct tensor_tail *)(*tensor + offset))->scalar_type : -1);
    return ((__typeof__(&resize_hook))REAL(RESIZE))(tensor, dims, rank, format);
}

EXPORT void resize_storage_hook(const void *storage, size_t bytes) __asm__(RESIZE_STORAGE);
void resize_storage_hook(const void *storage, size_t bytes)
{
    JOIN_REQUEST(request);
    request->storage = storage;
    request->bytes = bytes;
    ((__typeof__(&resize_storage_hook))REAL(RESIZE_STORAGE))(storage, bytes);
}
