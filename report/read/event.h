/* What happened on one device, in a form that owes nothing to a file format. */
#pragma once

#include <stdint.h>

enum event_kind {
    /* A block for a tensor. `bytes` is the whole block; `shape` has the requested size. */
    EVENT_ALLOC,
    /* Repeats its block's address, bytes, stack, shape, slot, stream and pool. */
    EVENT_FREE,
    /* The block at `address`, whose free was EVENT_DEFERRED, is back in its pool. */
    EVENT_FREE_COMPLETED,
    /* The allocator gave up on a request of `bytes`. */
    EVENT_OUT_OF_MEMORY,

    /* The allocator reserved or released [address, address + bytes). */
    EVENT_SEGMENT_ADD,
    EVENT_SEGMENT_REMOVE,
    /* CUDA refused the allocator a segment of `bytes`. It may flush its cache and try again. */
    EVENT_SEGMENT_REFUSED,
    /* The allocator's own totals, where they differ from the sums of the events so far: allocated
     * in `address`, reserved in `bytes`. They hold from the event before this one. */
    EVENT_TOTALS,
    /* The allocator's settings from here on: `text`, in PYTORCH_ALLOC_CONF's syntax. A memory
     * fraction that the script set stands in it as per_process_memory_fraction. */
    EVENT_SETTINGS,

    /* The pages of a segment of `bytes` were unmapped behind the allocator's back, or came back. It
     * counts as reserved all the while. */
    EVENT_SLEEP,
    EVENT_WAKE,

    /* Memory that something other than the allocator took from CUDA, of the kind `memory`. A free
     * repeats its allocation's address, bytes, stack, kind and shape (the size asked for). */
    EVENT_CUDA_ALLOC,
    EVENT_CUDA_FREE,
    EVENT_CUDA_REFUSED,
    /* `bytes` is the free memory that the context's creation took, or 0 for unknown. */
    EVENT_CONTEXT_CREATE,
    EVENT_CONTEXT_DESTROY,
    /* The whole device has `bytes` free. This process uses `address` bytes, or 0 for unknown. */
    EVENT_DEVICE_MEMORY,

    /* The program entered a labelled region at `stack`, as torch.optim does for each step. */
    EVENT_MARK,
    /* Events are missing here, `bytes` allocations among them. Events flagged EVENT_RESTORED
     * follow, and bring blocks, segments and totals to the state on the far side. */
    EVENT_GAP,

    /* The live block in `slot` was seen to have `roles`. */
    EVENT_ROLE,
    /* Autocast made the latest allocation, as a copy of the live block in `slot`. */
    EVENT_CAST,
    /* At `stack`, the CUDA graph numbered `address` had its `bytes`, an enum graph_action. */
    EVENT_GRAPH,
    /* At `stack`, a graph or compiled function named `text` had its `bytes`, enum call_flag. */
    EVENT_CALL,
    /* The live block in `slot` is the latest call's argument at position `address`, named `text`.
     * `bytes` is 1 where it is donated: a result may take its place. */
    EVENT_ARGUMENT,
};

enum event_flag {
    EVENT_IN_BACKWARD = 1 << 0, /* the autograd engine was running on this thread */
    EVENT_GRAD_ON = 1 << 1,     /* an allocation under grad mode; neither flag means unknown */
    EVENT_GRAD_OFF = 1 << 2,
    EVENT_DEFERRED = 1 << 3,   /* a free whose block waits for another stream */
    EVENT_COLLECTOR = 1 << 4,  /* a free while Python's cycle collector ran */
    EVENT_EXPANDABLE = 1 << 5, /* a segment event that maps or unmaps pages */
    /* Did not happen at this point: it states how things stood at the start or after a gap. */
    EVENT_RESTORED = 1 << 6,
};

/* What the framework was seen to do with a block. Snapshots have none. */
enum block_role {
    BLOCK_SAVED = 1 << 0,    /* autograd holds it for backward */
    BLOCK_PACKED = 1 << 1,   /* autograd gave it to a hook to save, which may not keep it */
    BLOCK_LEAF = 1 << 2,     /* autograd made it a gradient accumulator */
    BLOCK_WEIGHT = 1 << 3,   /* a module's parameter or buffer */
    BLOCK_STATE = 1 << 4,    /* in an optimizer's state */
    BLOCK_GRADIENT = 1 << 5, /* a parameter's .grad */
    BLOCK_CAST = 1 << 6,     /* autocast made it */
};

/* The arguments of a backward call. The others say nothing without the first. */
enum backward_kind {
    BACKWARD_OBSERVED = 1 << 0,
    BACKWARD_KEEPS_GRAPH = 1 << 1,
    BACKWARD_CREATES_GRAPH = 1 << 2,
    BACKWARD_RETURNS_GRADIENTS = 1 << 3, /* autograd.grad() */
};

enum graph_action {
    GRAPH_BEGIN, /* of a capture, which replaces any earlier one of that number */
    GRAPH_END,   /* may come twice */
    GRAPH_REPLAY,
};

/* Without either of the first two, the function is called. */
enum call_flag {
    CALL_RETURNS = 1 << 0,
    CALL_TRACES = 1 << 1, /* nothing runs: the stack made its first node of a graph */
    CALL_DIFFERENTIATES = 1 << 2,
    CALL_TAPED = 1 << 3, /* the caller records it for a backward pass */
};

enum memory_kind {
    MEMORY_LINEAR,
    MEMORY_PITCHED,
    MEMORY_MANAGED,
    MEMORY_STREAM_ORDERED,
    MEMORY_VIRTUAL,
    MEMORY_ARRAY,
    MEMORY_GRAPH,
    MEMORY_PINNED_HOST, /* not on the device at all */
    MEMORY_KIND_COUNT,
};

/* What an allocation, or a CUDA graph's replay, is the first of. */
enum event_start {
    STARTS_NOTHING,
    STARTS_PASS, /* a call of a module from outside any module */
    STARTS_BACKWARD,
    STARTS_CALL, /* a further such call in the same forward pass, as of the next layer */
};

struct event {
    uint64_t address;
    uint64_t bytes;
    uint64_t time_ns; /* since the run's start, never falling; 0 where the input has no times */
    uint32_t stack;   /* in the catalog; 0 is the empty stack */
    union {
        uint32_t shape; /* in the catalog; 0 is unknown */
        uint32_t text;  /* in the catalog */
    };
    /* A small number that no other live block has, and that is reused after the free, so that
     * state for each live block can sit in an array. For EVENT_ALLOC and EVENT_FREE. */
    uint32_t slot;
    /* For an allocation, free or failure, the instance of the innermost module that was running at
     * the request, or 0. An inventory names it. */
    uint32_t module;
    uint32_t stream;  /* numbered densely; 0 is the default stream */
    uint16_t thread;  /* numbered densely */
    uint16_t pool;    /* numbered densely; 0 is the default pool, others are graphs' or MemPools */
    uint8_t kind;     /* enum event_kind */
    uint8_t flags;    /* enum event_flag */
    uint8_t memory;   /* enum memory_kind */
    uint8_t backward; /* enum backward_kind, with EVENT_IN_BACKWARD */
    /* enum block_role. Readers give it for EVENT_ROLE. model_walk() gives EVENT_ALLOC and
     * EVENT_FREE all that is ever seen of their block. */
    uint8_t roles;

    /* Readers leave the rest alone: model_walk() fills it in. */
    uint8_t bucket;  /* enum bucket, for EVENT_ALLOC and EVENT_FREE */
    uint32_t step;   /* from 1; 0 is before the first */
    uint8_t phase;   /* enum phase */
    uint8_t verdict; /* enum verdict: why it has that bucket */
    uint8_t starts;  /* enum event_start */
};

#define EVENTS_AHEAD 16

/* For ARRAY_EXPECT: the slot of an event that comes some way on in a batch, or of its last. */
static inline uint32_t slot_ahead(const struct event *event, const struct event *end, long distance)
{
    return (end - event > distance ? event + distance : end - 1)->slot;
}
