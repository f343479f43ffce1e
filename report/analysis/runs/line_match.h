/* Finds each line of one run's program in another run's, though the files were edited between. */
#pragma once

#include "report/analysis/usage/usage.h"

#define NO_LINE UINT32_MAX

/* A small set of hashed things, to tell how alike two lines are. */
struct trait_set {
    uint64_t bits[8];
};

/* A line that is some stack's call site. */
struct program_line {
    const struct frame *frame;
    struct code_line code;
    struct trait_set calls;   /* the functions, modules and operators that it reaches */
    struct trait_set tensors; /* the blocks that it holds at the peak */
    const char *file;         /* its file's name where the other run has that too, else "" */
    uint32_t twin;            /* the same line in the other run, or NO_LINE */
};

struct program {
    ARRAY(struct program_line) lines;
    uint32_t *line_of_stack;
};

void program_init(struct program *program, const struct device_report *device);
void program_deinit(struct program *program);

/* Sets `twin` in both. */
void programs_match(struct program *before, struct program *after);
