#include "report/analysis/usage/stretches.h"

struct stretch_walk {
    const struct totals *totals;
    struct stretch open;
    stretch_consumer *consume;
    void *context;
};

static void close_stretch(struct stretch_walk *walk, uint64_t end_event, uint64_t end_ns)
{
    walk->open.end_event = end_event;
    walk->open.end_ns = end_ns;
    if (end_event > walk->open.first_event)
        walk->consume(walk->context, &walk->open);
}

static void find_changes(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct stretch_walk *walk = context;
    for (const struct event *event = events; event < events + count; event++) {
        uint64_t index = first_index + (uint64_t)(event - events);
        bool changes = event->step != walk->open.step || event->phase != walk->open.phase;
        if (index < walk->totals->first_event || index >= walk->totals->end_of_work ||
            (!changes && index != walk->totals->first_event))
            continue;
        close_stretch(walk, index, event->time_ns);
        walk->open = (struct stretch){event->step, event->phase, .first_event = index,
                                      .start_ns = event->time_ns};
    }
}

void stretches_walk(const struct model *model, stretch_consumer *consume, void *context)
{
    const struct totals *totals = &model->totals;
    struct stretch_walk walk = {totals, {.first_event = totals->first_event}, consume, context};
    model_walk(model, find_changes, &walk);
    close_stretch(&walk, totals->end_of_work, totals->end_ns);
}
