/* Finds the stacks whose blocks pile up. Each is counted as it comes round again, before it
 * allocates: that is the same point of its loop each time, whatever else the loop does. */
#pragma once

#include "report/analysis/findings/growth.h"

struct piles;

struct piles *piles_create(const struct context *context);
void piles_consume(struct piles *piles, const struct context *context, const struct event *events,
                   size_t count);
/* Whether a backward pass freed what a forward pass had kept for it. */
bool piles_saw_graph_freed(const struct piles *piles, const struct context *context);
/* Adds each stack's largest pile, and frees `piles`. */
void piles_finish(struct piles *piles, const struct context *context, growth_list *growths);
