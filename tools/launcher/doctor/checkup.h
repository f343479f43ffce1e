/* Finds out what the tracer sees on this machine, by tracing a few allocations and reading them
 * back. Nothing is inferred from a version number. */
#pragma once

#include "report/read/source.h"

struct driver_facts {
    bool loads;
    int cuda_version; /* 13020 for 13.2 */
    int gpu_count;
    char gpu_name[128]; /* of the first */
    const char *error;  /* CUDA's name for why there is no GPU, or "" */
};

struct checkup {
    struct driver_facts driver;
    bool simulated; /* the sample ran on the simulated GPU */
    char *output;   /* of the sample */
    int status;

    bool traced;      /* the trace has an allocation, which the rest describes */
    bool has_tensors; /* of an allocator, and not only CUDA's calls */
    bool has_python_frames, has_native_frames, has_shapes;
    ARRAY(char *) notes; /* the tracer's own, on what the trace lacks */
};

/* Changes this process's environment. The checkup needs checkup_deinit() even after a failure. */
bool checkup_run(struct checkup *checkup, const char *python, struct error *error);
void checkup_deinit(struct checkup *checkup);

/* The latest value that sample.py gave for a fact, or NULL. The caller frees it. */
char *checkup_fact(const struct checkup *checkup, const char *name);
