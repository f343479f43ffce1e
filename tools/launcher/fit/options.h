/* The command line of `vramtrace fit`. */
#pragma once

#include "tools/launcher/run.h"

#define PLACEHOLDER "{}"

struct fit_options {
    struct run_options run;
    uint64_t least, most, multiple;
    uint64_t steps;     /* that each run must complete, whether or not they repeat */
    const char *output; /* where to keep the answer's trace, or NULL */
    uint64_t margin;    /* of the simulated GPU's memory, which `run.memory` already lacks */
    bool full, json;
    char **command; /* ends with NULL, and has PLACEHOLDER in some word */
};

bool fit_options_parse(struct fit_options *options, int argc, char **argv, struct error *error);

/* What the published runs say to keep free of a simulated GPU of this size. */
uint64_t fit_usual_margin(uint64_t total);
