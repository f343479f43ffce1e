/* What an operator takes, changes and gives, as the dispatcher describes it. */
#pragma once

#include <stdbool.h>

#define MOST_ARGUMENTS 32
#define MOST_RESULTS 12

enum argument_type {
    ARGUMENT_NUMBER,
    ARGUMENT_TENSOR,
    ARGUMENT_TENSORS,
    ARGUMENT_OBJECT,  /* any other list, or a string */
    ARGUMENT_FOREIGN, /* what means nothing to a CPU kernel: a device, a stream, a generator */
};

struct argument {
    char name[24];
    enum argument_type type;
    bool is_written, is_read;
};

/* The few operators for which "run the CPU kernel where the inputs are known" is not all. */
enum role {
    ROLE_PLAIN,
    ROLE_IDLE, /* changes no element, or only through other operators */
    ROLE_COPY,
    ROLE_FILL,
    ROLE_ZERO,
    ROLE_ITEM,
    ROLE_HISTOGRAM, /* takes integers only on a GPU */
    /* The result's size is read from the device. */
    ROLE_NONZERO,
    ROLE_UNIQUE,
    /* A result is assumed where the input is unknown. */
    ROLE_ALL,
    ROLE_ANY,
    ROLE_CHOICE,
    /* Random */
    ROLE_INTEGERS,
    ROLE_PERMUTATION,
    ROLE_UNIFORM,
    ROLE_BERNOULLI,
};

struct schema {
    enum role role;
    bool runs_on_cpu; /* and gives there what it gives on a GPU */
    int argument_count, result_count;
    struct argument arguments[MOST_ARGUMENTS];
    enum argument_type results[MOST_RESULTS];
};

/* Of a c10::OperatorHandle. NULL for ROLE_IDLE, and for an operator that is not PyTorch's own. */
const struct schema *schema_of(const void *handle);

/* The position of the argument with this name, or -1. */
int schema_find(const struct schema *schema, const char *name);
