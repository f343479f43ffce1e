#include "report/analysis/usage/timeline.h"

#include <string.h>

#include "report/analysis/usage/due.h"
#include "report/model/device_ledger.h"
#include "report/model/step_levels.h"

#define MOST_EVEN_ROWS 2048
#define MOST_INCIDENTS 200
#define CLOSE_UPS 3
#define STEPS_IN_CLOSE_UP 2

void timeline_merge_rows(struct timeline_row *row, const struct timeline_row *later)
{
    struct timeline_row merged = later->mark.allocated > row->mark.allocated ? *later : *row;
    merged.first_event = row->first_event;
    merged.mark.reserved = MAX(row->mark.reserved, later->mark.reserved);
    merged.mark.asleep = MAX(row->mark.asleep, later->mark.asleep);
    *row = merged;
}

void timeline_halve(struct timeline *timeline)
{
    struct timeline_row *rows = timeline->rows.items;
    for (size_t i = 0; i < timeline->rows.count; i++) {
        if (i % 2)
            timeline_merge_rows(&rows[i / 2], &rows[i]);
        else
            rows[i / 2] = rows[i];
    }
    timeline->rows.count -= timeline->rows.count / 2;
}

void timeline_deinit(struct timeline *timeline)
{
    ARRAY_FREE(&timeline->rows);
    ARRAY_FREE(&timeline->incidents);
    ARRAY_FREE(&timeline->held);
    ARRAY_FREE(&timeline->sources);
}

static inline bool is_incident(const struct event *event)
{
    return is_failure(event) || event->kind == EVENT_GAP;
}

/* Finds the states that really stood. Each is known to have only once the next event is there. */
struct states {
    const struct totals *totals;
    struct live_totals live;
    struct due due;
    struct event last; /* of the batch before */
};

typedef void state_consumer(void *walk, const struct event *event, uint64_t index);

/* The frees of an orderly exit are left out: they would fill much of a short run's chart. */
static inline void feed(struct states *states, const struct event *events, size_t count,
                        uint64_t first_index, state_consumer *consume, void *walk)
{
    const struct totals *totals = states->totals;
    const struct event *previous = &states->last;
    for (size_t i = 0; i < count; previous = &events[i++]) {
        uint64_t index = first_index + i - 1;
        bool is_superseded =
            events[i].kind == EVENT_TOTALS || previous->flags & events[i].flags & EVENT_RESTORED;
        if (totals_hold(totals, index) &&
            (is_incident(previous) ||
             (index < totals->end_of_work && (!is_superseded || index == totals->allocated.event))))
            consume(walk, previous, index);
        live_totals_apply(&states->live, &events[i]);
        ARRAY_EXPECT(&states->due.blocks, slot_ahead(&events[i], events + count, EVENTS_AHEAD));
        due_apply(&states->due, &events[i]);
    }
    states->last = *previous;
}

static inline void add_state(struct timeline *timeline, const struct states *states,
                             const struct event *event, uint64_t index, bool opens_row)
{
    if (is_incident(event)) {
        timeline->incidents.count -= timeline->incidents.count == MOST_INCIDENTS;
        *ARRAY_PUSH(&timeline->incidents) = (struct incident){*event, index};
    }
    if (index >= states->totals->end_of_work)
        return;
    const struct ledger *now = &states->live.ledger;
    struct timeline_row *last = opens_row ? NULL : &timeline->rows.items[timeline->rows.count - 1];
    if (!opens_row && now->allocated <= last->mark.allocated &&
        now->reserved <= last->mark.reserved && now->asleep <= last->mark.asleep)
        return;
    struct timeline_row row = {live_totals_mark(&states->live, event, index), .first_event = index};
    memcpy(row.due, states->due.buckets, sizeof row.due);
    if (!opens_row)
        timeline_merge_rows(last, &row);
    else
        *ARRAY_PUSH(&timeline->rows) = row;
}

struct close_up_walk {
    struct states states;
    struct timeline timeline;
    uint64_t close_ups[CLOSE_UPS]; /* their first events, rising */
    uint64_t close_up_events, fine, coarse;
    uint64_t row_end;
};

static uint64_t end_of_row(const struct close_up_walk *walk, uint64_t first)
{
    for (int i = 0; i < CLOSE_UPS; i++) {
        if (first < walk->close_ups[i])
            return first + walk->coarse < walk->close_ups[i] ? first + walk->coarse
                                                             : walk->close_ups[i];
        if (first < walk->close_ups[i] + walk->close_up_events)
            return first + walk->fine;
    }
    return first + walk->coarse;
}

static void add_close_up(void *context, const struct event *event, uint64_t index)
{
    struct close_up_walk *walk = context;
    add_state(&walk->timeline, &walk->states, event, index, index >= walk->row_end);
    if (index >= walk->row_end)
        walk->row_end = end_of_row(walk, index);
}

static void feed_close_ups(void *walk, const struct event *events, size_t count,
                           uint64_t first_index)
{
    feed(&((struct close_up_walk *)walk)->states, events, count, first_index, add_close_up, walk);
}

struct timeline timeline_with_close_ups(const struct device_report *device, size_t most_rows)
{
    const struct model *model = &device->model;
    const struct totals *totals = &model->totals;
    uint64_t first = totals->first_event;
    uint64_t events = less_or_zero(totals->end_of_work, first);
    uint64_t close_up =
        MIN(events, model->steps ? STEPS_IN_CLOSE_UP * model->events / model->steps : 0);
    struct close_up_walk walk = {
        .states = {totals, .due.model = &device->model},
        .close_ups = {first, first, totals->end_of_work - close_up},
        .close_up_events = close_up,
        .coarse = events <= most_rows ? 1 : 2 * events / most_rows + 1,
    };
    walk.fine = MIN(walk.coarse, 2 * CLOSE_UPS * close_up / most_rows + 1);
    walk.close_ups[1] =
        MIN(MAX(first, less_or_zero(totals->allocated.event, close_up / 2)), walk.close_ups[2]);
    model_walk(model, feed_close_ups, &walk);
    feed_close_ups(&walk, &(struct event){0}, 1, model->events);
    due_deinit(&walk.states.due);
    return walk.timeline;
}

struct even_walk {
    struct states states;
    struct timelines timelines;
    struct spacing {
        uint64_t doublings, left; /* states that the last row still takes */
    } run, step;
};

static inline void add_evenly(struct timeline *timeline, struct spacing *spacing,
                              const struct states *states, const struct event *event,
                              uint64_t index)
{
    bool opens_row = !spacing->left && index < states->totals->end_of_work;
    if (opens_row && timeline->rows.count == MOST_EVEN_ROWS) {
        timeline_halve(timeline);
        spacing->doublings++;
    }
    spacing->left = less_or_zero(opens_row ? UINT64_C(1) << spacing->doublings : spacing->left, 1);
    add_state(timeline, states, event, index, opens_row);
}

static inline void add_even(void *context, const struct event *event, uint64_t index)
{
    struct even_walk *walk = context;
    add_evenly(&walk->timelines.run, &walk->run, &walk->states, event, index);
    if (event->step && event->step == walk->timelines.step_number)
        add_evenly(&walk->timelines.step, &walk->step, &walk->states, event, index);
}

static bool start(void *state, struct device_report *device)
{
    struct even_walk *walk = state;
    const struct window *window = &device->request->window;
    uint32_t step =
        MAX(device->model.peak_step, model_only_generates(&device->model) ? 1 : FIRST_STEADY_STEP);
    walk->timelines.step_number =
        MIN(window->by_step ? MIN(step, window->last_step) : step, device->model.steps);
    walk->states.totals = &device->model.totals;
    walk->states.due.model = &device->model;
    return true;
}

static void consume(void *walk, const struct event *events, size_t count, uint64_t first_index)
{
    feed(&((struct even_walk *)walk)->states, events, count, first_index, add_even, walk);
}

static void finish(void *state, struct device_report *device)
{
    struct even_walk *walk = state;
    consume(walk, &(struct event){0}, 1, device->model.events);
    due_deinit(&walk->states.due);
    device->timelines = &walk->timelines;
}

static void release(struct device_report *device)
{
    timeline_deinit(&device->timelines->run);
    timeline_deinit(&device->timelines->step);
}

const struct analysis timeline_analysis = {sizeof(struct even_walk), start, consume, finish,
                                           release};
