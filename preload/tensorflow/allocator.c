/* TensorFlow's allocator, tsl::BFCAllocator, whose virtual functions are bound through the dynamic
 * linker. The same class also serves pinned and plain host memory; an instance's name tells which.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "preload/cuda/driver.h"
#include "preload/tensorflow/layers.h"
#include "preload/tensorflow/nodes.h"
#include "preload/tensorflow/operators.h"
#include "preload/tensorflow/tensor.h"
#include "preload/thread.h"
#include "preload/xla/gpu_numbers.h"

#define ALLOCATE "_ZN3tsl12BFCAllocator11AllocateRawEmm"
#define ALLOCATE_WITH_ATTRIBUTES ALLOCATE "RKNS_20AllocationAttributesE"
#define DEALLOCATE "_ZN3tsl12BFCAllocator13DeallocateRawEPv"
#define ALLOCATED_SIZE "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"
#define NAME "_ZN3tsl12BFCAllocator4NameB5cxx11Ev"
#define HOST_REGION_ALLOCATE "_ZN10tensorflow17BasicCPUAllocator5AllocEmmPm"
#define HOST_REGION_FREE "_ZN10tensorflow17BasicCPUAllocator4FreeEPvm"

/* The method as the library that holds the object's vtable defines it: a process may have two. */
#define METHOD(object, symbol)                                                                     \
    ({                                                                                             \
        static struct target_cache cache_;                                                         \
        resolve_for_caller(&cache_, symbol, *(void *const *)(object));                             \
    })

#define UNTRACED (-1)

const struct framework tensorflow_framework = {
    .tensors = TRACE_LAYER_TENSORFLOW_TENSOR,
    .segments = TRACE_LAYER_TENSORFLOW_SEGMENT,
    .layer_class = " TFLayer ",
    .place_block = place_block,
    .forget_parent = nodes_forget_parent,
};

static struct gpu_numbers gpu_numbers;

/* libstdc++'s std::string, which keeps a short text in itself. */
struct cxx_string {
    char *text;
    size_t length;
    char short_text[16];
};

typedef void *allocate_function(void *self, size_t alignment, size_t bytes, const void *attributes);

/* With no GPU, TF_CPU_ALLOCATOR_USE_BFC sends tensors through this allocator, and the host's memory
 * is traced in a GPU's place. */
static bool host_stands_in(void)
{
    static int verdict;
    if (!__atomic_load_n(&verdict, __ATOMIC_RELAXED)) {
        const char *setting = getenv("TF_CPU_ALLOCATOR_USE_BFC");
        int gpus = 0;
        bool stands_in = setting &&
                         (strcasecmp(setting, "true") == 0 || strcmp(setting, "1") == 0) &&
                         (DRIVER(cuDeviceGetCount, &gpus) != CUDA_SUCCESS || gpus == 0);
        if (stands_in)
            record_device(0, &(struct device_description){.name = "CPU, in a GPU's place"});
        __atomic_store_n(&verdict, stands_in ? 1 : -1, __ATOMIC_RELAXED);
    }
    return __atomic_load_n(&verdict, __ATOMIC_RELAXED) > 0;
}

/* TensorFlow's own number for the GPU in "GPU_0_bfc", or UNTRACED. */
static int gpu_in_name(const char *name)
{
    if (strncmp(name, "GPU_", 4) == 0)
        return (int)strtol(name + strcspn(name, "0123456789"), NULL, 10);
    return strcmp(name, "bfc_cpu_allocator_for_gpu") == 0 && host_stands_in() ? 0 : UNTRACED;
}

static int gpu_of(void *allocator)
{
    struct cxx_string (*get_name)(void *) = METHOD(allocator, NAME);
    if (!get_name || !record_is_wanted())
        return UNTRACED;
    /* C may return the string through a temporary, and leave a short one's pointer behind. */
    struct cxx_string name = get_name(allocator);
    if (name.length < sizeof(name.short_text))
        return gpu_in_name(name.short_text);
    int gpu = gpu_in_name(name.text);
    static struct target_cache cache;
    void (*operator_delete)(void *) = resolve_for_caller(&cache, "_ZdlPv", *(void **)allocator);
    if (operator_delete)
        operator_delete(name.text);
    return gpu;
}

static void record_block(void *allocator, int gpu, void *address, size_t requested)
{
    int saved_errno = errno;
    size_t (*allocated_size)(void *, void *) = METHOD(allocator, ALLOCATED_SIZE);
    struct tensor_block block = {
        .device = cuda_number(&gpu_numbers, gpu, (uintptr_t)address),
        .address = (uintptr_t)address,
        .bytes = address && allocated_size ? allocated_size(allocator, address) : requested,
        .requested = requested,
    };
    int64_t dims[TENSOR_MAX_RANK];
    tensor_describe(&block, dims);
    record_tensor(&tensorflow_framework, &block);
    if (!address)
        layers_request(TRACE_CENSUS_FAILURE);
    errno = saved_errno;
}

static void leave_allocator(const bool *entered)
{
    (void)entered;
    this_thread.allocator = NULL;
}

static void *allocate(allocate_function *real, void *self, size_t alignment, size_t bytes,
                      const void *attributes)
{
    /* One overload of AllocateRaw calls the other. */
    int gpu = this_thread.allocator || !bytes ? UNTRACED : gpu_of(self);
    if (gpu == UNTRACED)
        return real(self, alignment, bytes, attributes);
    __attribute__((cleanup(leave_allocator))) const bool entered = true;
    this_thread.allocator = &tensorflow_framework;
    void *address = real(self, alignment, bytes, attributes);
    record_block(self, gpu, address, bytes);
    return address;
}

EXPORT void *allocate_raw(void *self, size_t alignment, size_t bytes) __asm__(ALLOCATE);
void *allocate_raw(void *self, size_t alignment, size_t bytes)
{
    return allocate(METHOD(self, ALLOCATE), self, alignment, bytes, NULL);
}

EXPORT allocate_function allocate_raw_with_attributes __asm__(ALLOCATE_WITH_ATTRIBUTES);
void *allocate_raw_with_attributes(void *self, size_t alignment, size_t bytes,
                                   const void *attributes)
{
    return allocate(METHOD(self, ALLOCATE_WITH_ATTRIBUTES), self, alignment, bytes, attributes);
}

EXPORT void deallocate_raw(void *self, void *address) __asm__(DEALLOCATE);
void deallocate_raw(void *self, void *address)
{
    void (*real)(void *, void *) = METHOD(self, DEALLOCATE);
    int gpu = address ? gpu_of(self) : UNTRACED;
    if (gpu != UNTRACED)
        record_tensor_free(&tensorflow_framework,
                           cuda_number(&gpu_numbers, gpu, (uintptr_t)address), (uintptr_t)address);
    real(self, address);
}

/* Where the host stands in, these two are its cuMemAlloc and cuMemFree. */
EXPORT void *allocate_host_region(void *self, size_t alignment, size_t bytes,
                                  size_t *received) __asm__(HOST_REGION_ALLOCATE);
void *allocate_host_region(void *self, size_t alignment, size_t bytes, size_t *received)
{
    __typeof__(allocate_host_region) *real = METHOD(self, HOST_REGION_ALLOCATE);
    void *address = real(self, alignment, bytes, received);
    if (address && this_thread.allocator)
        record_cuda_alloc(&(struct cuda_memory){.address = (uintptr_t)address, .bytes = *received});
    return address;
}

EXPORT void free_host_region(void *self, void *address, size_t bytes) __asm__(HOST_REGION_FREE);
void free_host_region(void *self, void *address, size_t bytes)
{
    __typeof__(free_host_region) *real = METHOD(self, HOST_REGION_FREE);
    if (this_thread.allocator)
        record_cuda_free(0, (uintptr_t)address, NULL);
    real(self, address, bytes);
}
