/* tsl::BFCAllocator again, but linked into the plugin and not exported. So its vtable is patched.
 */
#include "preload/jax/allocator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/base/lock.h"
#include "preload/jax/hidden_symbols.h"
#include "preload/jax/program.h"
#include "preload/thread.h"
#include "preload/xla/calls.h"
#include "preload/xla/gpu_numbers.h"

enum {
    VTABLE,
    ALLOCATE,
    DEALLOCATE,
    ALLOCATED_SIZE,
    NAME,
    NAME_IN_LIBCXX,
};

static struct hidden_symbol symbols[] = {
    [VTABLE] = {.name = "_ZTVN3tsl12BFCAllocatorE"},
    [ALLOCATE] = {.name = "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"},
    [DEALLOCATE] = {.name = "_ZN3tsl12BFCAllocator13DeallocateRawEPv"},
    [ALLOCATED_SIZE] = {.name = "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"},
    [NAME] = {.name = "_ZN3tsl12BFCAllocator4NameB5cxx11Ev"},
    [NAME_IN_LIBCXX] = {.name = "_ZN3tsl12BFCAllocator4NameEv"},
};

#define UNTRACED (-1)
#define LONGEST_INNER_STRING 15 /* in libstdc++ */

static struct gpu_numbers gpu_numbers;
/* Entries are filled in before they are counted. */
static struct {
    struct lock lock;
    struct {
        const void *allocator;
        int gpu;
    } items[4 * MAX_DEVICES];
    size_t count;
} known;

void allocators_forget(void)
{
    known.lock = (struct lock){0};
    PUBLISH(known.count, 0);
}

/* Only "GPU_0_bfc" and its like hold arrays, or "XLA_backend_0_bfc" under the platform allocator.
 * A name too long to lie within its std::string is not freed, once for each allocator. */
static int gpu_by_name(void *allocator)
{
    union string {
        char bytes[32];
        struct {
            const char *letters;
            size_t length;
        } in_libstdcxx;
    } (*get_name)(void *) = symbols[NAME].address ?: symbols[NAME_IN_LIBCXX].address;
    union string name = get_name(allocator);
    size_t length = symbols[NAME].address ? name.in_libstdcxx.length : 0;
    if (length > LONGEST_INNER_STRING && length < sizeof name.bytes)
        memcpy(name.bytes, name.in_libstdcxx.letters, length + 1);
    name.bytes[sizeof name.bytes - 1] = '\0';
    static const char *const prefixes[] = {"GPU_", "XLA_backend_"};
    for (size_t i = 0; i < LENGTH_OF(prefixes); i++) {
        const char *found = memmem(name.bytes, sizeof name.bytes, prefixes[i], strlen(prefixes[i]));
        const char *number = found ? found + strlen(prefixes[i]) : "";
        char *end = NULL;
        long gpu = strtol(number, &end, 10);
        if (end > number && !strcmp(end, "_bfc"))
            return (int)gpu;
    }
    return UNTRACED;
}

static int gpu_of(void *allocator)
{
    if (!record_is_wanted())
        return UNTRACED;
    for (size_t i = ACQUIRE(known.count); i-- > 0;)
        if (known.items[i].allocator == allocator)
            return known.items[i].gpu;
    int gpu = gpu_by_name(allocator);
    HOLD(&known.lock);
    if (known.count < LENGTH_OF(known.items)) {
        known.items[known.count].allocator = allocator;
        known.items[known.count].gpu = gpu;
        PUBLISH(known.count, known.count + 1);
    }
    return gpu;
}

static void find_shape(const struct call *call, void *data)
{
    struct result *wanted = data;
    const struct result *found = call->results ? results_find(call->results, wanted->bytes) : NULL;
    if (found)
        *wanted = *found;
}

static void record_block(void *allocator, int gpu, void *address, size_t requested)
{
    int saved_errno = errno;
    size_t (*allocated_size)(void *, void *) = symbols[ALLOCATED_SIZE].address;
    struct result shape = {.bytes = requested, .rank = -1};
    call_look(&jax_framework, find_shape, &shape);
    struct tensor_block block = {
        .device = cuda_number(&gpu_numbers, gpu, (uintptr_t)address),
        .address = (uintptr_t)address,
        .bytes = address ? allocated_size(allocator, address) : requested,
        .requested = requested,
        .dims = shape.dims,
        .rank = shape.rank,
        .dtype = shape.dtype,
    };
    record_tensor(&jax_framework, &block);
    errno = saved_errno;
}

static void leave_allocator(const bool *entered)
{
    (void)entered;
    this_thread.allocator = NULL;
}

static void *allocate(void *self, size_t alignment, size_t bytes, const void *attributes)
{
    __typeof__(allocate) *real = symbols[ALLOCATE].address;
    int gpu = this_thread.allocator || !bytes ? UNTRACED : gpu_of(self);
    if (gpu == UNTRACED)
        return real(self, alignment, bytes, attributes);
    __attribute__((cleanup(leave_allocator))) const bool entered = true;
    this_thread.allocator = &jax_framework;
    void *address = real(self, alignment, bytes, attributes);
    record_block(self, gpu, address, bytes);
    return address;
}

static void deallocate(void *self, void *address)
{
    __typeof__(deallocate) *real = symbols[DEALLOCATE].address;
    int gpu = address ? gpu_of(self) : UNTRACED;
    if (gpu != UNTRACED)
        record_tensor_free(&jax_framework, cuda_number(&gpu_numbers, gpu, (uintptr_t)address),
                           (uintptr_t)address);
    real(self, address);
}

static void **slot_of(const void *function)
{
    void **slots = symbols[VTABLE].address;
    for (size_t i = 0; function && i < symbols[VTABLE].size / sizeof *slots; i++)
        if (slots[i] == function)
            return &slots[i];
    return NULL;
}

bool allocator_hook(const void *plugin)
{
    hidden_symbols_find(plugin, symbols, LENGTH_OF(symbols));
    /* That the vtable holds them also shows that the file is the one that was loaded. */
    void **allocate_slot = slot_of(symbols[ALLOCATE].address);
    void **deallocate_slot = slot_of(symbols[DEALLOCATE].address);
    if (!allocate_slot || !deallocate_slot || !slot_of(symbols[ALLOCATED_SIZE].address) ||
        !slot_of(symbols[NAME].address ?: symbols[NAME_IN_LIBCXX].address))
        return false;
    uintptr_t vtable = (uintptr_t)symbols[VTABLE].address;
    uintptr_t start = vtable & -(uintptr_t)getpagesize();
    size_t size = vtable + symbols[VTABLE].size - start;
    if (mprotect((void *)start, size, PROT_READ | PROT_WRITE))
        return false;
    *allocate_slot = allocate;
    *deallocate_slot = deallocate;
    if (symbols[VTABLE].is_read_only)
        mprotect((void *)start, size, PROT_READ);
    return true;
}
