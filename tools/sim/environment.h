/*
 * How `vramtrace run` sets up the stand-in libraries. They read these variables at the first CUDA
 * call, so a process may fork and change them until then. Sizes are in bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "report/base/gpus.h"

#define SIM_ENV_GPU "VRAMTRACE_SIM_GPU"
#define SIM_ENV_MEMORY "VRAMTRACE_SIM_MEMORY"
#define SIM_ENV_CONTEXT "VRAMTRACE_SIM_CONTEXT"
#define SIM_ENV_GPUS "VRAMTRACE_SIM_GPUS"
/* Processes with the same session share the devices' memory. */
#define SIM_ENV_SESSION "VRAMTRACE_SIM_SESSION"
/* "falling", "rising" or "reused" */
#define SIM_ENV_ADDRESSES "VRAMTRACE_SIM_ADDRESSES"
/* How many queries an event answers with "not ready", unless something synchronises first. */
#define SIM_ENV_EVENT_LAG "VRAMTRACE_SIM_EVENT_LAG"
/* What NCCL takes on each GPU that a process uses it on. */
#define SIM_ENV_NCCL "VRAMTRACE_SIM_NCCL"
/* Set where the process is the only rank that runs, and the others are taken to do as it does. */
#define SIM_ENV_ALONE "VRAMTRACE_SIM_ALONE"
/* "even" or "worst" */
#define SIM_ENV_ROUTING "VRAMTRACE_SIM_ROUTING"
/* The stand-ins, as they are written at the end of LD_PRELOAD, and the folder that holds them. */
#define SIM_ENV_PRELOAD "VRAMTRACE_SIM_PRELOAD"
#define SIM_ENV_FOLDER "VRAMTRACE_SIM_FOLDER"

#define SIM_RUNTIME "libcudart-sim.so"
#define SIM_MAX_GPUS 16

/* What a context takes of a simulated GPU with `memory` in all. */
static inline uint64_t sim_context_size(uint64_t memory)
{
    const char *chosen = getenv(SIM_ENV_CONTEXT);
    uint64_t size = chosen && *chosen ? strtoull(chosen, NULL, 10) : CONTEXT_ALLOWANCE;
    /* A toy device that could not even hold a context is charged for none. */
    return size < memory ? size : 0;
}

static inline bool sim_routes_unevenly(void)
{
    return strcmp(getenv(SIM_ENV_ROUTING) ?: "", "worst") == 0;
}
