#include "report/model/model.h"

#include "report/model/founders.h"
#include "report/model/judge.h"
#include "report/model/peak_inventory.h"
#include "report/model/read_ahead.h"
#include "report/model/running_weights.h"

#define BATCHES_PER_UPDATE 256

/* It runs ahead of the consumer, maybe on another thread. */
typedef void annotator(void *context, struct event *events, size_t count);

struct stream {
    const struct model *model;
    void *reading;
    annotator *annotate; /* may be NULL */
    void *annotation;
    event_consumer *consume_early; /* may be NULL */
    event_consumer *consume;
    void *context;
    uint64_t events_made, events, batches;
};

static void make_batch(void *context, struct batch *batch)
{
    struct stream *stream = context;
    const struct source_format *format = stream->model->source->format;
    batch->count = format->next(stream->reading, batch->events, BATCH_EVENTS);
    batch->progress = format->progress(stream->reading);
    if (stream->annotate)
        stream->annotate(stream->annotation, batch->events, batch->count);
    if (stream->consume_early && batch->count)
        stream->consume_early(stream->context, batch->events, batch->count, stream->events_made);
    stream->events_made += batch->count;
}

static void take_batch(void *context, struct batch *batch)
{
    struct stream *stream = context;
    const struct progress *progress = &stream->model->progress;
    stream->consume(stream->context, batch->events, batch->count, stream->events);
    stream->events += batch->count;
    if (progress->update && ++stream->batches % BATCHES_PER_UPDATE == 0)
        progress->update(progress->context, batch->progress);
}

static uint64_t read_events(struct stream stream)
{
    const struct source_format *format = stream.model->source->format;
    stream.reading = format->start(stream.model->source, stream.model->device);
    read_ahead(make_batch, take_batch, &stream);
    format->stop(stream.reading);
    return stream.events;
}

struct first_reading {
    struct survey *survey;
    struct totals_counter counter;
    struct position at_peak;
};

static void survey_batch(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct first_reading *reading = context;
    totals_count(&reading->counter, reading->survey->catalog, events, count, first_index);
    uint64_t peak = reading->counter.totals.allocated.event;
    size_t up_to_peak = peak >= first_index ? (size_t)(peak - first_index) + 1 : 0;
    if (up_to_peak) {
        survey_read(reading->survey, events, up_to_peak);
        reading->at_peak = survey_position(reading->survey);
    }
    survey_read(reading->survey, events + up_to_peak, count - up_to_peak);
}

static bool names_work(const struct model *model)
{
    return model->source->devices.items[model->device].framework->names_work;
}

static void take_labels(struct model *model)
{
    const struct labels *labels = &model->labels;
    labels_find(&model->labels, model->source, model->device, model->origins,
                model->survey->allocations, model->totals.allocated.event);
    model->only_trains = false;
    model->peak_step = labels->peak_step;
    model->steps = labels->steps;
    model->backward_passes = labels->backward_passes;
    model->forward_passes = labels->forward_passes;
    model->evidence |= labels->evidence;
}

void model_init(struct model *model, struct source *source, size_t device,
                const struct origins *origins, struct progress progress)
{
    struct survey *survey = xcalloc(1, sizeof *survey);
    *model = (struct model){.source = source,
                            .device = device,
                            .origins = origins,
                            .progress = progress,
                            .survey = survey,
                            .only_trains = true};
    struct first_reading reading = {.survey = survey};
    survey_init(survey, origins);
    totals_init(&reading.counter, 0, NO_EVENT);
    model->events =
        read_events((struct stream){model, .consume = survey_batch, .context = &reading});
    survey_finish(survey, source->run.complete);
    steps_decide(survey);
    running_weights_find(survey, source, device);
    founders_decide(survey);

    model->totals = reading.counter.totals;
    model->totals.end_event = model->events;
    model->inventory = peak_inventory(source, device, &model->totals.allocated);
    model->peak_step = steps_at(survey, reading.at_peak);
    model->steps = survey->steps;
    model->backward_passes = (uint32_t)survey->rounds.count - 1;
    model->forward_passes = survey->calls.passes;
    ARRAY_FOREACH (pass, &survey->passes)
        model->only_trains &= (*pass & PASS_TRAINING) != 0;
    model->evidence = survey->evidence;
    model->roles = survey->roles;
    model->backward_kinds = survey->backward_kinds;
    if (names_work(model))
        take_labels(model);
    stale_models_find(&model->stale, model);
}

void model_deinit(struct model *model)
{
    stale_models_deinit(&model->stale);
    survey_deinit(model->survey);
    free(model->survey);
    labels_deinit(&model->labels);
}

struct walk {
    const struct survey *survey;
    struct step_tracker tracker;
    struct judge judge;
    uint64_t allocations, casts, replays;
    ARRAY(uint8_t) verdicts, roles; /* by slot */
};

static void enter(struct walk *walk, struct event *event, enum place place, uint8_t note)
{
    steps_enter(&walk->tracker, walk->survey, event, place, note);
    if (note & NOTE_STARTS_BACKWARD)
        event->starts = STARTS_BACKWARD;
    else if (note & NOTE_STARTS_PASS)
        event->starts = walk->tracker.pass_flags & PASS_CONTINUES ? STARTS_CALL : STARTS_PASS;
}

static void annotate_replay(struct walk *walk, struct event *event)
{
    if (walk->replays == walk->survey->replays.count)
        return;
    uint8_t note = walk->survey->replays.items[walk->replays++];
    if (note)
        enter(walk, event, note & NOTE_STARTS_PASS ? PLACE_PASS : PLACE_BACKWARD, note);
}

static void annotate_allocation(struct walk *walk, struct event *event)
{
    const struct survey *survey = walk->survey;
    uint64_t allocation = walk->allocations++;
    uint64_t evidence = origin_of(survey->origins, event->stack)->evidence;
    enum place place = place_of(evidence, event->flags);
    bool happens_now = !(event->flags & EVENT_RESTORED);
    event->verdict = VERDICT_NO_EVIDENCE;
    /* A file that is still being written may have more to give than at the first reading. */
    if (allocation < survey->allocations) {
        uint8_t note = *survey_note(survey, allocation);
        event->roles = *survey_roles(survey, allocation);
        if (happens_now)
            enter(walk, event, place, note);
        enum verdict cast_of = VERDICT_NO_EVIDENCE;
        if (event->roles & BLOCK_CAST)
            cast_of = *ARRAY_AT(&walk->verdicts, survey->cast_sources.items[walk->casts++]);
        event->verdict =
            (uint8_t)judge_allocation(&walk->judge, &walk->tracker, event, allocation, cast_of);
        if (happens_now && place == PLACE_OUTSIDE)
            steps_leave(&walk->tracker, evidence, event->verdict);
    }
    *ARRAY_AT(&walk->verdicts, event->slot) = event->verdict;
    *ARRAY_AT(&walk->roles, event->slot) = event->roles;
}

static void walk_batch(void *context, struct event *events, size_t count)
{
    struct walk *walk = context;
    for (struct event *event = events; event < events + count; event++) {
        event->starts = STARTS_NOTHING;
        if (event->kind == EVENT_ALLOC) {
            annotate_allocation(walk, event);
        } else if (event->kind == EVENT_FREE) {
            event->verdict = *ARRAY_AT(&walk->verdicts, event->slot);
            event->roles = *ARRAY_AT(&walk->roles, event->slot);
        } else {
            event->verdict = VERDICT_NO_EVIDENCE;
            if (!(event->flags & EVENT_RESTORED) &&
                (event->kind == EVENT_MARK || event->kind == EVENT_OUT_OF_MEMORY ||
                 event->kind == EVENT_SEGMENT_ADD))
                steps_see_sign(&walk->tracker, walk->survey, event);
            if (event->kind == EVENT_GRAPH && event->bytes == GRAPH_REPLAY)
                annotate_replay(walk, event);
        }
        event->bucket = (uint8_t)verdict_bucket(event->verdict);
        event->step = walk->tracker.step;
        event->phase = (uint8_t)walk->tracker.phase;
    }
}

struct labelled_walk {
    const struct labels *labels;
    struct label_reader reader;
};

static void label_batch(void *context, struct event *events, size_t count)
{
    struct labelled_walk *walk = context;
    for (size_t i = 0; i < count; i++)
        labels_apply(walk->labels, &walk->reader, &events[i]);
}

void model_walk_in_two(const struct model *model, event_consumer *consume_early,
                       event_consumer *consume, void *context)
{
    struct stream stream = {model, .consume_early = consume_early, .consume = consume,
                            .context = context};
    if (names_work(model)) {
        struct labelled_walk walk = {.labels = &model->labels};
        stream.annotate = label_batch;
        stream.annotation = &walk;
        read_events(stream);
        ARRAY_FREE(&walk.reader.verdicts);
        return;
    }
    struct walk walk = {.survey = model->survey};
    judge_init(&walk.judge, model->survey);
    stream.annotate = walk_batch;
    stream.annotation = &walk;
    read_events(stream);
    judge_deinit(&walk.judge);
    ARRAY_FREE(&walk.verdicts);
    ARRAY_FREE(&walk.roles);
}

void model_walk(const struct model *model, event_consumer *consume, void *context)
{
    model_walk_in_two(model, NULL, consume, context);
}

struct narrowing {
    const struct window *window;
    const struct catalog *catalog;
    struct totals_counter counter;
    bool entered;
    uint32_t peak_step;
};

static bool window_holds(const struct window *window, const struct event *event)
{
    return (!window->by_step ||
            (event->step >= window->first_step && event->step <= window->last_step)) &&
           (!window->by_time ||
            (event->time_ns >= window->from_ns && event->time_ns <= window->to_ns));
}

/* Steps and times never fall, so a window is one stretch of events. */
static void narrow_batch(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct narrowing *narrowing = context;
    struct totals *totals = &narrowing->counter.totals;
    for (size_t i = 0; i < count; i++) {
        if (!window_holds(narrowing->window, &events[i]))
            continue;
        if (!narrowing->entered) {
            struct totals_counter fresh;
            totals_init(&fresh, first_index + i, 0);
            *totals = fresh.totals;
            narrowing->entered = true;
        }
        totals->end_event = first_index + i + 1;
    }
    totals_count(&narrowing->counter, narrowing->catalog, events, count, first_index);
    if (narrowing->entered && totals->allocated.event >= first_index)
        narrowing->peak_step = events[totals->allocated.event - first_index].step;
}

bool model_narrow(struct model *model, const struct window *window)
{
    if (!window->by_step && !window->by_time)
        return true;
    struct narrowing narrowing = {.window = window, .catalog = &model->source->catalog};
    totals_init(&narrowing.counter, 0, 0);
    model_walk(model, narrow_batch, &narrowing);
    model->totals = narrowing.counter.totals;
    model->peak_step = narrowing.peak_step;
    model->inventory = peak_inventory(model->source, model->device, &model->totals.allocated);
    return narrowing.entered;
}
