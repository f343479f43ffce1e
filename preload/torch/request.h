/* What a thread is asking of PyTorch's allocator. Hooks on the way down each add what they know:
 * the shape and type, then the exact size and the stream, then the pool. */
#pragma once

#include "preload/session.h"
#include "preload/torch/state.h"

/* Lives in the frame of the outermost hook. */
struct torch_request {
    struct torch_request *outer;
    const uintptr_t *origin; /* of its stack, above the allocator's own frames */
    const int64_t *dims, *strides;
    int rank;         /* -1 where unknown */
    int scalar_type;  /* PyTorch's number; -1 where unknown */
    uint64_t bytes;   /* 0 where unknown */
    uint64_t address; /* that it got, or 0 */
    const void *storage;
    const void *const *stream; /* NULL for the current one */
    uint16_t pool;
    bool is_taken; /* by the allocator: what is asked for from here on is another request */
};

static inline void request_end(const struct torch_request *request)
{
    torch_thread.request = request->outer;
}

/* Declares `name` as the thread's request, to the end of the scope. */
#define BEGIN_REQUEST(name)                                                                        \
    __attribute__((cleanup(request_end))) struct torch_request name = {                            \
        .outer = torch_thread.request, .origin = STACK_ORIGIN(), .rank = -1, .scalar_type = -1};   \
    torch_thread.request = &name

/* Declares `name`, which points to the request under way if that is still open, or else to a new.
 */
#define JOIN_REQUEST(name)                                                                         \
    BEGIN_REQUEST(own_);                                                                           \
    struct torch_request *name = torch_thread.request =                                            \
        own_.outer && !own_.outer->is_taken ? own_.outer : &own_

/* The stream that the request is for. NULL is the default one. */
const void *request_stream(int device);
/* Fills in the site's pool and grad mode, and what is known of the shape. */
void request_describe(struct device *device, struct site *site, struct shape_key *shape);

/* FSDP frees a tensor by resizing its storage to nothing, and later resizes it back. To give the
 * new block the old one's shape, call this before a free that comes during a request. */
void request_remember_storage(struct device *device, enum address_space space, uint64_t address);

/* For a c10::ScalarType. The size is 0 for one that is unknown. */
enum trace_dtype scalar_type_describe(unsigned scalar_type, unsigned *size);
