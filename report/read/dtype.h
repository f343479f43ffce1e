/* The element types of tensors. */
#pragma once

#include <stdbool.h>

enum dtype {
    DTYPE_UNKNOWN,
    DTYPE_BOOL,
    DTYPE_UINT8,
    DTYPE_INT8,
    DTYPE_UINT16,
    DTYPE_INT16,
    DTYPE_UINT32,
    DTYPE_INT32,
    DTYPE_UINT64,
    DTYPE_INT64,
    DTYPE_FP8,
    DTYPE_FP16,
    DTYPE_BF16,
    DTYPE_FP32,
    DTYPE_FP64,
    DTYPE_COMPLEX32,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_COUNT,
};

extern const struct dtype_row {
    const char *name;
    unsigned size;
    bool floating;
} dtype_rows[DTYPE_COUNT];

const char *dtype_name(enum dtype dtype);
/* Bytes in an element, or 0 for DTYPE_UNKNOWN. */
static inline unsigned dtype_size(enum dtype dtype)
{
    return dtype_rows[dtype].size;
}

/* Real or complex: a type that can have a gradient. */
static inline bool dtype_is_floating(enum dtype dtype)
{
    return dtype_rows[dtype].floating;
}
