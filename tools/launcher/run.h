/* `vramtrace run`, and the parts of it that other commands share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "report/base/error.h"
#include "report/base/gpus.h"
#include "report/cli/command.h"

/* Becomes the command, so it returns only on a failure or after --help. */
extern const struct command run_command;

/* All zeros means: trace, on the real GPU. */
struct run_options {
    const char *output;
    bool no_trace;
    const struct gpu_profile *gpu; /* the one to simulate */
    uint64_t memory;               /* 0 for the profile's */
    uint64_t gpu_count;            /* 0 for one */
    uint64_t world_size;           /* to run as rank 0 of so many, or 0 */
    bool routes_unevenly;
};

/* For a flag that names a GPU, into a `const struct gpu_profile *`. */
flag_reader read_gpu;
const char *gpu_choice(size_t index);

/* For a `struct run_options`. */
extern const struct flag simulation_flags[];

/* Changes this process's environment so that the programs it starts run as `options` say. */
bool run_set_environment(const struct run_options *options, struct error *error);

/* Says on standard error that the GPU is simulated, if it is. */
void run_announce(const struct run_options *options);

/* Where the tracer and the stand-ins' folder are, beside this executable or installed. Free it. */
char *run_find_tracer(struct error *error);
char *run_find_stand_ins(struct error *error);
/* Sends the traces to `pattern` within `folder`, which is taken letter for letter and may be "". */
void run_set_output(const char *folder, const char *pattern);
