#include "report/analysis/cache/rest_of_step.h"

#include <string.h>

/* Requests are matched by their innermost line and operator, since the outer lines may differ. */
struct work {
    const struct frame *line;
    const char *operator_name;
};

struct profile_point {
    uint64_t held, bytes;
    struct work work;
};

static struct work work_of(const struct recent_steps *recent, const struct event *event)
{
    const struct origin *origin = origin_of(recent->origins, event->stack);
    return (struct work){stack_frame(recent->origins->catalog, origin->python),
                         origin->operator_name};
}

static bool same_work(struct work left, struct work right)
{
    return left.line == right.line && !strcmp(left.operator_name, right.operator_name);
}

void recent_steps_see(struct recent_steps *recent, const struct event *allocation, uint64_t held)
{
    if (allocation->step != recent->now.step) {
        struct step_profile spare = recent->before;
        recent->before = recent->now;
        recent->now = spare;
        recent->now.step = allocation->step;
        recent->now.ran_backward = false;
        recent->now.points.count = 0;
    }
    recent->now.ran_backward |= allocation->phase == PHASE_BACKWARD;
    /* What comes between steps is the next one's batch. */
    if (allocation->phase != PHASE_BETWEEN && recent->now.points.count < PROFILE_MOST_ALLOCATIONS)
        *ARRAY_PUSH(&recent->now.points) =
            (struct profile_point){held, allocation->bytes, work_of(recent, allocation)};
}

static size_t occurrences(const struct step_profile *profile, struct work work)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->points.count; i++)
        count += same_work(profile->points.items[i].work, work);
    return count;
}

/* The least that was held before any of the first `count` allocations, or `least` if that is less.
 */
static uint64_t floor_of(const struct step_profile *profile, size_t count, uint64_t least)
{
    for (size_t i = 0; i < count; i++) {
        const struct profile_point *point = &profile->points.items[i];
        least = point->held - point->bytes < least ? point->held - point->bytes : least;
    }
    return least;
}

/* Finds the same request in the model step, and takes what that step still added. A failing step
 * that had risen further above its floor by then, as with a longer batch, adds as much more. */
static struct rest_of_step extrapolate(const struct step_profile *model, size_t earlier,
                                       struct work work, uint64_t risen)
{
    size_t at = 0;
    while (at < model->points.count &&
           (!same_work(model->points.items[at].work, work) || earlier--))
        at++;
    if (!model->step || at == model->points.count ||
        model->points.count == PROFILE_MOST_ALLOCATIONS)
        return (struct rest_of_step){0};
    uint64_t held = model->points.items[at].held, most = held;
    for (size_t i = at; i < model->points.count; i++)
        most = MAX(model->points.items[i].held, most);
    uint64_t model_risen = held - floor_of(model, at + 1, held);
    double scale = model_risen && risen > model_risen ? (double)risen / (double)model_risen : 1;
    double bytes = scale * (double)(most - held);
    return (struct rest_of_step){.known = true,
                                 .model_step = model->step,
                                 .bytes = bytes < (double)INT64_MAX ? (uint64_t)bytes : INT64_MAX};
}

struct rest_of_step rest_of_step_estimate(const struct recent_steps *recent,
                                          const struct event *failure, uint64_t held)
{
    const struct step_profile *now = &recent->now;
    struct work work = work_of(recent, failure);
    /* A step is counted from its first allocation, which may be the one that failed. */
    if (now->ran_backward && failure->phase == PHASE_FORWARD &&
        same_work(now->points.items[0].work, work))
        return extrapolate(now, 0, work, failure->bytes);
    uint64_t risen = held + failure->bytes - floor_of(now, now->points.count, held);
    return extrapolate(&recent->before, occurrences(now, work), work, risen);
}

void recent_steps_deinit(struct recent_steps *recent)
{
    ARRAY_FREE(&recent->before.points);
    ARRAY_FREE(&recent->now.points);
}
