/* Follows the calls of graphs and compiled functions for the labelling: which work each does, and
 * what its arguments and results are. */
#pragma once

#include "report/model/xla/labelling.h"

struct calls *calls_create(const struct labelling *labelling);
void calls_destroy(struct calls *calls);

/* For EVENT_CALL and EVENT_ARGUMENT. */
void calls_see(struct labelling *labelling, const struct event *event);
bool calls_are_under_way(const struct calls *calls);

/* The work of a request that a compiled function makes, and else `otherwise`. */
enum work calls_work(struct labelling *labelling, const struct event *event, enum work otherwise);
/* For each request, once it has its place in the round. `block` is NULL for a failure. */
void calls_see_request(struct labelling *labelling, const struct event *event,
                       struct live_request *block);
/* Ends a call that the recording stops in. */
void calls_finish(struct labelling *labelling);
