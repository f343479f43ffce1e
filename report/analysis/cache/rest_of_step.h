/* How much more a step would have needed after the request at which it failed. The recording ends
 * there, so this is an estimate from the step before. */
#pragma once

#include <stdbool.h>

#include "report/base/bucket.h"
#include "report/model/origin.h"
#include "report/read/event.h"

/* A longer step gives no estimate. */
#define PROFILE_MOST_ALLOCATIONS (1 << 20)

struct step_profile {
    uint32_t step;
    bool ran_backward;
    ARRAY(struct profile_point) points;
};

/* Set `origins` and zero the rest. */
struct recent_steps {
    const struct origins *origins;
    struct step_profile before, now;
};

struct rest_of_step {
    bool known;
    uint32_t model_step;
    uint64_t bytes; /* beyond what was held and the request itself */
};

/* `held` includes the allocation. Only the failing step and the one before need be seen. */
void recent_steps_see(struct recent_steps *recent, const struct event *allocation, uint64_t held);
/* `held` leaves out the request. */
struct rest_of_step rest_of_step_estimate(const struct recent_steps *recent,
                                          const struct event *failure, uint64_t held);
void recent_steps_deinit(struct recent_steps *recent);
