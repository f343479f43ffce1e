/* `vramtrace run`, and the parts of it that other commands share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "report/base/error.h"
#include "tools/sim/profiles.h"

/* argv[0] is "run". Becomes the command, so it returns only on a failure or after --help. */
int run_main(int argc, char **argv);

/* All zeros means: trace, on the real GPU. */
struct run_options {
    const char *output;
    bool no_trace;
    const struct gpu_profile *gpu; /* the one to simulate */
    uint64_t memory;               /* 0 for the profile's */
    int gpu_count;                 /* 0 for one */
    int world_size;                /* to run as rank 0 of so many, or 0 */
};

/* The options' values. A wrong GPU's message lists the right ones. */
bool run_parse_gpu(const char *text, struct run_options *options, struct error *error);
bool run_parse_memory(const char *text, struct run_options *options, struct error *error);
bool run_parse_gpu_count(const char *text, struct run_options *options, struct error *error);
bool run_parse_world_size(const char *text, struct run_options *options, struct error *error);

/* Changes this process's environment so that the programs it starts run as `options` say. */
bool run_set_environment(const struct run_options *options, struct error *error);

/* Says on standard error that the GPU is simulated, if it is. */
void run_announce(const struct run_options *options);

/* Where the tracer and the stand-ins' folder are, beside this executable or installed. Free it. */
char *run_find_tracer(struct error *error);
char *run_find_stand_ins(struct error *error);
/* Sends the traces to `pattern` within `folder`, which is taken letter for letter and may be "". */
void run_set_output(const char *folder, const char *pattern);
