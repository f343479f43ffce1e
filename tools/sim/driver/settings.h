/* The simulated machine, as the environment describes it. */
#pragma once

#include <stdint.h>

#include "report/base/gpus.h"
#include "tools/sim/environment.h"

/* The CUDA release that the driver claims to support, unless its headers are newer. */
#define SIM_DRIVER_VERSION 13020

enum address_order {
    ADDRESSES_FALLING,
    ADDRESSES_RISING,
    ADDRESSES_REUSED, /* the highest that is free, even if it was freed a moment ago */
};

struct settings {
    const struct gpu_profile *profile;
    uint64_t memory;
    uint64_t context_size;
    uint64_t session; /* 0 where the process has the devices to itself */
    uint64_t event_lag;
    enum address_order addresses;
    int gpu_count;
    /* CUDA's device numbers, after CUDA_VISIBLE_DEVICES, and the machine's GPU behind each. */
    int visible_count;
    int gpu_of_device[SIM_MAX_GPUS];
};

/* Read from the environment at the first call, and fixed from then on. */
const struct settings *settings(void);

/* Read afresh, for callers that must leave the settings open. */
struct settings settings_read(void);

/* The 16 bytes of a GPU's UUID, and the same in NVML's "GPU-..." form. */
#define GPU_UUID_TEXT_SIZE 41
void gpu_uuid(int gpu, char bytes[16]);
void gpu_uuid_text(int gpu, char text[GPU_UUID_TEXT_SIZE]);
