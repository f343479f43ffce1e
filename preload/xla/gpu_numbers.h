/* TensorFlow and JAX number GPUs after their own lists of visible and virtual devices. */
#pragma once

#include <stdint.h>

#include "preload/cuda/device.h"

/* All zeros knows none. */
struct gpu_numbers {
    int device_plus_one[MAX_DEVICES];
};

/* CUDA's number for a GPU, which the first block on it tells. `address` may be 0. */
int cuda_number(struct gpu_numbers *numbers, int gpu, uint64_t address);
