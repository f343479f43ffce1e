/* PyTorch's functions that the simulated GPU interposes. None of them changes an allocation. */
#include "tools/sim/services.h"
#include "tools/sim/torch/call.h"
#include "tools/sim/torch/symbols.h"

#define DEVICE_TYPE_CUDA 1

/* PyTorch reuses a block without a word to CUDA. This wipes what the block's last owner left. */
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
void report_usage(void *address, int64_t size, size_t allocated, size_t reserved,
                  uint16_t device) __asm__(REPORT_USAGE);
void report_usage(void *address, int64_t size, size_t allocated, size_t reserved, uint16_t device)
{
    /* A large block is wiped when it is freed too, which gives its pages back to the host. */
    if ((size > 0 || -size > (int64_t)SIM_LARGEST_COPY) && (device & 0xff) == DEVICE_TYPE_CUDA)
        vramtrace_sim_mark(address, (size_t)(size > 0 ? size : -size), CONTENTS_UNKNOWN);
    __typeof__(report_usage) *real = TORCH_FUNCTION(report_usage, REPORT_USAGE);
    if (real)
        real(address, size, allocated, reserved, device);
}

/* An extension's kernel may write where no schema says so. */
static void see_writable(const void *address)
{
    if (vramtrace_sim_is_device(address) && !is_in_operand(address))
        vramtrace_sim_doubt(address);
}

/* Every element-wise kernel and reduction asks this just before its launch. */
#define IS_NARROW "_ZNK2at18TensorIteratorBase22can_use_32bit_indexingEv"
bool is_narrow(const void *iterator) __asm__(IS_NARROW);
bool is_narrow(const void *iterator)
{
    typedef void *operand(const void *iterator, int64_t index);
    see_writable(TORCH_FUNCTION(operand, "_ZNK2at18TensorIteratorBase8data_ptrEl")(iterator, 0));
    return TORCH_FUNCTION(is_narrow, IS_NARROW)(iterator);
}

/* Kernels with no iterator get their output from one of these. */
#define WRITABLE_POINTER(name, symbol)                                                             \
    void *name(const void *tensor) __asm__(symbol);                                                \
    void *name(const void *tensor)                                                                 \
    {                                                                                              \
        void *data = TORCH_FUNCTION(name, symbol)(tensor);                                         \
        see_writable(data);                                                                        \
        return data;                                                                               \
    }

/* Or, in an extension that keeps to the stable interface, from this. */
int32_t torch_get_mutable_data_ptr(const void *tensor, void **data);
int32_t torch_get_mutable_data_ptr(const void *tensor, void **data)
{
    int32_t failure = TORCH_FUNCTION(torch_get_mutable_data_ptr, __func__)(tensor, data);
    if (!failure)
        see_writable(*data);
    return failure;
}

#define WRITABLE_POINTERS(type, code)                                                              \
    WRITABLE_POINTER(data_of_##type, "_ZNK2at10TensorBase8data_ptrI" code "EEPT_v")                \
    WRITABLE_POINTER(mutable_##type, "_ZNK2at10TensorBase16mutable_data_ptrI" code "EEPT_"         \
                                     "v")

WRITABLE_POINTERS(boolean, "b")
WRITABLE_POINTERS(uint8, "h")
WRITABLE_POINTERS(int8, "a")
WRITABLE_POINTERS(int16, "s")
WRITABLE_POINTERS(int32, "i")
WRITABLE_POINTERS(int64, "l")
