/* Where this thread is in a Python script. */
#pragma once

#include "preload/python/python.h"

struct script_position {
    struct python_place innermost;
    struct python_place user; /* the innermost outside installed packages, or else the outermost */
};

/* False where the thread runs no Python code. */
bool script_position(struct script_position *position);

/* The frame that is so many calls out from the innermost. */
bool script_frame(size_t depth, struct python_place *place);

/* Stands for the whole Python stack, and is cheap. 0 where there is none. */
uint64_t script_stack_hash(void);
