#include "report/model/passes.h"

/* A step may call a model twice before backward, as contrastive training does. A line may also
 * call any number of layers in turn, but then no weight is used twice. */
#define HABIT 3

static uint8_t *this_pass(struct survey *survey)
{
    return &survey->passes.items[survey->passes.count - 1];
}

void passes_add_founder(struct survey *survey, struct surveyed_block *block)
{
    if (block->place != PLACE_OUTSIDE || block->from_gap || block->founder)
        return;
    *ARRAY_PUSH(&survey->founders) = (struct founder){
        .allocation = block->allocation,
        .address = block->address,
        .stack = block->stack,
        .shape = block->shape,
        .restored = block->restored,
    };
    block->founder = (uint32_t)survey->founders.count;
}

static void end_pass(struct surveyor *surveyor)
{
    surveyor->boundary += surveyor->in_pass;
    surveyor->in_pass = false;
}

static void start_backward(struct survey *survey)
{
    struct surveyor *surveyor = survey->surveyor;
    bool first = survey->rounds.count == 1;
    if (first || surveyor->loaded)
        ARRAY_FOREACH (block, &surveyor->blocks)
            if (block->live &&
                (first || origin_of(survey->origins, block->stack)->evidence & SEEN_TORCH_LOAD))
                passes_add_founder(survey, block);
    surveyor->loaded = false;
    surveyor->round_matmuls = surveyor->pass_matmuls = 0;
    end_pass(surveyor);
    survey->calls.is_open = false;
    outputs_settle(&surveyor->outputs, survey);
    if (surveyor->pass_in_round)
        *this_pass(survey) |= PASS_BEFORE_BACKWARD;
    ARRAY_PUSH(&survey->rounds);
    surveyor->boundary++;
    surveyor->in_backward = true;
    surveyor->pass_in_round = false;
}

void passes_leave_backward(struct survey *survey)
{
    struct surveyor *surveyor = survey->surveyor;
    if (surveyor->backward_left)
        return;
    surveyor->backward_left = true;
    surveyor->gradient_bytes_left = surveyor->gradient_bytes;
    survey->gradient_count = MAX(survey->gradient_count, surveyor->live_gradients);
    survey->leaves_gradients |= surveyor->live_gradients > 0;
}

uint8_t passes_enter_backward(struct survey *survey)
{
    bool starts = !survey->surveyor->in_backward;
    if (starts)
        start_backward(survey);
    survey->surveyor->backward_left = false;
    return starts ? NOTE_STARTS_BACKWARD : 0;
}

void passes_step_outside(struct survey *survey)
{
    passes_leave_backward(survey);
    survey->surveyor->in_backward = false;
}

/* A loop that allocates nothing between its calls of the model shows only by repeating itself.
 * Where modules have no numbers, a stack of like layers repeats too, but has not yet multiplied by
 * all its weights. */
static bool pass_repeats(const struct surveyor *surveyor, const struct event *event,
                         uint64_t evidence, const struct shape *shape)
{
    return event->stack == surveyor->pass_opening.stack &&
           event->shape == surveyor->pass_opening.shape &&
           event->module == surveyor->pass_opening.module &&
           (!surveyor->pass_live || surveyor->left_opener ||
            (surveyor->live_weights && surveyor->pass_matmuls >= surveyor->live_weights) ||
            evidence & SEEN_EMBEDDING || !may_be_floating(shape));
}

static uint8_t *push_call(struct survey *survey, bool continues)
{
    survey->surveyor->boundary++;
    survey->surveyor->pass_in_round = true;
    *ARRAY_PUSH(&survey->passes) = continues ? PASS_CONTINUES : 0;
    return this_pass(survey);
}

uint8_t passes_replay_forward(struct survey *survey, callee graph, bool may_train)
{
    end_pass(survey->surveyor);
    *push_call(survey, calls_begin(&survey->calls, graph, may_train)) |=
        may_train ? PASS_MAY_TRAIN : 0;
    calls_see_work(&survey->calls, graph, (uint32_t)survey->rounds.count, true);
    survey->surveyor->after_call = survey->allocations;
    return NOTE_STARTS_PASS;
}

static bool may_train(const struct event *event, uint64_t evidence)
{
    return !(event->flags & EVENT_GRAD_OFF) || evidence & SEEN_CUSTOM_FUNCTION;
}

/* Returns whether the call continues the latest forward pass. */
static bool begin_model_call(struct survey *survey, const struct event *event,
                             const struct origin *origin)
{
    struct surveyor *surveyor = survey->surveyor;
    callee opener =
        event->module ?: (origin->evidence & SEEN_COMPILED ? CALLEE_COMPILED(origin->entry) : 0);
    /* Sharding gathers a layer's weights with grad mode off. */
    bool trains = origin->evidence & SEEN_COMMUNICATION ? survey->calls.may_train
                                                        : may_train(event, origin->evidence);
    bool continues = calls_begin(&survey->calls, opener, trains);
    if (surveyor->pass_in_round) {
        bool trained = *this_pass(survey) & PASS_MAY_TRAIN;
        if (outputs_are_logits(&surveyor->outputs) ||
            (!continues && (!trained || (!opener && origin->entry == surveyor->pass_entry))))
            outputs_settle(&surveyor->outputs, survey);
        else if (!continues && surveyor->pass_matmuls > 1)
            outputs_suggest(&surveyor->outputs, survey);
    }
    outputs_start_pass(&surveyor->outputs);
    surveyor->pass_entry = origin->entry;
    for (uint64_t at = surveyor->after_call; continues && at + 1 < survey->allocations; at++)
        *survey_note(survey, at) |= NOTE_INSIDE;
    return continues;
}

static void count_compiled_copy(struct form *form, uint32_t pass)
{
    form->copies_now = (form->copies_pass == pass ? form->copies_now : 0) + 1;
    form->copies_pass = pass;
    form->compiled_copies = MAX(form->compiled_copies, form->copies_now);
}

static uint8_t enter_pass(struct survey *survey, const struct event *event,
                          const struct origin *origin)
{
    struct surveyor *surveyor = survey->surveyor;
    const struct shape *shape = &survey->catalog->shapes.items[event->shape];
    uint8_t note = 0;
    if (!surveyor->in_pass ||
        (origin->entry != surveyor->pass_entry && !(origin->evidence & SEEN_LOSS)) ||
        pass_repeats(surveyor, event, origin->evidence, shape)) {
        bool continues = origin->evidence & SEEN_LOSS
                             ? surveyor->pass_in_round || calls_begin(&survey->calls, 0, true)
                             : begin_model_call(survey, event, origin);
        struct stack_facts *entry = &survey->stacks[origin->entry];
        uint8_t *pass = push_call(survey, continues);
        if (entry->saves)
            *pass |= PASS_TRAINED_BEFORE;
        else if (++entry->passes >= HABIT && surveyor->round_matmuls > surveyor->live_weights)
            *pass |= PASS_HABITUAL;
        surveyor->in_pass = true;
        surveyor->left_opener = false;
        surveyor->pass_opening = *event;
        surveyor->round_matmuls += surveyor->pass_matmuls;
        surveyor->pass_live = surveyor->pass_matmuls = 0;
        note = NOTE_STARTS_PASS;
    }
    surveyor->pass_live++;
    surveyor->after_call = survey->allocations;
    surveyor->left_opener |= event->module != surveyor->pass_opening.module;
    surveyor->pass_matmuls +=
        (origin->evidence & (SEEN_MATMUL | SEEN_AUTOCAST | SEEN_WORKSPACE)) == SEEN_MATMUL;
    calls_see_work(&survey->calls, event->module, (uint32_t)survey->rounds.count,
                   origin->evidence & (SEEN_MATMUL | SEEN_CUDNN | SEEN_COMPILED));
    if (may_train(event, origin->evidence)) {
        *this_pass(survey) |= PASS_MAY_TRAIN;
        survey->stacks[origin->entry].trains = true;
    }
    if (origin->evidence & SEEN_COMPILED && !(origin->evidence & SEEN_COMPILING))
        count_compiled_copy(survey_form(survey, event->shape), survey->calls.passes);
    survey_form(survey, event->shape)->gathered |= (origin->evidence & SEEN_COMMUNICATION) != 0;
    survey->shapes[event->shape].in_pass |= !(origin->evidence & (SEEN_AUTOCAST | SEEN_WORKSPACE));
    return note;
}

static void see_outside(struct survey *survey, const struct event *event, uint64_t evidence)
{
    end_pass(survey->surveyor);
    survey->shapes[event->shape].indexed |= (evidence & SEEN_OP_GATHER) != 0;
    if (evidence & (SEEN_OPTIMIZER | SEEN_GRADIENT_CARE))
        *this_round(survey) |= ROUND_OPTIMIZER_ALLOCATED;
    else if (survey_form(survey, event->shape)->live_gradients &&
             !survey->surveyor->pass_in_round && !(evidence & SEEN_OP_CREATION))
        *this_round(survey) |= ROUND_GRADIENT_SHAPED;
}

uint8_t passes_advance(struct survey *survey, const struct event *event, enum place place)
{
    struct surveyor *surveyor = survey->surveyor;
    const struct origin *origin = origin_of(survey->origins, event->stack);
    uint8_t note = 0;
    if (place >= PLACE_BACKWARD) {
        note = passes_enter_backward(survey);
        if (builds_graph(origin->evidence, event->flags))
            *this_round(survey) |= ROUND_BUILDS_GRAPH;
        if (event->backward & BACKWARD_RETURNS_GRADIENTS)
            *this_round(survey) |= ROUND_RETURNS_GRADIENTS;
        surveyor->node += place == PLACE_BACKWARD;
        return note;
    }
    /* A loader's thread moves batches at any time, also in the middle of a pass. */
    if (place == PLACE_OUTSIDE && origin->evidence & SEEN_OP_COPY &&
        (surveyor->in_backward || surveyor->in_pass) && survey->passes.count &&
        event->thread != surveyor->pass_opening.thread)
        return note;
    passes_step_outside(survey);
    if (place == PLACE_PASS) {
        note = enter_pass(survey, event, origin);
        count_round(&survey->stacks[origin->entry].made, (uint32_t)survey->rounds.count);
    } else {
        see_outside(survey, event, origin->evidence);
    }
    return note;
}

void passes_interrupt(struct survey *survey, bool in_backward)
{
    struct surveyor *surveyor = survey->surveyor;
    if (in_backward && surveyor->in_backward)
        *this_round(survey) |= ROUND_INTERRUPTED;
    else if (surveyor->pass_in_round)
        *this_pass(survey) |= PASS_INTERRUPTED;
    surveyor->just_freed.count = 0;
    /* What the pass made last is not its output. */
    surveyor->outputs.settled |= surveyor->in_pass;
    end_pass(surveyor);
}

void passes_see_event(struct survey *survey, const struct event *event)
{
    uint64_t evidence = origin_of(survey->origins, event->stack)->evidence;
    if (event->kind == EVENT_MARK) {
        survey->evidence |= evidence;
        if (evidence & SEEN_OPTIMIZER && place_of(evidence, event->flags) == PLACE_OUTSIDE)
            passes_step_outside(survey);
        if (evidence & SEEN_ZERO_GRAD)
            *this_round(survey) |= ROUND_ZERO_GRAD;
        else if (evidence & SEEN_OPTIMIZER)
            *this_round(survey) |= ROUND_OPTIMIZER_ENTERED;
    } else if (event->kind == EVENT_OUT_OF_MEMORY) {
        if (place_of(evidence, event->flags) == PLACE_OUTSIDE && evidence & SEEN_LOSS)
            outputs_settle(&survey->surveyor->outputs, survey);
        passes_interrupt(survey, place_of(evidence, event->flags) >= PLACE_BACKWARD);
    } else if (event->kind == EVENT_GRAPH) {
        replays_see(survey, event);
    } else if (event->kind == EVENT_GAP) {
        survey->surveyor->past_gap = true;
        passes_interrupt(survey, true);
        survey->surveyor->in_backward = false;
    }
}
