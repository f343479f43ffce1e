#include "preload/xla/gpu_numbers.h"

#include "preload/cuda/driver.h"

int cuda_number(struct gpu_numbers *numbers, int gpu, uint64_t address)
{
    if (!device_is_tracked(gpu))
        return gpu;
    int device = ACQUIRE(numbers->device_plus_one[gpu]) - 1;
    if (device >= 0 || !address)
        return device >= 0 ? device : gpu;
    if (DRIVER(cuPointerGetAttribute, &device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) !=
            CUDA_SUCCESS ||
        device < 0)
        device = gpu;
    PUBLISH(numbers->device_plus_one[gpu], device + 1);
    return device;
}
