/* Reads and makes tensors through PyTorch's stable C interface. */
#pragma once

#include "tools/sim/number.h"
#include "tools/sim/services.h"
#include "tools/sim/torch/value.h"

/* The most elements that are computed in one tensor. Few floats ever steer a script. */
#define MOST_INTEGERS ((int64_t)1 << 24)
#define MOST_FLOATS ((int64_t)1 << 16)

#define SCALAR_TYPE_DOUBLE 7
#define SCALAR_TYPE_BOOL 11

struct tensor {
    char *data;
    size_t extent; /* from the first byte to just past the last */
    int64_t element_count, rank;
    const int64_t *sizes, *strides; /* the tensor's own, until it is resized or freed */
    int32_t scalar_type;
    enum number_type type;
    bool is_integer; /* or Boolean */
    bool is_dense;   /* its elements fill its extent */
    bool on_device;  /* false without elements */
};

/* False where the value is no tensor, or an undefined one. */
bool tensor_read(const struct value *value, struct tensor *tensor);
bool tensor_requires_grad(const struct value *value);

/* Whether it is small enough to be computed. */
bool tensor_is_small(const struct tensor *tensor);
/* Where the element lies that is at this position in row-major order. */
void *tensor_element(const struct tensor *tensor, int64_t position);

/* Says what all its elements hold from now on. */
void tensor_mark(const struct tensor *tensor, enum contents contents);

/* These give a new reference, or None where PyTorch fails. */
struct value tensor_retain(const struct value *value);
/* A CPU tensor over the same memory. */
struct value tensor_on_cpu(const struct tensor *tensor);
/* A new, contiguous CPU tensor of the same shape. */
struct value tensor_like(const struct tensor *tensor, int32_t scalar_type);
void tensor_release(struct value *value);

/* Between CPU tensors of one shape. */
bool tensor_copy(const struct value *to, const struct value *from);
