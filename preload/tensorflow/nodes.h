/* Where each node of a graph was made. A node runs long after Python traced it, on another thread
 * and under its name alone. Call these inside the tracer. */
#pragma once

#include "preload/record.h"

struct node {
    struct placement place; /* its Python frames */
    char type[40];          /* "MatMul"; for a call of a function, that function's name */
    bool calls_function;
};

/* Returns whether no node had been made at that stack before. */
bool nodes_add(const char *name, const struct node *node);

/* Names repeat from graph to graph. A function's nodes are the last ones of their names among those
 * that had been made when it first ran, which is what this returns. */
uint32_t nodes_horizon(const char *function);

/* Also for a node that was inlined or rewritten since. One that an optimiser added has no type, and
 * the place of a neighbour. */
bool nodes_find(const char *name, size_t length, uint32_t horizon, struct node *node);

void nodes_forget_parent(void);
