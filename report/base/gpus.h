/* The GPUs that are known by name. docs/simulated-gpu.md gives the source of each figure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct gpu_profile {
    const char *name;        /* as given to --simulate */
    const char *device_name; /* as CUDA reports it */
    uint32_t memory_mib;     /* the total that CUDA reports, which is less than the nominal size */

    int major, minor; /* compute capability */
    int multiprocessors;
    int threads_per_multiprocessor;
    int shared_kib_per_block; /* the most that a kernel can opt in to */
};

extern const struct gpu_profile gpu_profiles[];
extern const size_t gpu_profile_count;

/* What a process is taken to pay for its context on any of them, where nothing was measured. */
#define CONTEXT_ALLOWANCE (UINT64_C(480) << 20)

/* And for NCCL's buffers, once it works with other GPUs. */
#define NCCL_ALLOWANCE (UINT64_C(1484) << 20)

/* No published run on a real GPU took more than the simulated one by over this share or these
 * bytes, whichever is more. docs/verification.md has the rows. */
#define SIMULATION_SHORTFALL_PERCENT 6
#define SIMULATION_SHORTFALL_BYTES (UINT64_C(600) << 20)

/* The smallest that has this much memory, or NULL. */
const struct gpu_profile *gpu_profile_with(uint64_t bytes);

/* A GPU to fit a job on. All zeros is none. */
struct target {
    uint64_t bytes;                /* its total, context included */
    const struct gpu_profile *gpu; /* NULL where only the size is known */
};

/* Letter case, hyphens and spaces don't matter. NULL where there is no such GPU. */
const struct gpu_profile *gpu_profile_find(const char *name);
