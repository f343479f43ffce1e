#include "preload/torch/pinned.h"

#include "preload/torch/abi.h"
#include "preload/torch/state.h"
#include "preload/torch/virtual_table.h"

/* c10::Allocator starts with its two destructors. */
#define ALLOCATE_SLOT 2

static void *real_allocate;

static void end_request(const uint64_t *outer)
{
    torch_thread.pinned_request = *outer;
}

OBJECT_HOOK(allocate_pinned_hook, "vramtrace_allocate_pinned")
{
    __attribute__((cleanup(end_request), unused)) uint64_t outer = torch_thread.pinned_request;
    torch_thread.pinned_request = a1;
    return CALL_OBJECT_FUNCTION(real_allocate);
}

void pinned_watch(void)
{
    static void *copy[TABLE_PREFIX + MAX_METHODS];
    void ***(*allocator_of)(word) =
        symbol_in("libtorch_cpu.", "_ZN2at16getHostAllocatorEN3c1010DeviceTypeE");
    void ***allocator = allocator_of ? allocator_of(DEVICE_TYPE_CUDA) : NULL;
    if (!allocator || virtual_table_copy(copy, *allocator) <= ALLOCATE_SLOT ||
        !method_has_name((*allocator)[ALLOCATE_SLOT], "8allocateEm"))
        return;
    real_allocate = (*allocator)[ALLOCATE_SLOT];
    copy[TABLE_PREFIX + ALLOCATE_SLOT] = OBJECT_HOOK_ADDRESS(allocate_pinned_hook);
    PUBLISH(*allocator, copy + TABLE_PREFIX);
}
