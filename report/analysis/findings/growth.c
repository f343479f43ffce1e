#include "report/analysis/findings/growth.h"

/* The first rise is often only a variable that still holds the last result, and so is out of step
 * with the rest. The pace is measured anew from the second. */
#define FIRST_STEADY_RISE 3

static void forget_pace(struct pace *pace)
{
    *pace = (struct pace){.rises = pace->rises, .first = pace->first, .last = pace->last};
}

static void measure(struct pace *pace, struct visit visit, uint64_t bytes)
{
    uint32_t visits = visit.number - pace->last.number;
    uint32_t steps = visit.step - pace->last.step;
    pace->bytes += bytes;
    pace->steps += steps;
    pace->visits += visits;
    pace->bytes_in_step += bytes;
    if (steps) {
        pace->whole_bytes += pace->saw_step_begin ? pace->bytes_in_step : 0;
        pace->whole_steps += pace->saw_step_begin ? steps : 0;
        pace->bytes_in_step = 0;
        pace->saw_step_begin = true;
    }
    if (!pace->fewest_visits || visits < pace->fewest_visits)
        pace->fewest_visits = visits;
    pace->most_visits = MAX(pace->most_visits, visits);
    pace->most_steps = MAX(pace->most_steps, steps);
}

void pace_add_rise(struct pace *pace, struct visit visit, uint64_t bytes)
{
    if (++pace->rises == 1) {
        pace->first = visit;
    } else if (visit.gaps == pace->last.gaps) {
        if (pace->rises == FIRST_STEADY_RISE)
            forget_pace(pace);
        measure(pace, visit, bytes);
    } else {
        pace->saw_step_begin = false;
    }
    pace->last = visit;
}

bool pace_has_stalled(const struct pace *pace, uint32_t visit_number)
{
    bool regular = pace->fewest_visits == pace->most_visits;
    return visit_number - pace->last.number >= (regular ? 1 : 2) * (uint64_t)pace->most_visits;
}

bool pace_lasts_to_the_end(const struct pace *pace, const struct context *context)
{
    if (pace->rises < 2)
        return false;
    if (!context->loopless)
        return context->step - pace->last.step <= 2 * (uint64_t)pace->most_steps + context->died;
    uint64_t interval = (pace->last.event - pace->first.event) / (pace->rises - 1);
    return context->device->model.totals.end_of_work - pace->last.event <= 2 * interval;
}

struct growth pace_growth(const struct pace *pace)
{
    uint64_t bytes = pace->whole_steps ? pace->whole_bytes : pace->bytes;
    uint64_t steps = pace->whole_steps ?: pace->steps;
    return (struct growth){
        .per_step = steps ? (double)bytes / (double)steps : 0,
        .per_visit = pace->visits ? (double)pace->bytes / (double)pace->visits : 0,
        .first_event = pace->first.event,
        .last_event = pace->last.event,
        .last_step = pace->last.step,
        .rises = pace->rises,
    };
}
