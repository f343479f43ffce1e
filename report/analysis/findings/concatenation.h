/* Finds `all = torch.cat([all, new])`: one tensor that is made anew, larger, in each round. */
#pragma once

#include "report/analysis/findings/growth.h"

struct concatenations;

/* NULL where the run never concatenates. */
struct concatenations *concatenations_create(const struct context *context);
void concatenations_consume(struct concatenations *all, const struct context *context,
                            const struct event *events, size_t count);
/* Adds each stack's largest, and frees `all`. */
void concatenations_finish(struct concatenations *all, const struct context *context,
                           growth_list *growths);

/* Whether the operator is `cat` or one of its other names. */
bool is_concatenation(const struct origin *origin);
