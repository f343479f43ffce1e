/* The shape of what passes from one module to the next, and how each of torch.nn's changes it. */
#pragma once

#include "report/read/inventory.h"

#define FLOW_MOST_SIDES 3

/* [rows, width, sides...]. Tokens count among the rows. */
struct batch_flow {
    uint64_t rows, width, sides[FLOW_MOST_SIDES];
    int rank; /* of the sides */
};

/* A module that has no other within it. */
struct leaf {
    const struct listed_module *module;
    const struct shape *weight; /* its first, or NULL */
};

struct leaf leaf_of(const struct inventory *inventory, const struct catalog *catalog,
                    const struct listed_module *module);

/* The width that it takes, and that it gives. 0 for one that takes any, and keeps it. */
uint64_t leaf_inputs(struct leaf leaf);
uint64_t leaf_outputs(struct leaf leaf);

/* Its result, if this is the shape of that. Else the width is 0. */
struct batch_flow flow_seen(struct leaf leaf, const struct shape *shape);
/* Its result for an input of the right width. The width is 0 where that cannot be told. */
struct batch_flow flow_through(struct leaf leaf, struct batch_flow input);

double flow_elements(struct batch_flow flow);
/* Whether they differ in width at most, and so could be joined. */
bool flows_line_up(struct batch_flow left, struct batch_flow right);
