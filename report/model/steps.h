/* Groups passes into steps, and says in which step and phase each event falls. */
#pragma once

#include "report/model/survey.h"

/* Sets PASS_TRAINING, ROUND_ENDS_STEP and `steps` in a finished survey. */
void steps_decide(struct survey *survey);

/* The step that was under way at a position of the survey. */
uint32_t steps_at(const struct survey *survey, struct position position);

/* A teacher, a reference or a rollout runs ahead of backward passes. Evaluation comes after them.
 */
bool runs_ahead_of_steps(const struct survey *survey, struct attendance attendance);

/* Where a later reading has come to. All zeros is the start. */
struct step_tracker {
    uint32_t step;
    enum phase phase;
    size_t passes, round;
    uint8_t pass_flags; /* of the latest pass */
    bool step_open;     /* its last backward pass is yet to come */
    bool forward_begun; /* since the latest backward pass */
};

/* Before an allocation's verdict: enters the pass that it is part of. */
void steps_enter(struct step_tracker *tracker, const struct survey *survey,
                 const struct event *event, enum place place, uint8_t note);

/* After the verdict on an allocation outside any pass. */
void steps_leave(struct step_tracker *tracker, uint64_t evidence, enum verdict verdict);

/* A mark, a failure or a new segment, which may be the first sign of a phase. */
void steps_see_sign(struct step_tracker *tracker, const struct survey *survey,
                    const struct event *event);

/* Between the last backward pass of a step and the next forward pass. */
static inline bool steps_in_update(const struct step_tracker *tracker)
{
    return tracker->round && !tracker->step_open && !tracker->forward_begun;
}
