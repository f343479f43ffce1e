/* What the core asks of a framework that has an allocator of its own. Each folder that plugs one in
 * defines its row, and FRAMEWORKS lists them. */
#pragma once

#include <stdbool.h>

#include "preload/output/events.h"

#define FRAMEWORKS(X) X(torch) X(tensorflow) X(jax)

struct device;

/* What a block is for, where the stack of the thread that allocates it would not tell. */
struct placement {
    uint32_t stack; /* which that thread's native frames continue */
    uint32_t module;
    uint8_t grad; /* enum trace_grad */
};

/* Any function may be NULL. Those with a device are called inside it. */
struct framework {
    enum trace_layer tensors, segments;
    /* CUDA memory is one of its segments if a module whose name starts so takes it, or if the
     * thread's `allocator` is this row. */
    const char *allocator_module;
    const char *loader_function; /* whose threads work for its caller; or NULL */
    const char *layer_class; /* the base class of its networks' parts, between spaces; or NULL */
    /* Whether its allocator is at work on this thread, and so behind what other code does. */
    bool (*is_at_work)(void);
    /* A name that it looks up with dlsym(), and what to give it in place of what was found. */
    const char *entry_point;
    void *(*wrap_entry_point)(void *found);
    struct placement (*place_block)(struct device *device); /* needed for record_tensor() */
    void (*describe_segment)(struct device *device, const struct moment *moment, struct site *site,
                             struct shape_key *shape);
    /* Describes pinned memory that this thread is taking, if it is for this framework. */
    void (*describe_pinned)(struct shape_key *shape);
    /* Before a segment's free. Returns whether that needs its stack. */
    bool (*segment_goes)(struct device *device, uint64_t address);
    /* What it knows of this thread: its enum trace_thread_flag, then the stack to put its under. */
    uint32_t (*thread_flags)(void);
    uint32_t (*thread_caller)(void);
    void (*event_recorded)(const void *event, const void *caller);
    void (*event_done)(const void *event);
    /* In a forked child, drops what refers to the parent's trace and threads. */
    void (*forget_parent)(void);
};

#define X(name) extern HIDDEN const struct framework name##_framework;
FRAMEWORKS(X)
#undef X

#define FRAMEWORK_ROW(name) &name##_framework,
extern HIDDEN const struct framework
    *const frameworks[LENGTH_OF(((const struct framework *[]){FRAMEWORKS(FRAMEWORK_ROW)}))];

/* Runs the statement that follows for each row that has the function. */
#define FOR_EACH_FRAMEWORK_WITH(row, function)                                                     \
    for (const struct framework *const *row = frameworks;                                          \
         row < frameworks + LENGTH_OF(frameworks); row++)                                          \
        if ((*row)->function)
