/* One census: the live blocks, and who holds each. A framework's folder reads its tensors and makes
 * the claims. */
#pragma once

#include "preload/census/walk.h"

/* A stronger claim to a block replaces a weaker one. */
enum claim {
    CLAIM_NONE,
    CLAIM_NATIVE, /* by a tensor that native code keeps, which may well be a graph */
    CLAIM_GRAPH,
    CLAIM_VARIABLE,
    CLAIM_MEMBER, /* of an object or a collection */
    CLAIM_WEIGHT,
};

struct census_block {
    uint64_t address, bytes, serial;
    uint32_t tensor; /* the node that claims it */
    uint32_t holder;
    uint32_t saver; /* the framework's key for the step of a graph that saved it, or 0 */
    uint8_t device, claim;
    uint8_t roles;   /* enum trace_role, as the inventory saw them */
    bool is_scratch; /* it was not made as a tensor */
};

struct census_tensor {
    uint32_t node;
    struct census_block *block; /* NULL where it has none */
    uint64_t bytes;             /* that it spans */
    uintptr_t graph;            /* 0 for a detached one */
    uint64_t age;               /* of the graph's last step: the lower, the older */
};

struct census {
    struct walk walk;
    struct census_block *blocks; /* by device and address */
    struct census_tensor *tensors;
    size_t block_count, tensor_count, tensor_capacity;
    struct census_device {
        uint64_t microseconds, allocations;
        bool is_used;
    } devices[TRACE_MAX_DEVICES];
    enum trace_search search;
    uint64_t began; /* by walk_clock() */
};

/* Lists the live blocks of a layer. False if there are none, or for want of memory. */
bool census_list_blocks(struct census *census, enum trace_layer layer);
struct census_block *census_find_block(const struct census *census, int device, uint64_t address);
/* Notes a tensor, which claims its block. */
void census_add_tensor(struct census *census, struct census_tensor tensor);
/* Gathers the blocks by holder, and writes the records. */
void census_write(struct census *census);
void census_deinit(struct census *census);
