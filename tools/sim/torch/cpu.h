/* Runs a call again with PyTorch's CPU kernel. Device memory is host memory, so that kernel works
 * on the arguments where they lie, and the GPU's allocator sees nothing of it. */
#pragma once

#include "tools/sim/torch/call.h"

struct cpu_results {
    struct value items[MOST_RESULTS];
    int count; /* 0 until a kernel has succeeded */
};

#define CPU_RESULTS_SCOPE __attribute__((cleanup(cpu_results_release)))
void cpu_results_release(struct cpu_results *results);

/* For a call that is held. False where the kernel refuses its arguments. */
bool cpu_run(const struct call *call, struct cpu_results *results);

/* Copies them into the results of the GPU's kernel. False where their shapes differ. */
bool cpu_deliver(const struct call *call, const struct cpu_results *results);
