/* Threads without the GIL may be replacing a tensor's storage or gradient, so all beyond the Python
 * object is read with peek(). */
#include "preload/torch/tensor_object.h"

#include "preload/base/peek.h"
#include "preload/python/objects.h"
#include "preload/torch/abi.h"
#include "preload/torch/request.h"
#include "preload/torch/tensor.h"

#define PAYLOAD 16
/* Below this, a word is a count or a flag and not a pointer. */
#define LOWEST_POINTER 4096
#define INLINE_RANK 5

/* The first members of a TensorImpl and of a StorageImpl, after the reference counts. */
struct tensor_head {
    word storage, autograd;
};

struct storage_head {
    word address, deleter, context, device, bytes;
};

/* Just before the tail of a TensorImpl. */
struct sizes {
    word rank;
    int64_t sizes_and_strides[2 * INLINE_RANK]; /* or, for a higher rank, a pointer to them */
};

static const char *const *tensor_class, *const *storage_class;
static bool (*requires_grad)(word tensor);

bool tensor_objects_attach(void)
{
    if (!tensor_class) {
        storage_class = symbol_in("libtorch_python.", "THPStorageClass");
        requires_grad = symbol_in("libc10.", "_ZNK3c1010TensorImpl13requires_gradEv");
        tensor_class = symbol_in("libtorch_python.", "THPVariableClass");
    }
    return tensor_class && *tensor_class;
}

bool is_tensor_object(const char *object)
{
    return python_is_instance(object, *tensor_class);
}

bool is_storage_object(const char *object)
{
    return storage_class && python_is_instance(object, *storage_class);
}

/* Older versions have a flag before the pointer. */
static word payload_of(const char *object)
{
    word first = (word)pointer_at(object, PAYLOAD);
    bool has_second = int_at(python_type(object), PYTHON_TYPE_BASIC_SIZE) > PAYLOAD + 8;
    return first >= LOWEST_POINTER || !has_second
               ? first
               : (word)pointer_at(object, PAYLOAD + sizeof(word));
}

/* After a virtual table and two counts, which share a word in later versions. */
static word members_of(word counted)
{
    word third = peek_word(counted + 2 * sizeof(word));
    return counted + (third && third < LOWEST_POINTER ? 3 : 2) * sizeof(word);
}

static struct storage_head read_storage(word storage)
{
    struct storage_head head = {0};
    if (storage)
        peek(members_of(storage), &head, sizeof head);
    if (DEVICE_TYPE(head.device) != DEVICE_TYPE_CUDA)
        head.address = 0;
    return head;
}

static struct tensor_head read_head(word impl)
{
    struct tensor_head head = {0};
    if (impl)
        peek(members_of(impl), &head, sizeof head);
    return head;
}

static void read_shape(word impl, struct tensor_object *tensor)
{
    struct {
        struct sizes sizes;
        struct tensor_tail tail;
    } fields;
    size_t offset = ACQUIRE(tensor_tail_offset) * sizeof(word);
    if (offset < sizeof fields.sizes ||
        !peek(impl + offset - sizeof fields.sizes, &fields, sizeof fields))
        return;
    tensor->elements = (uint64_t)fields.tail.elements;
    tensor->dtype = scalar_type_describe(fields.tail.scalar_type, &tensor->element_size);
    size_t size = fields.sizes.rank * sizeof *tensor->dims;
    if (fields.sizes.rank <= INLINE_RANK)
        memcpy(tensor->dims, fields.sizes.sizes_and_strides, size);
    else if (fields.sizes.rank > TENSOR_MAX_RANK ||
             !peek((word)fields.sizes.sizes_and_strides[0], tensor->dims, size))
        return;
    tensor->rank = (int)fields.sizes.rank;
}

/* An AutogradMeta has a virtual table, a name, the gradient and the grad_fn. The present
 * std::string takes four words and is empty here, so it points into itself. The old one takes one
 * word. */
static void read_autograd(word meta, struct tensor_object *tensor)
{
    word name = meta + sizeof(word);
    word gradient = name + (peek_word(name) == name + 2 * sizeof(word) ? 4 : 1) * sizeof(word);
    tensor->grad_address = read_storage(read_head(peek_word(gradient)).storage).address;
    tensor->grad_fn = peek_word(gradient + sizeof(word));
}

bool tensor_object_read(const char *object, struct tensor_object *tensor)
{
    *tensor = (struct tensor_object){.rank = -1};
    bool is_tensor = is_tensor_object(object);
    word payload = is_tensor || is_storage_object(object) ? payload_of(object) : 0;
    if (!payload)
        return false;
    struct tensor_head head = is_tensor ? read_head(payload) : (struct tensor_head){payload, 0};
    struct storage_head storage = read_storage(head.storage);
    tensor->address = storage.address;
    tensor->storage_bytes = storage.bytes;
    tensor->device = (int)DEVICE_INDEX(storage.device);
    if (is_tensor)
        read_shape(payload, tensor);
    if (head.autograd) {
        read_autograd(head.autograd, tensor);
        tensor->requires_grad = requires_grad && requires_grad(payload);
    }
    return true;
}
