/* The frameworks whose allocators a recording can show, and what the report can do for each.
 * Nothing else asks which one a run has. */
#pragma once

#include <stdbool.h>

#include "preload/format.h"

struct framework {
    const char *key;  /* in JSON and for --allocator */
    const char *name; /* NULL for bare CUDA, where each allocation is a segment with one block */
    enum trace_layer tensors, segments;
    bool has_steps;  /* stacks show its passes, so that its loops can be judged */
    bool has_replay; /* its allocator is the one in analysis/replay/ */
    bool has_advice;
    bool names_work; /* it runs graphs or compiled functions, which model/xla/ reads */
    /* Where it may run without its cache, so that its segments are its tensors: the note on that.
     */
    const char *uncached_note;
    const char *larger_pool; /* how to let its pool take more of the GPU, where it can */
    const char *choose_gpu;  /* how a process keeps to its own GPU, beside hiding the others */
};

/* Of those on a device, the first is reported unless another is asked for. Bare CUDA is last. */
extern const struct framework frameworks[];

#define FOR_EACH_FRAMEWORK(row) for (const struct framework *row = frameworks; row->name; row++)

/* NULL where there is none. */
const struct framework *framework_named(const char *key);
