/* Which lines allocated what is live in each row of a timeline. */
#include "report/analysis/usage/timeline.h"

struct site_walk {
    struct timeline *timeline;
    const struct origins *origins;
    struct intern_table sites;
    uint32_t *site_of_stack;    /* these two: a number plus one, or 0 before the first sight */
    ARRAY(uint32_t) source_ids; /* by site and bucket */
    ARRAY(uint64_t) bytes;      /* by source */
    size_t next_row, sources_per_row;
};

static uint32_t source_of(struct site_walk *walk, const struct event *event)
{
    uint32_t *site = &walk->site_of_stack[event->stack];
    if (!*site) {
        struct call_site call = call_site_of(walk->origins, event->stack);
        struct line_key key[] = {line_key(call.line), {call.inner->file, NULL, call.inner->line}};
        *site = intern(&walk->sites, &key, sizeof key).id + 1;
    }
    uint32_t *id = ARRAY_AT(&walk->source_ids, (size_t)*site * BUCKET_COUNT + event->bucket);
    if (!*id) {
        *ARRAY_PUSH(&walk->timeline->sources) = (struct row_source){event->stack, event->bucket};
        *id = (uint32_t)walk->timeline->sources.count;
    }
    return *id - 1;
}

static void list_sources(struct site_walk *walk, struct timeline_row *row)
{
    struct timeline *timeline = walk->timeline;
    row->first_held = timeline->held.count;
    for (uint32_t source = 0; source < walk->bytes.count; source++) {
        uint64_t bytes = walk->bytes.items[source];
        if (!bytes)
            continue;
        if (row->held_count < walk->sources_per_row) {
            ARRAY_PUSH(&timeline->held);
            row->held_count++;
        }
        struct held *list = &timeline->held.items[row->first_held];
        size_t place = row->held_count - 1;
        if (bytes <= list[place].bytes)
            continue;
        for (; place && list[place - 1].bytes < bytes; place--)
            list[place] = list[place - 1];
        list[place] = (struct held){source, bytes};
    }
}

static void fill_sources(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct site_walk *walk = context;
    struct timeline *timeline = walk->timeline;
    for (size_t i = 0; i < count && walk->next_row < timeline->rows.count; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_ALLOC)
            *ARRAY_AT(&walk->bytes, source_of(walk, event)) += event->bytes;
        else if (event->kind == EVENT_FREE)
            *ARRAY_AT(&walk->bytes, source_of(walk, event)) -= event->bytes;
        if (timeline->rows.items[walk->next_row].mark.event == first_index + i)
            list_sources(walk, &timeline->rows.items[walk->next_row++]);
    }
}

void timeline_add_sources(struct timeline *timeline, const struct device_report *device,
                          size_t sources_per_row)
{
    AUTO_FREE uint32_t *site_of_stack = xcalloc(device->catalog->stacks.count, sizeof(uint32_t));
    struct site_walk walk = {timeline, device->origins, .site_of_stack = site_of_stack,
                             .sources_per_row = sources_per_row};
    model_walk(&device->model, fill_sources, &walk);
    intern_deinit(&walk.sites);
    ARRAY_FREE(&walk.source_ids);
    ARRAY_FREE(&walk.bytes);
}
