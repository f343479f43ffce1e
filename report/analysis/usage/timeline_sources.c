/* Which lines allocated what is live in each row of a timeline. */
#include "report/analysis/usage/timeline.h"

/* A row passes over this many sources at once where none of them can be among its largest. */
#define GROUP 64

struct tracked_source {
    struct row_source source;
    uint64_t bytes;
    uint32_t listed; /* its number in the timeline plus one, once a row has named it */
};

struct site_walk {
    struct timeline *timeline;
    const struct origins *origins;
    struct intern_table sites;
    uint32_t *site_of_stack;    /* these two: a number plus one, or 0 before the first sight */
    ARRAY(uint32_t) source_ids; /* by site and bucket */
    ARRAY(struct tracked_source) sources;
    ARRAY(uint64_t) ceilings; /* by group: none of its sources has more */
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
        ARRAY_PUSH(&walk->sources)->source = (struct row_source){event->stack, event->bucket};
        *id = (uint32_t)walk->sources.count;
    }
    return *id - 1;
}

/* What a source must exceed to enter the row's list. */
static uint64_t bar_of(const struct site_walk *walk, const struct timeline_row *row)
{
    return row->held_count < walk->sources_per_row
               ? 0
               : walk->timeline->held.items[row->first_held + row->held_count - 1].bytes;
}

static void enter_row(struct site_walk *walk, struct timeline_row *row, struct held held)
{
    if (row->held_count < walk->sources_per_row) {
        ARRAY_PUSH(&walk->timeline->held);
        row->held_count++;
    }
    struct held *list = &walk->timeline->held.items[row->first_held];
    size_t place = row->held_count - 1;
    for (; place && list[place - 1].bytes < held.bytes; place--)
        list[place] = list[place - 1];
    list[place] = held;
}

static void list_sources(struct site_walk *walk, struct timeline_row *row)
{
    struct timeline *timeline = walk->timeline;
    row->first_held = timeline->held.count;
    for (uint32_t group = 0; group < walk->ceilings.count; group++) {
        uint64_t *ceiling = &walk->ceilings.items[group];
        if (*ceiling <= bar_of(walk, row))
            continue;
        *ceiling = 0;
        for (uint32_t id = group * GROUP; id < MIN(walk->sources.count, (group + 1) * GROUP);
             id++) {
            uint64_t bytes = walk->sources.items[id].bytes;
            *ceiling = MAX(*ceiling, bytes);
            if (bytes > bar_of(walk, row))
                enter_row(walk, row, (struct held){id, bytes});
        }
    }
    for (size_t i = row->first_held; i < timeline->held.count; i++) {
        struct tracked_source *tracked = &walk->sources.items[timeline->held.items[i].source];
        if (!tracked->listed) {
            *ARRAY_PUSH(&timeline->sources) = tracked->source;
            tracked->listed = (uint32_t)timeline->sources.count;
        }
        timeline->held.items[i].source = tracked->listed - 1;
    }
}

static void fill_sources(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct site_walk *walk = context;
    struct timeline *timeline = walk->timeline;
    for (size_t i = 0; i < count && walk->next_row < timeline->rows.count; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE) {
            uint32_t id = source_of(walk, event);
            uint64_t *bytes = &walk->sources.items[id].bytes;
            uint64_t *ceiling = ARRAY_AT(&walk->ceilings, id / GROUP);
            *bytes += event->kind == EVENT_ALLOC ? event->bytes : -event->bytes;
            *ceiling = MAX(*ceiling, *bytes);
        }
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
    ARRAY_FREE(&walk.sources);
    ARRAY_FREE(&walk.ceilings);
}
