/* TensorFlow reads some results back as indices. A kernel that is not run must then leave zeros,
 * and not what its block held before. */
#include <dlfcn.h>

#include "tools/sim/services.h"

/* A shape or a counter may go to the device and come back, and must then be whole. */
#define LARGEST_SHAPE (8 * sizeof(int64_t))

#define DEALLOCATE "_ZN3tsl12BFCAllocator13DeallocateRawEPv"
#define ALLOCATED_SIZE "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"
#define WORK_IN_PLACE "_ZN10tensorflow15OpKernelContext34forward_input_to_output_with_shapeE"
#define SHAPE_AND_RESULT "RKNS_11TensorShapeEPPNS_6TensorE"
#define IN_PLACE_BY_NUMBER WORK_IN_PLACE "ii" SHAPE_AND_RESULT
#define TENSOR_DATA "_ZNK10tensorflow6Tensor11tensor_dataEv"

/* As the library that holds the address defines it, or one that it needs. */
static void *defined_near(const void *address, const char *symbol)
{
    Dl_info module;
    void *library =
        dladdr(address, &module) ? dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return library ? dlsym(library, symbol) : NULL;
}

void deallocate_raw(void *self, void *address) __asm__(DEALLOCATE);
void deallocate_raw(void *self, void *address)
{
    static __thread struct {
        const void *vtable;
        __typeof__(deallocate_raw) *deallocate;
        size_t (*allocated_size)(void *self, void *address);
    } known;
    if (known.vtable != *(void **)self) {
        known.vtable = *(void **)self;
        known.deallocate = defined_near(known.vtable, DEALLOCATE);
        known.allocated_size = defined_near(known.vtable, ALLOCATED_SIZE);
    }
    if (address && known.allocated_size && vramtrace_sim_is_device(address)) {
        vramtrace_sim_expect_foreign_kernels(LARGEST_SHAPE);
        vramtrace_sim_mark(address, known.allocated_size(self, address), CONTENTS_UNKNOWN);
    }
    known.deallocate(self, address);
}

/* A std::string_view. */
struct view {
    size_t size;
    const char *start;
};

bool work_in_place(void *context, int input, int output, const void *shape,
                   void **tensor) __asm__(IN_PLACE_BY_NUMBER);
bool work_in_place(void *context, int input, int output, const void *shape, void **tensor)
{
    static __thread __typeof__(work_in_place) *real;
    static __thread struct view (*data_of)(const void *tensor);
    if (!real) {
        real = defined_near(__builtin_return_address(0), IN_PLACE_BY_NUMBER);
        data_of = defined_near(__builtin_return_address(0), TENSOR_DATA);
    }
    if (!real(context, input, output, shape, tensor))
        return false;
    struct view data = data_of ? data_of(*tensor) : (struct view){0};
    if (data.size && vramtrace_sim_is_device(data.start))
        vramtrace_sim_mark(data.start, data.size, CONTENTS_UNKNOWN);
    return true;
}
