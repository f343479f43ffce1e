#include "report/analysis/usage/chronicle.h"

#include "report/analysis/usage/timeline.h"

#define MOST_INCIDENTS 200
#define CLOSE_UPS 3
#define STEPS_IN_CLOSE_UP 2

struct row_walk {
    struct chronicle *chronicle;
    const struct totals *totals;
    struct live_totals live;
    uint64_t close_ups[CLOSE_UPS]; /* their first events, rising */
    uint64_t close_up_events, fine, coarse;
    uint64_t row_end;
};

static uint64_t end_of_row(const struct row_walk *walk, uint64_t first)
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

static void note_incident(struct chronicle *chronicle, const struct event *event, uint64_t index)
{
    if (chronicle->incidents.count == MOST_INCIDENTS)
        chronicle->incidents.count--;
    *ARRAY_PUSH(&chronicle->incidents) = (struct incident){*event, index};
}

/* The state after an event never stood where the next one corrects it or goes on restoring. */
static bool is_superseded(const struct event *event)
{
    return event[1].kind == EVENT_TOTALS || event[0].flags & event[1].flags & EVENT_RESTORED;
}

static void fill_rows(void *context, const struct event *events, size_t count, uint64_t first_index)
{
    struct row_walk *walk = context;
    struct chronicle *chronicle = walk->chronicle;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        uint64_t index = first_index + i;
        live_totals_apply(&walk->live, event);
        if (!totals_hold(walk->totals, index))
            continue;
        if (event->kind == EVENT_OUT_OF_MEMORY || event->kind == EVENT_CUDA_REFUSED ||
            event->kind == EVENT_GAP)
            note_incident(chronicle, event, index);
        bool is_peak =
            index == walk->totals->allocated.event || index == walk->totals->reserved.event;
        if (index >= chronicle->end_event || (i + 1 < count && is_superseded(event) && !is_peak))
            continue;
        if (index >= walk->row_end) {
            *ARRAY_PUSH(&chronicle->rows) = (struct chronicle_row){
                .mark = live_totals_mark(&walk->live, event, index), .first_event = index};
            walk->row_end = end_of_row(walk, index);
            continue;
        }
        struct level_mark *row = &chronicle->rows.items[chronicle->rows.count - 1].mark;
        if (walk->live.ledger.allocated > row->allocated ||
            walk->live.ledger.reserved > row->reserved) {
            struct level_mark mark = live_totals_mark(&walk->live, event, index);
            timeline_merge_rows(row, &mark);
        }
    }
}

static void add_rows(struct chronicle *chronicle, const struct device_report *device,
                     size_t most_rows)
{
    const struct model *model = &device->model;
    const struct totals *totals = &model->totals;
    uint64_t first = totals->first_event;
    uint64_t events = chronicle->end_event - first;
    uint64_t close_up = model->steps ? STEPS_IN_CLOSE_UP * model->events / model->steps : 0;
    close_up = close_up < events ? close_up : events;
    struct row_walk walk = {
        .chronicle = chronicle,
        .totals = totals,
        .close_ups = {first, first, chronicle->end_event - close_up},
        .close_up_events = close_up,
        .coarse = events <= most_rows ? 1 : 2 * events / most_rows + 1,
        .fine = 2 * CLOSE_UPS * close_up / most_rows + 1,
    };
    if (walk.fine > walk.coarse)
        walk.fine = walk.coarse;
    if (totals->allocated.event > first + close_up / 2)
        walk.close_ups[1] = totals->allocated.event - close_up / 2;
    if (walk.close_ups[1] > walk.close_ups[2])
        walk.close_ups[1] = walk.close_ups[2];
    model_walk(model, fill_rows, &walk);
}

struct holder_walk {
    struct chronicle *chronicle;
    const struct origins *origins;
    struct intern_table sites;
    uint32_t *site_of_stack;    /* these two: a number plus one, or 0 before the first sight */
    ARRAY(uint32_t) holder_ids; /* by site and bucket */
    ARRAY(uint64_t) bytes;      /* by holder */
    size_t next_row, holders_per_row;
};

static uint32_t holder_of(struct holder_walk *walk, const struct event *event)
{
    uint32_t *site = &walk->site_of_stack[event->stack];
    if (!*site) {
        struct call_site call = call_site_of(walk->origins, event->stack);
        const struct {
            const char *file, *function, *inner_file;
            uint32_t line, inner_line;
        } key = {call.line->file, call.line->function, call.inner->file, call.line->line,
                 call.inner->line};
        *site = intern(&walk->sites, &key, sizeof key).id + 1;
    }
    uint32_t *id = ARRAY_AT(&walk->holder_ids, (size_t)*site * BUCKET_COUNT + event->bucket);
    if (!*id) {
        *ARRAY_PUSH(&walk->chronicle->holders) = (struct holder){event->stack, event->bucket};
        *id = (uint32_t)walk->chronicle->holders.count;
    }
    return *id - 1;
}

static void list_holders(struct holder_walk *walk, struct chronicle_row *row)
{
    struct chronicle *chronicle = walk->chronicle;
    row->first_held = chronicle->held.count;
    for (uint32_t holder = 0; holder < walk->bytes.count; holder++) {
        uint64_t bytes = walk->bytes.items[holder];
        if (!bytes)
            continue;
        if (row->held_count < walk->holders_per_row) {
            ARRAY_PUSH(&chronicle->held);
            row->held_count++;
        }
        struct held *list = &chronicle->held.items[row->first_held];
        size_t place = row->held_count - 1;
        if (bytes <= list[place].bytes)
            continue;
        for (; place && list[place - 1].bytes < bytes; place--)
            list[place] = list[place - 1];
        list[place] = (struct held){holder, bytes};
    }
}

static void fill_holders(void *context, const struct event *events, size_t count,
                         uint64_t first_index)
{
    struct holder_walk *walk = context;
    struct chronicle *chronicle = walk->chronicle;
    for (size_t i = 0; i < count && walk->next_row < chronicle->rows.count; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_ALLOC)
            *ARRAY_AT(&walk->bytes, holder_of(walk, event)) += event->bytes;
        else if (event->kind == EVENT_FREE)
            *ARRAY_AT(&walk->bytes, holder_of(walk, event)) -= event->bytes;
        if (chronicle->rows.items[walk->next_row].mark.event == first_index + i)
            list_holders(walk, &chronicle->rows.items[walk->next_row++]);
    }
}

struct chronicle chronicle_of(const struct device_report *device, size_t most_rows,
                              size_t holders_per_row)
{
    const struct totals *totals = &device->model.totals;
    /* The frees of an orderly exit would fill much of a short run's chart. */
    struct chronicle chronicle = {.end_event = totals->end_of_work};
    if (chronicle.end_event <= totals->first_event)
        return chronicle;
    add_rows(&chronicle, device, most_rows);
    if (!holders_per_row)
        return chronicle;
    struct holder_walk walk = {
        .chronicle = &chronicle,
        .origins = device->origins,
        .site_of_stack = xcalloc(device->catalog->stacks.count, sizeof(uint32_t)),
        .holders_per_row = holders_per_row,
    };
    model_walk(&device->model, fill_holders, &walk);
    intern_deinit(&walk.sites);
    free(walk.site_of_stack);
    ARRAY_FREE(&walk.holder_ids);
    ARRAY_FREE(&walk.bytes);
    return chronicle;
}

void chronicle_deinit(struct chronicle *chronicle)
{
    ARRAY_FREE(&chronicle->rows);
    ARRAY_FREE(&chronicle->held);
    ARRAY_FREE(&chronicle->holders);
    ARRAY_FREE(&chronicle->incidents);
}
