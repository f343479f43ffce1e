#include "report/analysis/usage/timeline.h"

struct timeline_walk {
    struct timelines timelines;
    const struct totals *totals;
    struct live_totals live;
};

void timeline_merge_rows(struct level_mark *row, const struct level_mark *later)
{
    uint64_t reserved = later->reserved > row->reserved ? later->reserved : row->reserved;
    if (later->allocated > row->allocated)
        *row = *later;
    row->reserved = reserved;
}

static void halve(struct timeline *timeline)
{
    struct level_mark *rows = timeline->rows.items;
    timeline->rows.count /= 2;
    for (size_t i = 0; i < timeline->rows.count; i++) {
        rows[i] = rows[2 * i];
        timeline_merge_rows(&rows[i], &rows[2 * i + 1]);
    }
    timeline->events_per_row *= 2;
}

static inline void timeline_add(struct timeline *timeline, const struct live_totals *live,
                                const struct event *event, uint64_t index)
{
    if (!timeline->rows.count || timeline->events_in_last_row == timeline->events_per_row) {
        if (timeline->rows.count == TIMELINE_MOST_ROWS)
            halve(timeline);
        *ARRAY_PUSH(&timeline->rows) = live_totals_mark(live, event, index);
        timeline->events_in_last_row = 1;
        return;
    }
    timeline->events_in_last_row++;
    struct level_mark *row = &timeline->rows.items[timeline->rows.count - 1];
    if (live->ledger.allocated > row->allocated || live->ledger.reserved > row->reserved) {
        struct level_mark mark = live_totals_mark(live, event, index);
        timeline_merge_rows(row, &mark);
    }
}

static void *start(struct device_report *device)
{
    struct timeline_walk *walk = xcalloc(1, sizeof *walk);
    const struct window *window = &device->request->window;
    uint32_t step = device->model.peak_step > 2 ? device->model.peak_step : 2;
    if (window->by_step && step > window->last_step)
        step = window->last_step;
    walk->timelines.step_number = step < device->model.steps ? step : device->model.steps;
    walk->timelines.run.events_per_row = walk->timelines.step.events_per_row = 1;
    walk->totals = &device->model.totals;
    return walk;
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct timeline_walk *walk = state;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        uint64_t index = first_index + i;
        live_totals_apply(&walk->live, event);
        /* The frees of an orderly exit would fill much of a short run's chart. */
        if (index < walk->totals->first_event || index >= walk->totals->end_of_work)
            continue;
        /* What is being restored never stood half-way, and only its last state is real. */
        if (event->flags & EVENT_RESTORED && i + 1 < count &&
            events[i + 1].flags & EVENT_RESTORED && index != walk->totals->allocated.event)
            continue;
        timeline_add(&walk->timelines.run, &walk->live, event, index);
        if (event->step && event->step == walk->timelines.step_number)
            timeline_add(&walk->timelines.step, &walk->live, event, index);
    }
}

static void finish(void *state, struct device_report *device)
{
    struct timeline_walk *walk = state;
    device->timelines = xcalloc(1, sizeof *device->timelines);
    *device->timelines = walk->timelines;
    free(walk);
}

static void release(struct device_report *device)
{
    ARRAY_FREE(&device->timelines->run.rows);
    ARRAY_FREE(&device->timelines->step.rows);
    free(device->timelines);
}

const struct analysis timeline_analysis = {start, consume, finish, release};
