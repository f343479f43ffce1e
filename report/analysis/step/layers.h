/* Finds the module that a model repeats, and each of its calls, from the stacks of one step. */
#pragma once

#include "report/analysis/step/sample.h"

/* The blocks born during one call: from `first` to `last` in the sample, both included. */
struct layer_call {
    size_t first, last;
};

struct layers {
    const char *class_name;   /* NULL where no module repeats */
    const char *second_class; /* where they are of several, as in an encoder and a decoder */
    ARRAY(struct layer_call) calls;
};

/* Looks at the forward passes, or at what checkpointing runs again. Free `calls` afterwards. */
struct layers layers_find(const struct sample *sample, bool recomputed);

/* The outermost calls of all modules whose forward() is such a frame, named after the class that
 * allocates most. */
struct layers layers_matching(const struct sample *sample, bool (*is_layer)(const struct frame *));
