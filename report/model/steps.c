#include "report/model/steps.h"

static bool is_inner(const struct survey *survey, unsigned round)
{
    return !(round & (ROUND_OPTIMIZER_ALLOCATED | ROUND_OPTIMIZER_ENTERED)) &&
           (round & ROUND_BUILDS_GRAPH || (round & ROUND_RETURNS_GRADIENTS && survey->accumulates));
}

/* A penalty's backward pass, or an inner loop's. Gradients that are cleared after one are still the
 * last step's. */
static void find_inner_rounds(struct survey *survey)
{
    uint16_t *rounds = survey->rounds.items;
    size_t inner = 0;
    for (size_t round = 1; round < survey->rounds.count; round++)
        inner += is_inner(survey, rounds[round]);
    /* torch.func.grad() builds a graph whether or not anything uses it. */
    if (inner + 1 == survey->rounds.count && survey->is_orderly)
        return;
    for (size_t round = survey->rounds.count - 1; round > 0; round--) {
        if (is_inner(survey, rounds[round])) {
            rounds[round - 1] |= rounds[round] & (ROUND_GRADIENTS_FREED | ROUND_ZERO_GRAD);
            rounds[round] = ROUND_INNER | (rounds[round] & ROUND_INTERRUPTED);
        }
    }
}

static size_t rounds_with(const struct survey *survey, unsigned sign)
{
    /* Gradients also go when the program ends, which says nothing of an update. */
    size_t end = survey->rounds.count - (sign == ROUND_GRADIENTS_FREED);
    size_t count = 0;
    for (size_t round = 1; round < end; round++)
        count += (survey->rounds.items[round] & sign) != 0;
    return count;
}

/* The best sign of an update that the run shows throughout, or 0. Signs are not mixed, because
 * they fall in different rounds when an optimizer runs the last backward pass in a closure. */
static unsigned update_sign(const struct survey *survey)
{
    static const unsigned signs[] = {ROUND_GRADIENTS_FREED, ROUND_ZERO_GRAD,
                                     ROUND_OPTIMIZER_ALLOCATED, ROUND_OPTIMIZER_ENTERED};
    size_t counts[COUNT_OF(signs)];
    size_t most = 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        counts[i] = rounds_with(survey, signs[i]);
        most = MAX(counts[i], most);
    }
    /* A sign may be missing from the last step alone. */
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (counts[i] && counts[i] + 1 >= most)
            return signs[i];
    return rounds_with(survey, ROUND_GRADIENT_SHAPED) ? ROUND_GRADIENT_SHAPED : 0;
}

/* A failure may come before backward can show which of the passes ahead of it were training. */
static void decide_interrupted(struct survey *survey)
{
    bool interrupted = false;
    for (size_t i = survey->passes.count; i-- > 0;) {
        uint8_t *pass = &survey->passes.items[i];
        interrupted &= !(*pass & PASS_BEFORE_BACKWARD);
        if (!(*pass & PASS_MAY_TRAIN) || *pass & PASS_HABITUAL)
            interrupted = false;
        else if (*pass & PASS_INTERRUPTED)
            interrupted = true;
        if (interrupted &&
            (*pass & (PASS_INTERRUPTED | PASS_TRAINED_BEFORE) || survey->rounds.count == 1))
            *pass |= PASS_TRAINING;
    }
}

/* A first layer may save nothing of its own. */
static void include_earlier_calls(struct survey *survey)
{
    uint8_t *calls = survey->passes.items;
    for (size_t i = survey->passes.count; i-- > 1;)
        if (calls[i] & PASS_TRAINING && calls[i] & PASS_CONTINUES && calls[i - 1] & PASS_MAY_TRAIN)
            calls[i - 1] |= PASS_TRAINING;
}

/* Returns whether a training pass comes after the last backward pass. */
static bool decide_passes(struct survey *survey)
{
    bool training = false;
    ARRAY_FOREACH (pass, &survey->passes) {
        if (*pass & (PASS_SAVED | PASS_TRAINING) ||
            (*pass & PASS_MAY_TRAIN && (training || *pass & PASS_BEFORE_BACKWARD))) {
            *pass |= PASS_TRAINING;
            training = true;
        }
        if (*pass & PASS_BEFORE_BACKWARD)
            training = false;
    }
    return training;
}

void steps_decide(struct survey *survey)
{
    decide_interrupted(survey);
    bool step_unfinished = decide_passes(survey);
    include_earlier_calls(survey);
    find_inner_rounds(survey);
    unsigned sign = update_sign(survey);
    size_t last = survey->rounds.count - 1;
    for (size_t round = 1; round <= last; round++) {
        uint16_t *flags = &survey->rounds.items[round];
        if ((sign ? *flags & sign : !(*flags & ROUND_INNER)) ||
            (round == last && !step_unfinished)) {
            *flags |= ROUND_ENDS_STEP;
            survey->steps++;
        }
    }
    survey->steps += step_unfinished;
    /* A run that never trains takes a step with each forward pass. */
    survey->never_trains = !last && !step_unfinished;
    if (survey->never_trains)
        survey->steps = survey->calls.passes;
}

static void open_step(struct step_tracker *tracker, const struct survey *survey)
{
    if (!tracker->step_open && tracker->step < survey->steps)
        tracker->step++;
    tracker->step_open = true;
}

static void enter_forward(struct step_tracker *tracker, const struct survey *survey)
{
    open_step(tracker, survey);
    tracker->forward_begun = true;
    tracker->phase = PHASE_FORWARD;
}

uint32_t steps_at(const struct survey *survey, struct position position)
{
    if (survey->never_trains)
        return (uint32_t)position.passes;
    uint32_t step = position.round || position.pass_in_round;
    for (size_t round = 1; round < position.round + position.pass_in_round; round++)
        step += (survey->rounds.items[round] & ROUND_ENDS_STEP) != 0;
    return step < survey->steps ? step : survey->steps;
}

/* A line outside any module is part of forward if backward frees what it makes. */
static bool is_forward_line(const struct step_tracker *tracker, const struct survey *survey,
                            const struct event *event)
{
    const struct origin *origin = origin_of(survey->origins, event->stack);
    return survey->stacks[origin->python].saves && origin->python &&
           !(event->flags & EVENT_GRAD_OFF) && tracker->round + 1 < survey->rounds.count &&
           (origin->evidence & SEEN_AUTOCAST ||
            !(origin->evidence & (SEEN_OP_CREATION | SEEN_OP_GATHER | SEEN_OPTIMIZER)));
}

bool runs_ahead_of_steps(const struct survey *survey, struct attendance attendance)
{
    uint32_t backward_passes = (uint32_t)survey->rounds.count - 1;
    bool runs_afterwards = survey->is_orderly && attendance.last > backward_passes;
    if (attendance.first == 1)
        return !runs_afterwards || attendance.rounds > backward_passes;
    return !runs_afterwards && attendance.rounds > 1 &&
           2 * attendance.rounds > attendance.last - attendance.first + 1;
}

static bool is_teacher(const struct survey *survey, const struct event *event)
{
    struct attendance entry = survey->stacks[origin_of(survey->origins, event->stack)->entry].made;
    return entry.rounds > 1 && entry.first == 1 && runs_ahead_of_steps(survey, entry) &&
           !(survey->is_orderly && entry.last == survey->rounds.count);
}

void steps_enter(struct step_tracker *tracker, const struct survey *survey,
                 const struct event *event, enum place place, uint8_t note)
{
    if (note & NOTE_STARTS_BACKWARD && tracker->round + 1 < survey->rounds.count) {
        open_step(tracker, survey);
        tracker->step_open = !(survey->rounds.items[++tracker->round] & ROUND_ENDS_STEP);
        tracker->forward_begun = false;
    } else if (note & NOTE_STARTS_PASS && tracker->passes < survey->passes.count) {
        tracker->pass_flags = survey->passes.items[tracker->passes++];
        if (survey->never_trains)
            tracker->step += !(tracker->pass_flags & PASS_CONTINUES);
        else if (is_teacher(survey, event))
            open_step(tracker, survey);
    }
    /* After an inner backward pass, the loss is still being worked out. */
    if (tracker->step_open && survey->rounds.items[tracker->round] & ROUND_INNER)
        tracker->forward_begun = true;
    if (place >= PLACE_BACKWARD)
        tracker->phase = PHASE_BACKWARD;
    else if (place == PLACE_PASS ? tracker->pass_flags & PASS_TRAINING
                                 : is_forward_line(tracker, survey, event))
        enter_forward(tracker, survey);
    else if (place == PLACE_PASS)
        tracker->phase = PHASE_INFERENCE;
}

void steps_leave(struct step_tracker *tracker, uint64_t evidence, enum verdict verdict)
{
    enum bucket bucket = verdict_bucket(verdict);
    if (tracker->forward_begun && !(evidence & SEEN_OPTIMIZER))
        tracker->phase = PHASE_FORWARD;
    else if (tracker->phase == PHASE_INFERENCE &&
             (bucket == BUCKET_OUTPUT || verdict == VERDICT_INFERENCE ||
              evidence & SEEN_GENERATION))
        return;
    else if (!tracker->step)
        tracker->phase = PHASE_LOAD;
    else if (verdict == VERDICT_OPTIMIZER_SCRATCH || bucket == BUCKET_OPTIMIZER ||
             verdict == VERDICT_GRADIENT_COPY || verdict == VERDICT_REPLACES_PARAMETER ||
             evidence & SEEN_OPTIMIZER)
        tracker->phase = PHASE_OPTIMIZER;
    else
        tracker->phase = PHASE_BETWEEN;
}

void steps_see_sign(struct step_tracker *tracker, const struct survey *survey,
                    const struct event *event)
{
    uint64_t evidence = origin_of(survey->origins, event->stack)->evidence;
    enum place place = place_of(evidence, event->flags);
    if (place >= PLACE_BACKWARD)
        tracker->phase = PHASE_BACKWARD;
    else if (evidence & SEEN_OPTIMIZER && tracker->round && !tracker->forward_begun)
        tracker->phase = PHASE_OPTIMIZER;
    else if (event->kind != EVENT_MARK && place == PLACE_PASS && tracker->phase != PHASE_FORWARD &&
             tracker->phase != PHASE_INFERENCE)
        tracker->phase = event->flags & EVENT_GRAD_OFF ? PHASE_INFERENCE : PHASE_FORWARD;
}
