/*
 * The machine as NVML sees it: every GPU, whatever CUDA_VISIBLE_DEVICES says. The stand-in driver
 * exports these, and they don't count as a first CUDA call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "report/base/gpus.h"

struct gpu_description {
    const struct gpu_profile *profile;
    uint64_t memory;
    char uuid[41];
    char bus_id[16];
};

struct gpu_holder {
    unsigned pid;
    uint64_t bytes;
};

/* False where the machine has no such GPU. */
bool vramtrace_sim_describe(int gpu, struct gpu_description *description);

/* Lists the processes that hold memory on `gpu`, and returns how many it stored. */
size_t vramtrace_sim_holders(int gpu, struct gpu_holder *holders, size_t capacity);
