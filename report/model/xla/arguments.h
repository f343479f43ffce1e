/* What the arguments of a JAX function are: weights, optimizer state, gradients or data. */
#pragma once

#include "report/base/memory.h"
#include "report/read/catalog.h"

enum argument_role {
    ARGUMENT_DATA,
    ARGUMENT_WEIGHT,
    ARGUMENT_STATE,
    ARGUMENT_GRADIENT,
    ARGUMENT_ROLE_COUNT,
};

/* Of a leaf's path, as in "state.opt_state[0].mu['Dense_0']['kernel']". */
struct argument_name {
    const char *root; /* "state"; NULL where the name has yet to be read */
    enum argument_role role;
};

struct argument_name argument_name_read(struct catalog *catalog, const char *path);
