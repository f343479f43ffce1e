#include "report/model/xla/labels.h"

#include "report/model/xla/calls.h"

#define BATCH_EVENTS 256

static void number_sizes(struct labelling *labelling)
{
    const struct catalog *catalog = labelling->catalog;
    labelling->class_of = xcalloc(catalog->shapes.count, sizeof *labelling->class_of);
    for (size_t i = 0; i < catalog->shapes.count; i++)
        labelling->class_of[i] =
            intern(&labelling->sizes, &catalog->shapes.items[i].requested, sizeof(uint64_t)).id;
    labelling->classes = xcalloc(labelling->sizes.count, sizeof *labelling->classes);
}

static enum work work_of(uint64_t evidence, unsigned flags)
{
    if (evidence & SEEN_TUNING)
        return WORK_TUNING;
    if (evidence & (SEEN_MODEL_MAKING | SEEN_BATCH_LOADING))
        return WORK_OTHER;
    if (evidence & SEEN_BACKWARD)
        return WORK_BACKWARD;
    if (evidence & SEEN_OPTIMIZER && !(evidence & SEEN_TAPE) && !(flags & EVENT_GRAD_ON))
        return WORK_UPDATE;
    if (flags & EVENT_GRAD_ON || evidence & SEEN_TAPE)
        return WORK_FORWARD;
    return evidence & SEEN_MODULE_CALL ? WORK_INFERENCE : WORK_OTHER;
}

static bool runs_model(const struct round *round)
{
    return round->bytes[WORK_FORWARD] || round->bytes[WORK_BACKWARD] ||
           round->bytes[WORK_INFERENCE] || round->bytes[WORK_STEP];
}

static void note_pass(struct labelling *labelling)
{
    const struct round *round = &labelling->round;
    struct pass *pass = NULL;
    bool is_backward = false;
    for (size_t time = 0; time < round->blocks.count; time++) {
        struct label *label = label_of(labelling, round->first_request + time);
        enum phase phase = label->phase;
        if (!pass && (phase == PHASE_FORWARD || phase == PHASE_BACKWARD ||
                      phase == PHASE_INFERENCE || phase == PHASE_COMPILED)) {
            pass = ARRAY_PUSH(&labelling->passes);
            *pass = (struct pass){round->first_request + time, round_trains(round),
                                  round->updates || round->bytes[WORK_UPDATE]};
            label->starts = phase == PHASE_COMPILED ? STARTS_BACKWARD : STARTS_PASS;
            labelling->labels->forward_passes++;
            labelling->labels->backward_passes += phase == PHASE_COMPILED;
        } else if (phase == PHASE_BACKWARD && !is_backward) {
            label->starts = STARTS_BACKWARD;
            labelling->labels->backward_passes++;
            is_backward = true;
        }
    }
}

static void end_round(struct labelling *labelling)
{
    struct round *round = &labelling->round;
    round_find_phases(round, !labelling->passes.count);
    round_judge(labelling);
    note_pass(labelling);
    *round = (struct round){.first_request = labelling->labels->requests.count,
                            .blocks = {round->blocks.items, 0, round->blocks.capacity}};
}

static bool repeats_opening(const struct round *round, const struct event *event)
{
    return event->stack == round->opening.stack && event->shape == round->opening.shape &&
           event->module == round->opening.module;
}

static bool begins_round(const struct labelling *labelling, const struct event *event,
                         enum work work)
{
    const struct round *round = &labelling->round;
    if (work != WORK_FORWARD && work != WORK_INFERENCE && work != WORK_STEP &&
        !(round->is_over && calls_are_under_way(labelling->calls)))
        return false;
    if (!runs_model(round))
        return false;
    if (round->is_over)
        return true;
    const struct origin *origin = origin_of(labelling->origins, event->stack);
    bool has_backward = round->bytes[WORK_BACKWARD] || round->bytes[WORK_STEP];
    /* A graph may hold a loop of steps. */
    if (origin->evidence & SEEN_GRAPH_NODE && !origin->compiled)
        return (has_backward || !round->bytes[WORK_FORWARD]) && repeats_opening(round, event);
    if (origin->compiled && !(origin->evidence & (SEEN_TAPE | SEEN_MODULE_CALL)) &&
        work != WORK_FORWARD)
        return false;
    if (has_backward || round->failed)
        return true;
    return !round->bytes[WORK_FORWARD] && (work == WORK_FORWARD || repeats_opening(round, event));
}

static void see_request(struct labelling *labelling, const struct event *event)
{
    struct round *round = &labelling->round;
    struct labels *labels = labelling->labels;
    bool is_restored = event->flags & EVENT_RESTORED;
    uint64_t evidence = origin_of(labelling->origins, event->stack)->evidence;
    enum work work =
        is_restored ? WORK_OTHER : calls_work(labelling, event, work_of(evidence, event->flags));
    if (begins_round(labelling, event, work))
        end_round(labelling);
    round->is_over &= runs_model(round);
    if (work == WORK_INFERENCE && round->bytes[WORK_FORWARD] && !round->bytes[WORK_BACKWARD])
        work = WORK_FORWARD;
    if (!round->opening.bytes && (work == WORK_FORWARD || work == WORK_INFERENCE) &&
        labelling->catalog->shapes.items[event->shape].elements != 1)
        round->opening = *event;
    round->bytes[work] += event->bytes;
    *ARRAY_PUSH(&round->blocks) = (struct work_block){event->bytes, event->stack, event->shape,
                                                      STILL_LIVE, .work = (uint8_t)work};
    ARRAY_PUSH(&labels->requests);
    if (event->kind == EVENT_OUT_OF_MEMORY) {
        round->failed |= work != WORK_TUNING;
        calls_see_request(labelling, event, NULL);
        return;
    }
    struct live_request *block = ARRAY_AT(&labelling->live, event->slot);
    *block = (struct live_request){labels->requests.count - 1, event->bytes, event->shape,
                                   .is_live = true};
    enum verdict verdict = is_restored ? labelling->latest[event->stack] : VERDICT_NO_EVIDENCE;
    give_verdict(labelling, block,
                 variables_verdict(&labelling->variables, labelling->allocations++, verdict));
    if (!is_restored)
        calls_see_request(labelling, event, block);
    if (evidence & SEEN_MODEL_MAKING &&
        dtype_is_floating(labelling->catalog->shapes.items[event->shape].dtype))
        size_class_of(labelling, event->shape)->weight_shape = event->shape;
    labelling->allocated += event->bytes;
    uint64_t *peak = work == WORK_TUNING ? &labels->tuning_peak : &labels->work_peak;
    *peak = MAX(*peak, labelling->allocated);
}

static void see_free(struct labelling *labelling, const struct event *event)
{
    struct round *round = &labelling->round;
    struct live_request *block = ARRAY_AT(&labelling->live, event->slot);
    labelling->allocated -= event->bytes;
    block->is_live = false;
    size_class_of(labelling, block->shape)->weights -=
        verdict_bucket(label_of(labelling, block->request)->verdict) == BUCKET_PARAMETER;
    if (block->request >= round->first_request)
        round->blocks.items[block->request - round->first_request].dies =
            (uint32_t)round->blocks.count;
}

/* A step ends with an update. In a run that shows none, each pass is a step. */
static void number_steps(struct labelling *labelling, uint64_t peak_request)
{
    struct labels *labels = labelling->labels;
    bool trains = false, updates = false, is_open = false;
    ARRAY_FOREACH (pass, &labelling->passes) {
        trains |= pass->trains;
        updates |= pass->trains && pass->updates;
    }
    ARRAY_FOREACH (pass, &labelling->passes) {
        if (trains && !pass->trains)
            continue;
        if (!is_open) {
            label_of(labelling, pass->request)->begins_step = true;
            labels->steps++;
            labels->peak_step += pass->request < peak_request;
        }
        is_open = updates && !pass->updates;
    }
}

void labels_find(struct labels *labels, struct source *source, size_t device,
                 const struct origins *origins, uint64_t allocations, uint64_t peak_event)
{
    struct labelling labelling = {.labels = labels,
                                  .catalog = &source->catalog,
                                  .origins = origins,
                                  .latest = xcalloc(source->catalog.stacks.count, 1)};
    variables_find(&labelling.variables, source, device, allocations);
    number_sizes(&labelling);
    labelling.calls = calls_create(&labelling);
    void *reading = source->format->start(source, device);
    struct event events[BATCH_EVENTS];
    uint64_t index = 0, peak_request = 0;
    for (size_t count = 0; (count = source->format->next(reading, events, BATCH_EVENTS));) {
        for (const struct event *event = events; event < events + count; event++) {
            if (event->kind == EVENT_ALLOC || event->kind == EVENT_OUT_OF_MEMORY)
                see_request(&labelling, event);
            else if (event->kind == EVENT_FREE)
                see_free(&labelling, event);
            else if (event->kind == EVENT_CALL || event->kind == EVENT_ARGUMENT)
                calls_see(&labelling, event);
            else if (event->kind == EVENT_GAP)
                calls_finish(&labelling);
            if (index++ == peak_event)
                peak_request = labels->requests.count;
        }
    }
    source->format->stop(reading);
    labelling.round.failed |= !source->run.complete;
    calls_finish(&labelling);
    end_round(&labelling);
    number_steps(&labelling, peak_request);

    for (uint32_t shape = 0; shape < source->catalog.shapes.count; shape++)
        *ARRAY_PUSH(&labels->weight_shapes) = source->catalog.shapes.items[shape].rank >= 0 ? shape : size_class_of(&labelling, shape)->weight_shape ?: shape;

    calls_destroy(labelling.calls);
    ARRAY_FREE(&labelling.variables.verdicts);
    ARRAY_FREE(&labelling.live);
    ARRAY_FREE(&labelling.round.blocks);
    ARRAY_FREE(&labelling.passes);
    intern_deinit(&labelling.sizes);
    free(labelling.class_of);
    free(labelling.classes);
    free(labelling.latest);
}

void labels_deinit(struct labels *labels)
{
    ARRAY_FREE(&labels->requests);
    ARRAY_FREE(&labels->functions);
    ARRAY_FREE(&labels->weight_shapes);
}

void labels_apply(const struct labels *labels, struct label_reader *reader, struct event *event)
{
    struct label label = {.phase = reader->phase};
    /* A file that is still being written may have more to give than at the first reading. */
    if ((event->kind == EVENT_ALLOC || event->kind == EVENT_OUT_OF_MEMORY) &&
        reader->requests < labels->requests.count)
        label = labels->requests.items[reader->requests++];
    if (event->kind == EVENT_ALLOC)
        *ARRAY_AT(&reader->verdicts, event->slot) = label.verdict;
    reader->step += label.begins_step;
    reader->phase = label.phase;
    bool is_block = event->kind == EVENT_ALLOC || event->kind == EVENT_FREE;
    event->verdict = is_block ? *ARRAY_AT(&reader->verdicts, event->slot) : VERDICT_NO_EVIDENCE;
    event->bucket = (uint8_t)verdict_bucket(event->verdict);
    event->step = reader->step;
    event->phase = reader->phase;
    event->starts = event->kind == EVENT_ALLOC ? label.starts : STARTS_NOTHING;
    event->roles = 0;
}
