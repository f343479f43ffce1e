/* An inventory that is being drawn up: the records of TRACE_INVENTORY, kept back until it is known
 * to be whole and new. A framework's folder finds the objects. Call these inside the tracer. */
#pragma once

#include "preload/census/census.h"
#include "preload/output/definitions.h"

/* All zeros but `census` is the start. */
struct inventory_draft {
    struct census *census;
    uint64_t *words; /* for each record: its type, how many fields, and those */
    size_t word_count, word_capacity;
    uint32_t records, objects, tensors;
    uint64_t hash;
    bool is_broken; /* for want of time or memory */
};

struct inventory_tensor {
    enum trace_tensor role;
    const char *name, *class_name;
    unsigned flags;  /* enum trace_tensor_flag */
    uint32_t weight; /* the number of the one that it belongs to, or 0 */
    int device;
    uint64_t address; /* 0 where it is not on a GPU */
    struct shape_key shape;
    uint64_t whole_elements; /* 0 where they are the shape's */
};

/* Each returns its number. */
uint32_t inventory_add_object(struct inventory_draft *inventory, enum trace_object kind,
                              const char *name, const char *object, uint64_t detail);
uint32_t inventory_add_tensor(struct inventory_draft *inventory,
                              const struct inventory_tensor *tensor);
void inventory_add_value(struct inventory_draft *inventory, unsigned depth, const char *key,
                         enum trace_value type, uint64_t value);
/* Adds None, a number or a short text. False for anything else. */
bool inventory_add_plain(struct inventory_draft *inventory, unsigned depth, const char *key,
                         const char *object);

/* Counts a piece of work against the census's budget. */
bool inventory_may_go_on(struct inventory_draft *inventory);
/* Writes it, unless it is broken or says what the last one said, and frees it. */
void inventory_finish(struct inventory_draft *inventory);
void inventory_forget_parent(void);
