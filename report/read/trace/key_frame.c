/* A key frame states what is live. The reader gives the events that lead there from what it had,
 * which is none at all unless a gap lies between. */
#include <string.h>

#include "report/read/trace/reading.h"

static struct counters read_counters(const struct reading *reading, struct cursor *fields)
{
    struct counters counters = {.time_ns = 1000 * field_below(fields, INT64_MAX / 1000)};
    counters.settings = field_number(fields, &reading->trace->texts);
    counters.allocated_excess = trace_unzigzag(field_below(fields, 4 * TRACE_MAX_BLOCK));
    counters.reserved_excess = trace_unzigzag(field_below(fields, 4 * TRACE_MAX_BLOCK));
    counters.allocations = field_below(fields, TRACE_MAX_BLOCK);
    /* An older tracer knew fewer layers. */
    for (int layer = 0;
         layer < TRACE_LAYER_COUNT && (layer <= TRACE_LAYER_HOST || cursor_left(fields)); layer++) {
        uint64_t count = field_below(fields, TRACE_MAX_BLOCK);
        if (reading->roles[layer] == ROLE_BLOCK || reading->roles[layer] == ROLE_SEGMENT_AND_BLOCK)
            counters.blocks += count;
    }
    fields->failed |= counters.time_ns < reading->counters.time_ns ||
                      counters.allocations < reading->counters.allocations ||
                      counters.blocks < reading->counters.blocks;
    return counters;
}

/* The blocks come in the order of their allocation. */
static void read_kept(struct reading *reading, struct tables *tables, struct cursor *fields,
                      uint64_t allocations)
{
    size_t count = tables->places.count;
    uint64_t previous = count ? tables->places.items[count - 1].serial : 0;
    struct read_place place = {.site = (uint32_t)field_below(fields, tables->sites.count)};
    place.serial = previous + field_below(fields, allocations - previous);
    place.state = cursor_varint(fields) ? STATE_DEFERRED : STATE_LIVE;
    place.address = read_address(reading, fields);
    place.roles = cursor_left(fields) ? cursor_varint(fields) & TRACE_ROLE_ALL : 0;
    fields->failed |= count >= TRACE_MAX_PLACES || (count && place.serial == previous);
    *ARRAY_PUSH(&tables->places) = place;
}

/* False at damage, and at the end of the stream: a kill can come in the middle. */
static bool read_tables(struct reading *reading, struct tables *tables, uint64_t allocations)
{
    reading->last_address = 0;
    for (;;) {
        if (!cursor_left(&reading->records) &&
            (!reading_load_chunk(reading) || reading->is_after_gap))
            return false;
        uint64_t head = cursor_varint(&reading->records);
        struct cursor fields = record_fields(&reading->records);
        if (head == TRACE_SITE << TRACE_FORM_BITS)
            read_site(reading, tables, &fields);
        else if (head == TRACE_KEPT << TRACE_FORM_BITS)
            read_kept(reading, tables, &fields, allocations);
        else if (is_site_detail(head >> TRACE_FORM_BITS))
            read_site_detail(reading, head >> TRACE_FORM_BITS, &fields);
        if (fields.failed || !head || head % (1 << TRACE_FORM_BITS) != TRACE_FORM_TYPED)
            return false;
        if (head == TRACE_KEY_FRAME_END << TRACE_FORM_BITS)
            return true;
    }
}

/* Drops the empty places and puts the rest in the order of their allocation. Those that the last
 * key frame listed are in order already, and in a long run they are most of them. */
static void sort_places(struct tables *tables)
{
    __typeof__(tables->places) newer = {0};
    size_t count = 0;
    ARRAY_FOREACH (place, &tables->places) {
        if (place->state != STATE_EMPTY && place->serial < tables->allocations)
            tables->places.items[count++] = *place;
        else if (place->state != STATE_EMPTY)
            *ARRAY_PUSH(&newer) = *place;
    }
    ARRAY_SORT_BY(&newer, serial);
    ARRAY_FOREACH (place, &newer)
        tables->places.items[count++] = *place;
    tables->places.count = count;
    ARRAY_FREE(&newer);
}

static bool is_same_block(const struct tables *old, const struct read_place *before,
                          const struct tables *new, const struct read_place *after)
{
    const struct read_site *first = &old->sites.items[before->site];
    const struct read_site *second = &new->sites.items[after->site];
    return before->address == after->address && before->state <= after->state &&
           first->role == second->role &&
           !memcmp(first, second, offsetof(struct read_site, successor));
}

/* Frees what is gone, the newest first so that blocks go before their segments. Returns, for each
 * new place, the state that its block is in by the events so far. */
static uint8_t *retire_missing(struct reading *reading, struct tables *new)
{
    struct tables *old = &reading->tables;
    uint8_t *states = xcalloc(new->places.count + 1, 1);
    sort_places(old);
    size_t next = new->places.count;
    for (size_t i = old->places.count; i-- > 0;) {
        struct read_place *place = &old->places.items[i];
        while (next > 0 && new->places.items[next - 1].serial > place->serial)
            next--;
        struct read_place *kept = next ? &new->places.items[next - 1] : NULL;
        if (kept && kept->serial == place->serial && is_same_block(old, place, new, kept)) {
            kept->slot = place->slot;
            states[--next] = (uint8_t)place->state;
        } else {
            (place->state == STATE_LIVE ? queue_free : queue_completed)(
                reading, place, &old->sites.items[place->site], EVENT_RESTORED);
        }
    }
    return states;
}

/* Deferred frees come first, and one by one, so that the way there passes no false peak. */
static void restore_new(struct reading *reading, struct tables *new, uint8_t *states)
{
    for (size_t i = 0; i < new->places.count; i++) {
        struct read_place *place = &new->places.items[i];
        if (states[i] == STATE_LIVE && place->state == STATE_DEFERRED)
            queue_free(reading, place, &new->sites.items[place->site],
                       EVENT_RESTORED | EVENT_DEFERRED);
    }
    for (size_t i = 0; i < new->places.count; i++) {
        struct read_place *place = &new->places.items[i];
        const struct read_site *site = &new->sites.items[place->site];
        bool is_deferred = place->state == STATE_DEFERRED;
        if (states[i] == STATE_EMPTY)
            queue_alloc(reading, place, site, EVENT_RESTORED);
        if (states[i] == STATE_EMPTY && is_deferred)
            queue_free(reading, place, site, EVENT_RESTORED | EVENT_DEFERRED);
    }
}

static void restore_roles(struct reading *reading, const struct tables *tables)
{
    ARRAY_FOREACH (place, &tables->places)
        if (place->roles)
            queue_observation(reading, EVENT_ROLE, place, &tables->sites.items[place->site],
                              place->roles, EVENT_RESTORED);
}

static void move_to(struct reading *reading, struct tables *tables, struct counters counters,
                    bool is_after_gap)
{
    struct counters before = reading->counters;
    reading->counters.time_ns = counters.time_ns;
    reading->thread = reading->flags = reading->backward = 0;
    reading->free_stack = 0;
    reading->previous_site = NO_SITE;
    if (is_after_gap)
        queue_event(reading, EVENT_GAP, 0)->bytes = counters.blocks - before.blocks;
    if (counters.settings != before.settings)
        queue_event(reading, EVENT_SETTINGS, EVENT_RESTORED)->text = counters.settings;
    AUTO_FREE uint8_t *states = retire_missing(reading, tables);
    restore_new(reading, tables, states);
    reading->counters = counters;
    if (is_after_gap && (before.allocated_excess || before.reserved_excess ||
                         counters.allocated_excess || counters.reserved_excess))
        queue_totals(reading, EVENT_RESTORED);
    if (is_after_gap)
        restore_roles(reading, tables);
}

static bool is_sum_sane(const struct tables *tables)
{
    uint64_t sum = 0;
    ARRAY_FOREACH (place, &tables->places)
        if ((sum += tables->sites.items[place->site].bytes) > 64 * TRACE_MAX_BLOCK)
            return false;
    return true;
}

void read_key_frame(struct reading *reading, struct cursor *fields)
{
    struct counters counters = read_counters(reading, fields);
    bool is_after_gap = reading->is_after_gap;
    reading->is_after_gap = false;
    struct tables tables = {.allocations = counters.allocations};
    if (!fields->failed && read_tables(reading, &tables, counters.allocations) &&
        is_sum_sane(&tables)) {
        move_to(reading, &tables, counters, is_after_gap);
        struct tables old = reading->tables;
        reading->tables = tables;
        tables = old;
    } else {
        fields->failed = !reading->has_ended;
    }
    ARRAY_FREE(&tables.sites);
    ARRAY_FREE(&tables.places);
}
