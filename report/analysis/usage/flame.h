/* The stacks of the blocks that are live at the peak, as a tree. */
#pragma once

#include "report/analysis/usage/usage.h"

/* Each level takes in those before it. */
enum frame_level {
    FRAME_USER,
    FRAME_MODEL,
    FRAME_PYTHON,
    FRAME_NATIVE
};

/* Node 0 is the root, and has no frame. A node comes after its parent. */
struct flame_node {
    uint32_t parent;
    const struct frame *frame;
    enum frame_level level;
};

/* The blocks of one bucket and operator whose stacks end at a node. */
struct flame_leaf {
    uint32_t node;
    enum bucket bucket;
    const char *operator_name;
    uint64_t bytes, blocks;
};

/* The leaves add up to the peak. */
struct flame {
    ARRAY(struct flame_node) nodes;
    ARRAY(struct flame_leaf) leaves;
};

/* Frames past `deepest` are left out, but for the native frames of a stack that has neither Python
 * nor an operator to name it by. Past `most_nodes`, the smallest blocks end at a caller. */
struct flame flame_of(const struct device_report *device, enum frame_level deepest,
                      size_t most_nodes);
void flame_deinit(struct flame *flame);
