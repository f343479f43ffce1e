/* What a Python tensor is, read without calling into PyTorch. Only during a census. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "preload/format.h"

#define TENSOR_MAX_RANK 16

struct tensor_object {
    uint64_t address; /* of its storage; 0 where it has none of its own on a GPU */
    uint64_t storage_bytes, elements;
    int device;
    int rank; /* -1 where unknown */
    int64_t dims[TENSOR_MAX_RANK];
    enum trace_dtype dtype;
    unsigned element_size; /* 0 where unknown */
    bool requires_grad;
    uintptr_t grad_fn;
    uint64_t grad_address;
};

/* False until PyTorch's Python module has been loaded. */
bool tensor_objects_attach(void);
bool is_tensor_object(const char *object);
bool is_storage_object(const char *object);
/* Takes a tensor or a storage, and is false for anything else. */
bool tensor_object_read(const char *object, struct tensor_object *tensor);
