/* PyTorch's autograd, on sizes alone. Operators put their results and what they save on a tape; the
 * tape runs backward as the engine would, and so knows when each tensor is born and when it dies.
 * A tensor dies at its last use, or at its last autograd_hold(), which stands for a Python variable
 * that still names it. Sizes are doubles: exact up to 8 PiB, and they cannot wrap around. */
#pragma once

#include <stdint.h>

#include "report/base/bucket.h"
#include "report/base/memory.h"
#include "report/read/dtype.h"

#define EXTENT_MAX_RANK 4

struct extent {
    int rank;
    uint64_t dims[EXTENT_MAX_RANK];
};

#define EXTENT(...)                                                                                \
    ((struct extent){sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), {__VA_ARGS__}})

double extent_elements(struct extent extent);

/* The parts of a layer, as the textbook formula divides it. */
enum term {
    TERM_NORMS,
    TERM_ATTENTION_INPUT,
    TERM_QKV,
    TERM_SCORES,
    TERM_ATTENTION_OUTPUT,
    TERM_MLP_INPUT,
    TERM_MLP_HIDDEN,
    TERM_DROPOUT,
    TERM_COUNT,
};

/* One allocation. It is live from tick `born` to tick `dies`, both included. */
struct storage {
    double bytes;
    uint32_t born, dies;
    enum bucket bucket;
    enum dtype dtype;
    struct extent extent;
    const char *made_by, *saved_by; /* operators; the second is NULL unless backward needs it */
    enum term term;                 /* where it was first saved */
    uint32_t layer;                 /* likewise: from 1, or 0 outside the layers */
    bool is_shared;                 /* a gradient that cannot be added to in place */
};

/* A tensor: a view of a storage. All zeros is "none". */
struct value {
    struct extent extent;
    enum dtype dtype;
    uint32_t storage;
    uint32_t slot;    /* where its gradient gathers, or 0 if it needs none */
    bool interleaved; /* [batch, heads, tokens, size], with the heads inside the tokens in memory */
};

struct slot {
    double elements;
    enum dtype dtype;
    uint32_t gradient; /* a storage, or 0 before the first arrives */
    bool is_weight, is_vector;
};

/* How an input's gradient comes from the output's. */
enum flow {
    FLOW_NEW,       /* a new tensor of the input's size */
    FLOW_NEW_VIEW,  /* the same, handed on as a view, which rules out adding to it in place */
    FLOW_BROADCAST, /* a new tensor of the output's size, summed down to the input's */
    FLOW_SAME,      /* the output's gradient itself, summed down and cast where needed */
    FLOW_SLICE,     /* a view of part of the output's gradient */
    FLOW_PART,      /* one of the pieces from which one tensor of the input's size is joined */
};

#define NODE_MAX_INPUTS 4
#define NODE_MAX_SAVED 8

/* One operator's backward. */
struct node {
    uint32_t output; /* a slot */
    struct {
        uint32_t slot;
        enum flow flow;
    } inputs[NODE_MAX_INPUTS];
    uint32_t saved[NODE_MAX_SAVED]; /* storages */
    double scratch, workspace;      /* bytes that it takes while it runs */
    enum bucket bucket;             /* of the gradients that it makes; the tape sets it */
};

#define TICK_FOREVER UINT32_MAX

struct autograd {
    ARRAY(struct storage) storages;
    ARRAY(struct slot) slots;
    ARRAY(struct node) nodes;
    uint32_t now;

    /* Settings, which hold for what is put on the tape from here on. */
    bool grad_enabled;
    bool saving;         /* false in a checkpointed layer's first run */
    bool recomputing;    /* true for its second, whose tensors backward frees as soon as it has read
                            them */
    enum dtype autocast; /* DTYPE_UNKNOWN where it is off */
    enum bucket bucket;  /* of results; a temporary becomes an activation by being saved */
    enum term term;
    uint32_t layer;
    double workspace;    /* bytes that a matrix product borrows */
    double weight_scale; /* applies to the gradients of slots that are weights */
};

void autograd_init(struct autograd *tape);
void autograd_deinit(struct autograd *tape);

static inline struct storage *autograd_storage(const struct autograd *tape, uint32_t storage)
{
    return &tape->storages.items[storage];
}

static inline double value_bytes(struct value value)
{
    return extent_elements(value.extent) * dtype_size(value.dtype);
}

/* Starts an operator: moves to the next tick, at which `inputs` are still live. */
void autograd_tick(struct autograd *tape, const struct value *inputs, size_t count);
#define VALUES(...)                                                                                \
    (const struct value[]){__VA_ARGS__},                                                           \
        sizeof((const struct value[]){__VA_ARGS__}) / sizeof(struct value)

/* A new tensor, or bytes without a shape, born at this tick. */
struct value autograd_tensor(struct autograd *tape, const char *made_by, struct extent extent,
                             enum dtype dtype);
uint32_t autograd_bytes(struct autograd *tape, double bytes, enum bucket bucket);
/* Bytes that are there before the step and stay after it. */
uint32_t autograd_resident(struct autograd *tape, double bytes, enum bucket bucket);

/* Keeps a storage live up to this tick. */
void autograd_hold(struct autograd *tape, uint32_t storage);

void autograd_require_gradient(struct autograd *tape, struct value *value, bool is_weight);

/* Adds `node` as the backward of `output`, if any of its inputs needs a gradient. */
void autograd_record(struct autograd *tape, const char *name, struct value *output,
                     struct node node);

/* Runs the nodes from `end` - 1 down to `first`. */
void autograd_backward(struct autograd *tape, size_t first, size_t end);

/* The tick, from `first` to `last`, at which most is live: in `bucket`, or for BUCKET_COUNT in all.
 */
uint32_t autograd_peak(const struct autograd *tape, uint32_t first, uint32_t last,
                       enum bucket bucket);
void autograd_live(const struct autograd *tape, uint32_t tick, double bytes[BUCKET_COUNT]);
