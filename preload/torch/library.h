/* The functions of PyTorch that the tracer calls. Each only reads this thread's state. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "preload/stack/modules.h"
#include "preload/torch/abi.h"

struct torch_stream {
    word device;
    int64_t id; /* 0 for the default stream */
};

/* Any of them may be NULL. */
struct torch_library {
    bool is_attached;
    bool (*is_grad_enabled)(void);
    int (*current_graph_task)(void); /* -1 outside backward */
    struct torch_stream (*current_stream)(int8_t device);
    const void *(*stream_handle)(const struct torch_stream *stream);
    const void *undefined_tensor; /* the TensorImpl of every tensor that has none */
    struct address_range allocator_code;
};

extern HIDDEN struct torch_library torch_library;

void torch_attach_now(void);

/* Fills in torch_library, records PyTorch's version and watches its allocator. */
static inline void torch_attach(void)
{
    if (UNLIKELY(!ACQUIRE(torch_library.is_attached)))
        torch_attach_now();
}
