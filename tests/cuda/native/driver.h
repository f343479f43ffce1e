/* Shared by the strict driver's files. It has its own declarations, so that it can define every ABI
 * of a name, which NVIDIA's macros would fold into one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NVML_NOT_FOUND = 6,
    INVALID_CONTEXT = 201,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

enum {
    RELAXED = 2,
    MEMORY_TYPE = 2,
    COMPUTE_MAJOR = 75,
    COMPUTE_MINOR = 76,
};

struct context;

/* Device -1 is the host. `owner` is the context whose end frees the memory, or NULL. */
int driver_take(uint64_t *address, uint64_t bytes, int device, struct context *owner);
int driver_take_here(uint64_t *address, uint64_t bytes, int is_host);
int driver_give(uint64_t address);

int cuMemAlloc_v2(uint64_t *address, size_t bytes);
int cuCtxGetDevice(int *device);
