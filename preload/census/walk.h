/* A breadth-first walk over Python's objects, which keeps the best path to each. The terms of
 * python/objects.h hold, and the GIL is not let go of between walk_begin() and walk_end(). */
#pragma once

#include "preload/base/map.h"
#include "preload/format.h"
#include "preload/python/scopes.h"

#define WALK_MOST_OBJECTS 2000000

/* Nodes are opened by rising cost. A path's cost is its root's, and one more for each reference,
 * but it stays within its stage. */
enum walk_stage {
    STAGE_USER,
    STAGE_LIBRARY_FRAMES,
    STAGE_TRACEBACKS, /* late, so that they get only what nothing else holds */
    STAGE_LARGE,      /* collections that may use up the budget */
    STAGE_LIBRARIES,
    STAGE_HUGE,
    STAGE_STRAYS,
    STAGE_COUNT,
};

#define COSTS_IN_STAGE 16
#define COST_OF(stage) ((stage)*COSTS_IN_STAGE)

enum node_kind {
    NODE_OBJECT,
    NODE_FRAME,
    NODE_GLOBALS, /* its object is the dict */
};

enum node_flag {
    /* Of a scope: stands for the variables that make poor names, `self` and `_`. */
    NODE_LATE = 1 << 0,
    NODE_RUNNING = 1 << 1,
    /* These are the framework's to give. */
    NODE_TENSOR = 1 << 2,
    NODE_MODULE = 1 << 3,
    NODE_PARTS = 1 << 4, /* a dict of a module's children or weights */
    NODE_PART = 1 << 5,  /* an entry of one */
};

/* Nodes are numbered from 1, and 0 is none. */
struct node {
    const char *object;
    uint32_t parent; /* on the shortest path */
    uint32_t owner;  /* the parent, unless another has the better claim: a module to its weight */
    uint32_t next;   /* of the same cost */
    uint8_t kind, flags, cost;
    uint8_t root : 7;     /* enum trace_root, in a node without a parent */
    bool is_instance : 1; /* of a class written in Python */
};

struct walk;

struct walk_framework {
    /* NODE_TENSOR, NODE_MODULE or 0. Asked once for each type. */
    unsigned (*classify)(const char *object);
    /* The attributes that are a module's NODE_PARTS, and its tables of hooks. NULL ends each. */
    const char *const *parts, *const *hooks;
};

struct walk {
    const struct walk_framework *framework;
    enum trace_census reason;
    struct node *nodes;
    uint32_t count;
    struct map numbers, types;
    struct {
        uint32_t first, last;
    } queues[COST_OF(STAGE_COUNT)];
    uint32_t open; /* the node whose references are being added */
    uint64_t deadline, work;
    bool is_partial;
};

/* The processor time of this thread, in nanoseconds. */
uint64_t walk_clock(void);

/* Adds the roots. False for want of memory. */
bool walk_begin(struct walk *walk, const struct walk_framework *framework, enum trace_census reason,
                uint64_t deadline);
/* Goes on to the end of a stage. */
void walk_through(struct walk *walk, enum walk_stage stage);
/* After STAGE_HUGE: what no root reaches, if `is_wanted` says so of some tensor among it. */
void walk_strays(struct walk *walk, bool (*is_wanted)(const char *tensor, void *data), void *data);
void walk_end(struct walk *walk);
/* Has later walks start from the library's module that leads to this node, as from the user's. */
void walk_remember_root(const struct walk *walk, uint32_t node);

/* Counts a piece of work. False once the budget is spent. */
bool walk_may_go_on(struct walk *walk);

static inline uint32_t walk_find(const struct walk *walk, const char *object)
{
    const struct map_entry *entry = object ? map_find(&walk->numbers, (uintptr_t)object) : NULL;
    return entry ? entry->value : 0;
}

/* Visits the instances of a class, as python_derives_from() tells them, the best path first. */
void walk_each(struct walk *walk, const char *module, const char *class_name,
               void (*visit)(struct walk *walk, const char *object, void *data), void *data);

/* The shortest, as the user would write it. False for an object that was not reached. */
bool walk_path(const struct walk *walk, const char *object, char *out, size_t size);

#define PATH_SIZE 240
/* A tensor's table of hooks, which is no attribute. */
#define TENSOR_HOOKS "<hooks>"

/* The way to a node through its owners, without the indices at its end. */
struct path {
    char text[PATH_SIZE];
    char folded[PATH_SIZE]; /* with `[*]` for every index and key */
    char name[72];          /* the last variable or attribute */
    uint32_t root;          /* a node */
};

void walk_owner_path(const struct walk *walk, uint32_t node, struct path *path);

/* For the walk's own files. Each returns the node, old or new, or 0. */
uint32_t walk_add(struct walk *walk, struct node node);
uint32_t walk_add_object(struct walk *walk, const char *object, uint32_t parent, unsigned cost);
unsigned walk_classify(struct walk *walk, const char *object);
void walk_open_all(struct walk *walk, unsigned cost);
void walk_add_roots(struct walk *walk);
void walk_add_exceptions(struct walk *walk);
