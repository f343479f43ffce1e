/* A place in the traced program, ready to show. */
#pragma once

#include "report/model/origin.h"
#include "report/read/source.h"

/* Texts last as long as the source, and are "" where unknown. */
struct code_line {
    const char *file;       /* as the program had it */
    const char *short_file; /* within the run's folder or its package; else the last components */
    const char *function;
    const char *text;
    uint32_t line;
    bool text_is_newer; /* the file changed after the run began */
};

struct location {
    struct code_line at;    /* the user's own line, or failing that the nearest thing to it */
    struct code_line inner; /* the library's line below it that does the work */
};

struct code_line code_line_of(struct source *source, const struct frame *frame);

/* Reads source files, so it is for the few stacks that get shown. */
struct location location_of(struct source *source, const struct origins *origins, uint32_t stack);
