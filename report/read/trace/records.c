/* The typed records of a device's stream, but for key frames. */
#include "report/base/size.h"
#include "report/read/trace/reading.h"

/* Far more than the tensor asked for and pages round up to is a pluggable allocator's pool. */
static bool is_pool(uint64_t bytes, uint64_t requested)
{
    return requested && bytes > 2 * requested + 32 * MIB;
}

void read_site(struct reading *reading, struct tables *tables, struct cursor *given)
{
    struct cursor copy = *given, *fields = &copy; /* which can stay in registers */
    uint64_t layer = cursor_varint(fields);
    uint64_t memory = cursor_varint(fields);
    uint64_t grad = cursor_varint(fields);
    struct read_site site = {
        .role = layer < TRACE_LAYER_COUNT ? reading->roles[layer] : ROLE_HIDDEN,
        .memory = memory < MEMORY_KIND_COUNT ? (uint8_t)memory : MEMORY_LINEAR,
        .grad_flags = grad == TRACE_GRAD_ON    ? EVENT_GRAD_ON
                      : grad == TRACE_GRAD_OFF ? EVENT_GRAD_OFF
                                               : 0,
        .successor = NO_SITE,
    };
    site.bytes = field_below(fields, TRACE_MAX_BLOCK + 1);
    site.stack = field_number(fields, &reading->trace->stacks);
    site.shape = field_number(fields, &reading->trace->shapes);
    site.stream = (uint32_t)field_below(fields, TRACE_MAX_STREAMS);
    site.pool = (uint16_t)field_below(fields, TRACE_MAX_STREAMS);
    site.module = cursor_left(fields) ? (uint32_t)cursor_varint(fields) : 0;
    fields->failed |= tables->sites.count >= TRACE_MAX_PLACES;
    given->failed = fields->failed;
    struct read_site *added = ARRAY_PUSH(&tables->sites);
    *added = site;
    if (reading->has_details)
        take_site_details(reading, added, given);
    /* A page of an expandable segment has the shape of the larger tensor that it was mapped for. */
    uint64_t requested = reading->source->catalog.shapes.items[added->shape].requested;
    if (requested > site.bytes)
        added->shape = 0;
    else if (site.role == ROLE_SEGMENT_AND_BLOCK && is_pool(site.bytes, requested))
        added->role = ROLE_OUTSIDE;
}

static void read_thread(struct reading *reading, struct cursor *fields)
{
    reading->thread = (uint16_t)field_below(fields, TRACE_MAX_STREAMS);
    uint64_t flags = cursor_varint(fields);
    reading->flags = (flags & TRACE_IN_BACKWARD ? EVENT_IN_BACKWARD : 0) |
                     (flags & TRACE_IN_COLLECTOR ? EVENT_COLLECTOR : 0) |
                     (flags & TRACE_DEFERS ? EVENT_DEFERRED : 0);
    reading->backward = (flags & TRACE_BACKWARD_OBSERVED ? BACKWARD_OBSERVED : 0) |
                        (flags & TRACE_KEEPS_GRAPH ? BACKWARD_KEEPS_GRAPH : 0) |
                        (flags & TRACE_CREATES_GRAPH ? BACKWARD_CREATES_GRAPH : 0) |
                        (flags & TRACE_RETURNS_GRADIENTS ? BACKWARD_RETURNS_GRADIENTS : 0);
}

static void read_time(struct reading *reading, struct cursor *fields)
{
    reading->counters.time_ns +=
        1000 * field_below(fields, (INT64_MAX - reading->counters.time_ns) / 1000);
}

/* NULL if the record was damaged. */
static struct event *queue_if_read(struct reading *reading, const struct cursor *fields,
                                   enum event_kind kind)
{
    return fields->failed ? NULL : queue_event(reading, kind, reading->flags & EVENT_IN_BACKWARD);
}

static void read_completed(struct reading *reading, struct cursor *fields)
{
    struct tables *tables = &reading->tables;
    uint64_t number = field_below(fields, tables->places.count);
    fields->failed = fields->failed || tables->places.items[number].state != STATE_DEFERRED;
    if (fields->failed)
        return;
    struct read_place *place = &tables->places.items[number];
    queue_completed(reading, place, &tables->sites.items[place->site], reading->flags);
}

static void read_failed(struct reading *reading, struct cursor *fields)
{
    static const enum event_kind kinds[] = {
        [ROLE_BLOCK] = EVENT_OUT_OF_MEMORY,
        [ROLE_SEGMENT] = EVENT_SEGMENT_REFUSED,
        [ROLE_SEGMENT_AND_BLOCK] = EVENT_OUT_OF_MEMORY,
        [ROLE_OUTSIDE] = EVENT_CUDA_REFUSED,
    };
    uint64_t number = field_below(fields, reading->tables.sites.count);
    const struct read_site *site = fields->failed ? NULL : &reading->tables.sites.items[number];
    if (!site || site->role == ROLE_HIDDEN || site->role == ROLE_ASLEEP)
        return;
    /* A context that could not be made is a refusal of no bytes, and no allocator's. */
    enum event_kind kind = site->bytes ? kinds[site->role] : EVENT_CUDA_REFUSED;
    struct event *event = ARRAY_PUSH(&reading->queue);
    fill_event(event, reading, kind, site, (reading->flags & EVENT_IN_BACKWARD) | site->grad_flags);
    if (kind != EVENT_OUT_OF_MEMORY)
        event->shape = 0;
}

static void read_freed_at(struct reading *reading, struct cursor *fields)
{
    reading->free_stack = field_number(fields, &reading->trace->stacks);
}

static void read_totals(struct reading *reading, struct cursor *fields)
{
    reading->counters.allocated_excess = trace_unzigzag(field_below(fields, 4 * TRACE_MAX_BLOCK));
    reading->counters.reserved_excess = trace_unzigzag(field_below(fields, 4 * TRACE_MAX_BLOCK));
    if (!fields->failed)
        queue_totals(reading, 0);
}

static void read_settings(struct reading *reading, struct cursor *fields)
{
    reading->counters.settings = field_number(fields, &reading->trace->texts);
    struct event *event = queue_if_read(reading, fields, EVENT_SETTINGS);
    if (event)
        event->text = reading->counters.settings;
}

static void read_context_create(struct reading *reading, struct cursor *fields)
{
    uint32_t stack = field_number(fields, &reading->trace->stacks);
    uint64_t bytes = field_below(fields, TRACE_MAX_BLOCK + 1);
    struct event *event = queue_if_read(reading, fields, EVENT_CONTEXT_CREATE);
    if (event) {
        event->stack = stack;
        event->bytes = bytes;
    }
}

static void read_context_destroy(struct reading *reading, struct cursor *fields)
{
    uint32_t stack = field_number(fields, &reading->trace->stacks);
    struct event *event = queue_if_read(reading, fields, EVENT_CONTEXT_DESTROY);
    if (event)
        event->stack = stack;
}

static void read_device_memory(struct reading *reading, struct cursor *fields)
{
    uint64_t free_bytes = field_below(fields, TRACE_MAX_BLOCK + 1);
    uint64_t process_bytes = field_below(fields, TRACE_MAX_BLOCK + 1);
    struct event *event = queue_if_read(reading, fields, EVENT_DEVICE_MEMORY);
    if (event) {
        event->bytes = free_bytes;
        event->address = process_bytes;
    }
}

static void read_mark(struct reading *reading, struct cursor *fields)
{
    uint32_t stack = field_number(fields, &reading->trace->stacks);
    uint32_t text = field_number(fields, &reading->trace->texts);
    struct event *event = queue_if_read(reading, fields, EVENT_MARK);
    if (event) {
        event->stack = stack;
        event->text = text;
    }
}

static void read_observation(struct reading *reading, struct cursor *fields, enum event_kind kind)
{
    const struct tables *tables = &reading->tables;
    uint64_t number = field_below(fields, tables->places.count);
    uint8_t roles = kind == EVENT_ROLE ? cursor_varint(fields) & TRACE_ROLE_ALL : 0;
    if (fields->failed)
        return;
    const struct read_place *place = &tables->places.items[number];
    queue_observation(reading, kind, place, &tables->sites.items[place->site], roles,
                      reading->flags);
}

static void read_role(struct reading *reading, struct cursor *fields)
{
    read_observation(reading, fields, EVENT_ROLE);
}

static void read_cast(struct reading *reading, struct cursor *fields)
{
    read_observation(reading, fields, EVENT_CAST);
}

_Static_assert((int)TRACE_GRAPH_REPLAY == GRAPH_REPLAY, "the two lists are in the same order");

static void read_graph(struct reading *reading, struct cursor *fields)
{
    uint32_t stack = field_number(fields, &reading->trace->stacks);
    uint64_t graph = field_below(fields, TRACE_MAX_GRAPHS);
    uint64_t action = cursor_varint(fields);
    struct event *event =
        action < TRACE_GRAPH_ACTION_COUNT ? queue_if_read(reading, fields, EVENT_GRAPH) : NULL;
    if (event) {
        event->stack = stack;
        event->address = graph;
        event->bytes = action;
    }
}

_Static_assert((int)TRACE_CALL_TAPED == CALL_TAPED, "the two lists are in the same order");

static void read_call(struct reading *reading, struct cursor *fields)
{
    uint64_t layer = cursor_varint(fields);
    uint32_t stack = field_number(fields, &reading->trace->stacks);
    uint32_t text = field_number(fields, &reading->trace->texts);
    uint64_t flags = cursor_varint(fields);
    bool is_shown = layer < TRACE_LAYER_COUNT && reading->roles[layer] == ROLE_BLOCK;
    struct event *event = is_shown ? queue_if_read(reading, fields, EVENT_CALL) : NULL;
    if (event) {
        event->stack = stack;
        event->text = text;
        event->bytes = flags;
    }
}

static void read_argument(struct reading *reading, struct cursor *fields)
{
    const struct tables *tables = &reading->tables;
    uint64_t number = field_below(fields, tables->places.count);
    uint64_t position = field_below(fields, TRACE_MAX_PLACES);
    uint32_t text = field_number(fields, &reading->trace->texts);
    bool is_donated = cursor_varint(fields);
    const struct read_place *place = fields->failed ? NULL : &tables->places.items[number];
    if (!place || place->state != STATE_LIVE || tables->sites.items[place->site].role != ROLE_BLOCK)
        return;
    struct event *event = queue_event(reading, EVENT_ARGUMENT, 0);
    event->slot = place->slot;
    event->address = position;
    event->text = text;
    event->bytes = is_donated;
}

static void read_misplaced(struct reading *reading, struct cursor *fields)
{
    (void)reading;
    fields->failed = true;
}

static void (*const readers[])(struct reading *reading, struct cursor *fields) = {
    [0] = read_misplaced,
    [TRACE_THREAD] = read_thread,
    [TRACE_TIME] = read_time,
    [TRACE_COMPLETED] = read_completed,
    [TRACE_FAILED] = read_failed,
    [TRACE_FREED_AT] = read_freed_at,
    [TRACE_TOTALS] = read_totals,
    [TRACE_SETTINGS] = read_settings,
    [TRACE_CONTEXT_CREATE] = read_context_create,
    [TRACE_CONTEXT_DESTROY] = read_context_destroy,
    [TRACE_DEVICE_MEMORY] = read_device_memory,
    [TRACE_MARK] = read_mark,
    [TRACE_KEY_FRAME] = read_key_frame,
    [TRACE_KEPT] = read_misplaced,
    [TRACE_KEY_FRAME_END] = read_misplaced,
    [TRACE_ROLE] = read_role,
    [TRACE_CAST] = read_cast,
    [TRACE_GRAPH] = read_graph,
    [TRACE_CALL] = read_call,
    [TRACE_ARGUMENT] = read_argument,
};

void read_typed_record(struct reading *reading, uint64_t type, struct cursor *fields)
{
    if (type < COUNT_OF(readers) && readers[type])
        readers[type](reading, fields);
    else if (is_site_detail(type))
        read_site_detail(reading, type, fields);
}
