#include "report/model/survey.h"

#include "report/model/passes.h"

/* An expression frees its own intermediate within this many further allocations. */
#define BRIEF_ALLOCATIONS 2

static void assign_forms(struct survey *survey)
{
    const struct shape *shapes = survey->catalog->shapes.items;
    size_t count = survey->catalog->shapes.count;
    /* The catalog has each bare size once, so those are numbered without a search. */
    uint32_t bare = 0;
    for (size_t i = 0; i < count; i++)
        if (shapes[i].rank < 0 && !shapes[i].dtype)
            survey->shapes[i].form = survey->shapes[i].flat_form = bare++;
    struct intern_table forms = {0};
    for (size_t i = 0; i < count; i++) {
        const struct shape *shape = &shapes[i];
        if (shape->rank < 0 && !shape->dtype)
            continue;
        uint64_t key[2] = {shape->rank < 0 ? shape->requested : shape->elements, shape->rank >= 0};
        for (int axis = 0; axis < shape->rank; axis++)
            key[1] = MAX(shape->dims[axis], key[1]);
        survey->shapes[i].form = bare + intern(&forms, key, sizeof key).id;
        bool is_flat = shape->rank < 0 || key[1] == shape->elements;
        key[1] = shape->elements;
        survey->shapes[i].flat_form =
            is_flat ? survey->shapes[i].form : bare + intern(&forms, key, sizeof key).id;
    }
    survey->form_count = bare + forms.count;
    survey->forms = xcalloc(survey->form_count, sizeof *survey->forms);
    intern_deinit(&forms);
}

void survey_init(struct survey *survey, const struct origins *origins)
{
    const struct catalog *catalog = origins->catalog;
    *survey = (struct survey){
        .catalog = catalog,
        .origins = origins,
        .shapes = xcalloc(catalog->shapes.count, sizeof *survey->shapes),
        .stacks = xcalloc(catalog->stacks.count, sizeof *survey->stacks),
        .surveyor = xcalloc(1, sizeof *survey->surveyor),
    };
    ARRAY_PUSH(&survey->rounds);
    assign_forms(survey);
}

void survey_deinit(struct survey *survey)
{
    for (size_t i = 0; i < survey->note_pages; i++)
        free(survey->notes[i]);
    free((void *)survey->notes);
    ARRAY_FREE(&survey->passes);
    ARRAY_FREE(&survey->rounds);
    ARRAY_FREE(&survey->founders);
    ARRAY_FREE(&survey->cast_sources);
    ARRAY_FREE(&survey->replays);
    calls_deinit(&survey->calls);
    intern_deinit(&survey->running_weights);
    free(survey->forms);
    free(survey->shapes);
    free(survey->stacks);
}

static void count_gradient(struct survey *survey, const struct surveyed_block *block, int change)
{
    survey_form(survey, block->shape)->live_gradients += (uint32_t)change;
    survey->surveyor->live_gradients += (uint32_t)change;
    if (!block->is_returned)
        survey->surveyor->gradient_bytes += (uint64_t)change * block->bytes;
}

static void see_allocation(struct survey *survey, const struct event *event)
{
    struct surveyor *surveyor = survey->surveyor;
    uint64_t evidence = origin_of(survey->origins, event->stack)->evidence;
    enum place place = place_of(evidence, event->flags);
    bool restored = event->flags & EVENT_RESTORED;
    uint64_t allocation = survey->allocations++;
    if (allocation % NOTES_PER_PAGE == 0) {
        survey->notes = xrealloc((void *)survey->notes, survey->note_pages + 1, sizeof(uint8_t *));
        survey->notes[survey->note_pages++] = xcalloc(NOTES_PER_PAGE, 2);
    }
    if (!restored) {
        *survey_note(survey, allocation) = passes_advance(survey, event, place);
        if (place == PLACE_PASS ||
            (place == PLACE_OUTSIDE && evidence & (SEEN_LOSS | SEEN_MATMUL) &&
             !(evidence & SEEN_OPTIMIZER)))
            outputs_see(&surveyor->outputs, survey, event, allocation);
    }
    survey->evidence |= evidence;
    survey->backward_kinds |= event->backward;
    survey->accumulates |=
        event->flags & EVENT_IN_BACKWARD && !(event->backward & BACKWARD_RETURNS_GRADIENTS);
    surveyor->loaded |= (evidence & SEEN_TORCH_LOAD) != 0;
    surveyor->just_freed.count = 0;
    surveyor->last_slot = event->slot;
    surveyor->frees_since = 0;

    struct surveyed_block *block = ARRAY_AT(&surveyor->blocks, event->slot);
    *block = (struct surveyed_block){
        .allocation = allocation,
        .address = event->address,
        .bytes = event->bytes,
        .stack = event->stack,
        .shape = event->shape,
        .pass = restored ? 0 : (uint32_t)survey->passes.count,
        .round = (uint32_t)survey->rounds.count,
        .boundary = surveyor->boundary,
        .node = surveyor->node,
        .place = (uint8_t)place,
        .live = true,
        .restored = restored,
        .follows_call = !restored && surveyor->pass_in_round && !is_made_from_data(evidence),
        .is_returned = event->backward & BACKWARD_RETURNS_GRADIENTS,
        .from_gap = restored && surveyor->past_gap,
        .is_weight =
            evidence & SEEN_MODEL_MAKING && survey->catalog->shapes.items[event->shape].rank > 1,
        .may_be_gradient = place == PLACE_BACKWARD &&
                           !(evidence & (SEEN_WORKSPACE | SEEN_BACKWARD_SEED | SEEN_OPTIMIZER)) &&
                           may_be_floating(&survey->catalog->shapes.items[event->shape]),
    };
    surveyor->live_weights += block->is_weight;
    if (block->may_be_gradient)
        count_gradient(survey, block, 1);
    struct stack_facts *facts = &survey->stacks[event->stack];
    count_round(&facts->made, block->round);
    if (++facts->live > facts->most_live)
        facts->most_live = facts->live;
}

static enum fate fate_of(const struct survey *survey, const struct surveyed_block *block,
                         bool in_backward)
{
    const struct surveyor *surveyor = survey->surveyor;
    uint32_t rounds = (uint32_t)survey->rounds.count - block->round;
    if (block->place >= PLACE_BACKWARD) {
        if (rounds || !in_backward)
            return rounds ? FATE_LONG : FATE_SURVIVED;
        return block->place == PLACE_RECOMPUTE && block->node != surveyor->node ? FATE_SAVED
                                                                                : FATE_LOCAL;
    }
    if (in_backward)
        return FATE_SAVED;
    if (rounds)
        return rounds > 1 ? FATE_LONG : FATE_SURVIVED;
    if (block->boundary != surveyor->boundary)
        return FATE_OUTLIVED;
    return survey->allocations - block->allocation > 1 + BRIEF_ALLOCATIONS ? FATE_LOCAL
                                                                           : FATE_BRIEF;
}

/* `p.data = p.data - step` frees the old weight just after it has made the new one. */
static void find_heir(struct survey *survey, const struct surveyed_block *block)
{
    const struct surveyed_block *heir =
        &survey->surveyor->blocks.items[survey->surveyor->last_slot];
    struct stack_facts *facts = &survey->stacks[heir->stack];
    if (!heir->live || heir->place != PLACE_OUTSIDE ||
        survey_form(survey, heir->shape) != survey_form(survey, block->shape) ||
        origin_of(survey->origins, heir->stack)->evidence & (SEEN_OP_RANDOM | SEEN_OP_FILL))
        return;
    facts->replaces_weights |=
        (origin_of(survey->origins, block->stack)->evidence & SEEN_MODEL_MAKING) != 0;
    if (!facts->replaces)
        facts->replaces = block->founder;
}

static void record_fate(struct survey *survey, const struct surveyed_block *block, enum fate fate)
{
    *survey_note(survey, block->allocation) |= fate;
    struct form *form = survey_form(survey, block->shape);
    const struct shape *shape = &survey->catalog->shapes.items[block->shape];
    uint64_t evidence = origin_of(survey->origins, block->stack)->evidence;
    if (fate >= FATE_OUTLIVED && evidence & SEEN_MODEL_MAKING &&
        !(evidence & (SEEN_OPTIMIZER | SEEN_COMMUNICATION)) && may_be_floating(shape))
        form_add_parameter(form, dtype_size(shape->dtype));
    if (fate >= FATE_SURVIVED && form->gradients + form->live_gradients &&
        evidence & SEEN_OPTIMIZER && block->allocation > survey->last_state)
        survey->last_state = block->allocation;
    if (evidence & SEEN_TORCH_LOAD && fate <= FATE_OUTLIVED && !block->founder)
        survey->load_dropped = true;
    if (fate == FATE_SAVED && block->place <= PLACE_PASS) {
        survey->stacks[block->stack].saves = true;
        survey->stacks[origin_of(survey->origins, block->stack)->python].saves = true;
        if (block->place == PLACE_PASS && block->pass) {
            survey->passes.items[block->pass - 1] |= PASS_SAVED;
            survey->stacks[origin_of(survey->origins, block->stack)->entry].saves = true;
        } else if (block->follows_call && survey->passes.items[block->pass - 1] & PASS_MAY_TRAIN) {
            survey->passes.items[block->pass - 1] |= PASS_SAVED;
        }
    } else if (block->may_be_gradient && fate >= FATE_SURVIVED && fate != FATE_UNKNOWN &&
               form->live_gradients > form->gradients && survey->surveyor->backward_left) {
        form->gradients = form->live_gradients;
        form->gradient_bytes = shape->requested;
        form->gradient_width = (uint8_t)dtype_size(shape->dtype);
    }
}

static void see_free(struct survey *survey, const struct event *event)
{
    struct surveyor *surveyor = survey->surveyor;
    struct surveyed_block *block = ARRAY_AT(&surveyor->blocks, event->slot);
    bool in_backward = event->flags & EVENT_IN_BACKWARD;
    enum fate fate = event->flags & EVENT_RESTORED || block->from_gap
                         ? FATE_UNKNOWN
                         : fate_of(survey, block, in_backward);
    if (block->may_be_gradient && !in_backward)
        passes_leave_backward(survey);
    record_fate(survey, block, fate);
    block->live = false;
    survey->stacks[block->stack].live--;
    surveyor->pass_live -= block->place == PLACE_PASS && block->pass == survey->passes.count;
    if (block->may_be_gradient) {
        count_gradient(survey, block, -1);
        if (!in_backward && !block->is_returned &&
            2 * surveyor->gradient_bytes <= surveyor->gradient_bytes_left)
            *this_round(survey) |= ROUND_GRADIENTS_FREED;
    }
    surveyor->live_weights -= block->is_weight;
    if (surveyor->frees_since++ <= BRIEF_ALLOCATIONS && block->place == PLACE_OUTSIDE &&
        (block->founder || block->round == 1))
        find_heir(survey, block);
    if (block->place <= PLACE_PASS && fate <= FATE_OUTLIVED)
        *ARRAY_PUSH(&surveyor->just_freed) = *block;
}

static void see_role(struct survey *survey, const struct event *event)
{
    const struct surveyed_block *block = &survey->surveyor->blocks.items[event->slot];
    *survey_roles(survey, block->allocation) |= event->roles;
    survey->roles |= event->roles;
    if (event->roles & BLOCK_LEAF &&
        origin_of(survey->origins, block->stack)->evidence & SEEN_MODEL_MAKING)
        survey->trains_modules = true;
}

static void see_cast(struct survey *survey, const struct event *event)
{
    uint8_t *roles = survey_roles(survey, survey->allocations - 1);
    if (*roles & BLOCK_CAST)
        return;
    *roles |= BLOCK_CAST;
    survey->roles |= BLOCK_CAST;
    *ARRAY_PUSH(&survey->cast_sources) = event->slot;
}

void survey_read(struct survey *survey, const struct event *events, size_t count)
{
    for (const struct event *event = events; event < events + count; event++) {
        ARRAY_EXPECT(&survey->surveyor->blocks, slot_ahead(event, events + count, EVENTS_AHEAD));
        if (event->kind == EVENT_ALLOC)
            see_allocation(survey, event);
        else if (event->kind == EVENT_FREE)
            see_free(survey, event);
        else if (event->kind == EVENT_ROLE)
            see_role(survey, event);
        else if (event->kind == EVENT_CAST)
            see_cast(survey, event);
        else
            passes_see_event(survey, event);
    }
}

struct position survey_position(const struct survey *survey)
{
    return (struct position){survey->rounds.count - 1, survey->calls.passes,
                             survey->surveyor->pass_in_round};
}

/* An orderly exit frees everything, so what went after the last allocation counts as kept. */
static void keep_to_the_end(struct survey *survey, struct surveyed_block *block)
{
    uint8_t *note = survey_note(survey, block->allocation);
    if ((*note & NOTE_FATE) < FATE_LAST)
        *note = (uint8_t)((*note & ~NOTE_FATE) | FATE_LAST);
    if (survey->rounds.count == 1)
        passes_add_founder(survey, block);
}

void survey_finish(struct survey *survey, bool orderly)
{
    struct surveyor *surveyor = survey->surveyor;
    survey->is_orderly =
        orderly && !(survey->passes.count &&
                     survey->passes.items[survey->passes.count - 1] & PASS_INTERRUPTED);
    if (!orderly)
        passes_interrupt(survey, !surveyor->backward_left);
    if (!(*this_round(survey) & ROUND_INTERRUPTED))
        passes_leave_backward(survey);
    outputs_settle(&surveyor->outputs, survey);
    ARRAY_FOREACH (block, &surveyor->blocks) {
        if (block->live) {
            record_fate(survey, block,
                        block->from_gap ? FATE_UNKNOWN : fate_of(survey, block, false));
            keep_to_the_end(survey, block);
        }
    }
    ARRAY_FOREACH (block, &surveyor->just_freed)
        keep_to_the_end(survey, block);
    ARRAY_FREE(&surveyor->graphs);
    ARRAY_FREE(&surveyor->blocks);
    ARRAY_FREE(&surveyor->just_freed);
    free(surveyor);
    survey->surveyor = NULL;
}
