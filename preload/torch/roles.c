/* Hooks on what autograd and autocast do with a tensor. */
#include "preload/session.h"
#include "preload/torch/census.h"
#include "preload/torch/library.h"
#include "preload/torch/savers.h"
#include "preload/torch/state.h"
#include "preload/torch/tensor.h"

#define SAVE "_ZN5torch8autograd13SavedVariableC1ERKN2at6TensorEbb"
#define ACCUMULATE "_ZN5torch8autograd14AccumulateGradC1EN2at6TensorE"
#define CAST "_ZN2at8autocast11cached_castEN3c1010ScalarTypeERKNS_6TensorENS1_10DeviceTypeE"

/* at::Tensor, and the start of a SavedVariable. */
struct tensor {
    const void *impl;
};

static void record_role(const struct tensor_storage *storage, enum trace_role role)
{
    ENTER_DEVICE(device, storage->device, DEVICE_IF_USED);
    if (device && events_role(&device->events, storage->address, role) && role == TRACE_ROLE_LEAF)
        census_note_new_leaf(torch_devices[device->index].growth.last_level);
    if (device && role == TRACE_ROLE_SAVED)
        savers_note_saved(device, storage->address);
}

EXPORT void save_hook(const struct tensor *saved, const struct tensor *tensor, word is_output,
                      word is_view) __asm__(SAVE);
void save_hook(const struct tensor *saved, const struct tensor *tensor, word is_output,
               word is_view)
{
    struct tensor_storage storage = {0};
    bool is_on_gpu = tensor_storage(tensor->impl, &storage);
    ((__typeof__(&save_hook))REAL(SAVE))(saved, tensor, is_output, is_view);
    if (is_on_gpu)
        record_role(&storage, saved->impl == torch_library.undefined_tensor ? TRACE_ROLE_PACKED
                                                                            : TRACE_ROLE_SAVED);
}

/* The tensor is passed by value, which for such a class means by the address of a copy. */
EXPORT void accumulate_hook(word node, const struct tensor *leaf) __asm__(ACCUMULATE);
void accumulate_hook(word node, const struct tensor *leaf)
{
    struct tensor_storage storage = {0};
    if (tensor_storage(leaf->impl, &storage))
        record_role(&storage, TRACE_ROLE_LEAF);
    ((__typeof__(&accumulate_hook))REAL(ACCUMULATE))(node, leaf);
}

static void end_cast(const bool *unused)
{
    (void)unused;
    torch_thread.cast_source = 0;
}

/* Most calls find the tensor in the right type, or its copy in the cache. If one allocates, the
 * allocator's hook takes the source from here. */
OBJECT_HOOK(cast_hook, CAST)
{
    struct tensor_storage source = {0};
    __attribute__((cleanup(end_cast))) bool is_on_gpu =
        tensor_storage(((const struct tensor *)a1)->impl, &source);
    torch_thread.cast_source = is_on_gpu ? source.address : 0;
    return CALL_OBJECT_FUNCTION(REAL(CAST));
}
