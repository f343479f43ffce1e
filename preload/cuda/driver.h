/* Our own questions to the driver. None makes a context, waits for the GPU or leaves an error for
 * cudaGetLastError(), which is why none goes through the runtime. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#include "preload/cuda/resolve.h"

/* Calls a driver function by its exported name, or gives CUDA_ERROR_NOT_FOUND. */
#define DRIVER(name, ...)                                                                          \
    ({                                                                                             \
        static struct target_cache cache_;                                                         \
        __typeof__(name) *function_ = resolve_in_driver(&cache_, #name);                           \
        function_ ? function_(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND;                                 \
    })

struct current {
    CUcontext context; /* NULL where the thread has none */
    int device;        /* 0 then */
};

struct current driver_current(void);

/* The whole device's free memory, asked in `context`, which is current for the moment. */
bool driver_free_memory(CUcontext context, uint64_t *bytes);

bool driver_stream_is_capturing(CUstream stream);

#define UUID_TEXT_SIZE sizeof("GPU-01234567-0123-0123-0123-0123456789ab")

/* As nvidia-smi prints it for a whole GPU, or for a MIG instance. */
bool driver_uuid(int device, bool is_mig, char text[UUID_TEXT_SIZE]);
