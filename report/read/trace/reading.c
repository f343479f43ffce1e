/* The loop over a device's records, and the two kinds that are nearly all of them. */
#include "report/read/trace/reading.h"

#include <string.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
/* Keeps sums of sizes far from overflow. */
#define MAX_LIVE_BYTES (UINT64_C(1) << 56)

static void assign_roles(struct reading *reading)
{
    enum role *roles = reading->roles;
    for (int layer = 0; layer < TRACE_LAYER_COUNT; layer++)
        roles[layer] = ROLE_OUTSIDE;
    const struct framework *shown = reading->framework, *uncached = reading->trace->uncached;
    bool shows_all = !shown->name && !uncached;
    roles[TRACE_LAYER_CUDA] = shows_all ? ROLE_SEGMENT_AND_BLOCK : ROLE_OUTSIDE;
    roles[TRACE_LAYER_ASLEEP] = ROLE_ASLEEP;
    FOR_EACH_FRAMEWORK (framework) {
        roles[framework->tensors] = framework == shown ? ROLE_BLOCK : ROLE_HIDDEN;
        if (framework == shown)
            roles[framework->segments] = ROLE_SEGMENT;
        else if (shows_all || (!shown->name && framework == uncached))
            roles[framework->segments] = ROLE_SEGMENT_AND_BLOCK;
    }
}

void *reading_start(struct source *source, size_t device)
{
    struct trace *trace = source->state;
    const struct device_info *info = &source->devices.items[device];
    chunks_secure(source, info->index);
    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading = (struct reading){
        .previous_site = NO_SITE,
        .source = source,
        .trace = trace,
        .chunks = &trace->streams[TRACE_STREAM_OF_DEVICE(info->index)],
        .buffer = xcalloc(1, trace->header.chunk_size),
        .details = &trace->devices[info->index].details,
        .framework = info->framework,
    };
    reading->records = cursor_over(reading->buffer, 0);
    assign_roles(reading);
    return reading;
}

void reading_stop(void *state)
{
    struct reading *reading = state;
    ARRAY_FREE(&reading->tables.sites);
    ARRAY_FREE(&reading->tables.places);
    ARRAY_FREE(&reading->free_slots);
    ARRAY_FREE(&reading->queue);
    free(reading->buffer);
    free(reading);
}

double reading_progress(const void *state)
{
    const struct reading *reading = state;
    return reading->has_ended ? 1
                              : (double)reading->next_chunk / (double)(reading->chunks->count + 1);
}

static void end_in_damage(struct reading *reading)
{
    reading->has_ended = true;
    __atomic_store_n(&reading->source->run.cut, true, __ATOMIC_RELAXED);
    __atomic_store_n(&reading->source->run.complete, false, __ATOMIC_RELAXED);
}

bool reading_load_chunk(struct reading *reading)
{
    const struct chunk *chunks = reading->chunks->items;
    size_t count = reading->chunks->count;
    size_t next = reading->next_chunk;
    if (next == count) {
        reading->has_ended = true;
        return false;
    }
    if (chunks[next].header.sequence != (next ? chunks[next - 1].header.sequence + 1 : 0)) {
        reading->is_after_gap = true;
        while (next < count && !(chunks[next].header.flags & TRACE_CHUNK_STARTS_EPOCH))
            next++;
    }
    reading->next_chunk = next + 1;
    if (next == count ||
        !chunk_load(reading->source, &chunks[next], reading->buffer, &reading->records) ||
        (reading->is_after_gap && *reading->records.at != TRACE_KEY_FRAME << TRACE_FORM_BITS))
        end_in_damage(reading);
    return !reading->has_ended;
}

uint64_t read_address(struct reading *reading, struct cursor *cursor)
{
    uint64_t field = cursor_varint(cursor);
    if (field == TRACE_ADDRESS_WHOLE)
        reading->last_address = cursor_varint(cursor);
    else
        reading->last_address += (uint64_t)trace_unzigzag(field >> 1) * TRACE_ADDRESS_UNIT;
    cursor->failed |= reading->last_address >> 62 != 0;
    return reading->last_address;
}

/* cursor_varint(), without a branch on whether the value takes one byte or two. */
static inline uint64_t short_varint(struct cursor *cursor)
{
    if (LIKELY(cursor_left(cursor) >= 2 && !(cursor->at[0] & cursor->at[1] & 0x80))) {
        uint64_t first = cursor->at[0];
        uint64_t is_long = first >> 7;
        uint64_t value = (first & 0x7f) | (((uint64_t)cursor->at[1] << 7) & -is_long);
        cursor->at += 1 + is_long;
        return value;
    }
    return cursor_varint(cursor);
}

static inline bool advance_clock(struct reading *reading, struct cursor *records)
{
    uint64_t microseconds = short_varint(records);
    uint64_t before = reading->counters.time_ns;
    uint64_t after = before + microseconds * 1000;
    if (records->failed || microseconds >> 52 || after >> 63)
        return false;
    reading->counters.time_ns = after;
    return true;
}

/* These return the place, or NULL for a record that makes no sense. */
static inline struct read_place *read_free(struct reading *reading, struct cursor *records,
                                           uint64_t number)
{
    if (number >= reading->tables.places.count || !advance_clock(reading, records))
        return NULL;
    struct read_place *place = &reading->tables.places.items[number];
    return place->state == STATE_LIVE ? place : NULL;
}

static inline struct read_place *read_alloc(struct reading *reading, struct cursor *records,
                                            uint64_t number, bool has_site)
{
    struct tables *tables = &reading->tables;
    uint32_t no_successor = NO_SITE;
    uint32_t *successor = LIKELY(reading->previous_site != NO_SITE)
                              ? &tables->sites.items[reading->previous_site].successor
                              : &no_successor;
    uint64_t site = has_site ? short_varint(records) : *successor;
    if (site >= tables->sites.count)
        return NULL;
    reading->previous_site = *successor = (uint32_t)site;
    if (!LIKELY(number < tables->places.count)) {
        if (number > tables->places.count || number >= TRACE_MAX_PLACES)
            return NULL;
        struct cursor rest = *records; /* so that `records` can stay in registers */
        ARRAY_PUSH(&tables->places)->address = read_address(reading, &rest);
        *records = rest;
    }
    struct read_place *place = &tables->places.items[number];
    if (place->state != STATE_EMPTY || (reading->allocated | reading->reserved) >= MAX_LIVE_BYTES ||
        !advance_clock(reading, records))
        return NULL;
    place->site = (uint32_t)site;
    place->serial = reading->counters.allocations++;
    return place;
}

static void read_other(struct reading *reading, uint64_t type)
{
    struct cursor fields = record_fields(&reading->records);
    if (!fields.failed)
        read_typed_record(reading, type, &fields);
    if (fields.failed)
        end_in_damage(reading);
}

/* Reads records into `events` until it is full or the chunk ends, or up to one of another kind. */
static size_t read_records(struct reading *reading, struct event *events, size_t capacity)
{
    struct cursor records = reading->records;
    bool is_queue_empty = !reading->queue.count;
    size_t count = 0;
    while (count < capacity && cursor_left(&records)) {
        uint64_t head = short_varint(&records);
        uint64_t number = head >> TRACE_FORM_BITS;
        enum trace_form form = head & ((1 << TRACE_FORM_BITS) - 1);
        /* Where sizes never repeat, each allocation has a new site. */
        if (head == TRACE_SITE << TRACE_FORM_BITS) {
            struct cursor fields = record_fields(&records);
            if (!fields.failed)
                read_site(reading, &reading->tables, &fields);
            if (LIKELY(!fields.failed))
                continue;
            end_in_damage(reading);
            break;
        }
        if (!LIKELY(form != TRACE_FORM_TYPED)) {
            reading->records = records;
            read_other(reading, number);
            return count;
        }
        struct read_place *place = form == TRACE_FORM_FREE ? read_free(reading, &records, number)
                                                           : read_alloc(reading, &records, number,
                                                                        form == TRACE_FORM_ALLOC);
        if (!LIKELY(place)) {
            end_in_damage(reading);
            break;
        }
        const struct read_site *site = &reading->tables.sites.items[place->site];
        if (!LIKELY(site->role == ROLE_BLOCK && is_queue_empty)) {
            (form == TRACE_FORM_FREE ? queue_free : queue_alloc)(reading, place, site,
                                                                 reading->flags);
            break;
        }
        /* The thread that took the batch last still has it in its cache. */
        __builtin_prefetch(&events[MIN(count + EVENTS_AHEAD, capacity - 1)], 1);
        if (form == TRACE_FORM_FREE)
            free_block(reading, place, site, reading->flags, &events[count++]);
        else
            alloc_block(reading, place, site, reading->flags, &events[count++]);
    }
    reading->records = records;
    return count;
}

/* Pages of an expandable segment stay last in the queue, where the next may join them. */
static size_t take_queued(struct reading *reading, struct event *events, size_t capacity)
{
    struct event *queue = reading->queue.items;
    size_t held = !reading->has_ended && queue[reading->queue.count - 1].flags & EVENT_EXPANDABLE;
    size_t count = reading->queue.count - held - reading->queue_start;
    if (count > capacity)
        count = capacity;
    memcpy(events, queue + reading->queue_start, count * sizeof *events);
    reading->queue_start += count;
    if (reading->queue_start + held == reading->queue.count) {
        queue[0] = queue[reading->queue.count - 1];
        reading->queue.count = held;
        reading->queue_start = 0;
    }
    return count;
}

size_t reading_next(void *state, struct event *events, size_t capacity)
{
    struct reading *reading = state;
    size_t count = 0;
    for (;;) {
        if (reading->queue.count)
            count += take_queued(reading, events + count, capacity - count);
        if (count == capacity || reading->has_ended)
            return count;
        if (cursor_left(&reading->records))
            count += read_records(reading, events + count, capacity - count);
        else
            reading_load_chunk(reading);
    }
}
