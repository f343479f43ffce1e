/* One pass over one device's stream. */
#pragma once

#include <string.h>

#include "report/read/trace/trace.h"

#define NO_SITE UINT32_MAX

/* What a layer's blocks are to the report, which depends on the framework that is shown. */
enum role {
    ROLE_HIDDEN,
    ROLE_BLOCK,
    ROLE_SEGMENT,
    ROLE_SEGMENT_AND_BLOCK,
    ROLE_OUTSIDE,
    ROLE_ASLEEP,
};

struct read_site {
    uint64_t bytes;
    uint32_t stack, shape, stream, module;
    uint16_t pool;
    uint8_t grad_flags, memory;
    uint32_t successor;
    enum role role;
};

enum read_state {
    STATE_EMPTY,
    STATE_LIVE,
    STATE_DEFERRED
};

struct read_place {
    uint64_t address;
    uint64_t serial; /* how many allocations came before its block */
    uint32_t site, slot;
    enum read_state state;
    uint8_t roles; /* only in a key frame's tables */
};

/* What a key frame replaces. */
struct tables {
    ARRAY(struct read_site) sites;
    ARRAY(struct read_place) places;
    uint64_t allocations; /* before the key frame that began them */
};

struct counters {
    uint64_t time_ns;
    uint32_t settings;
    int64_t allocated_excess, reserved_excess;
    uint64_t allocations, blocks; /* of every layer, and of those that are blocks to the report */
};

struct reading {
    struct cursor records;
    struct tables tables;
    struct counters counters;
    uint64_t allocated, reserved, last_address;
    uint32_t previous_site, slot_count, free_stack;
    ARRAY(uint32_t) free_slots;
    uint16_t thread;
    uint8_t flags;    /* enum event_flag, as the last TRACE_THREAD set them */
    uint8_t backward; /* enum backward_kind, likewise */

    /* Events that wait to be given out. Only a plain block's skips this. */
    ARRAY(struct event) queue;
    size_t queue_start;

    struct source *source;
    const struct trace *trace;
    const chunk_list *chunks;
    size_t next_chunk;
    uint8_t *buffer;
    enum role roles[TRACE_LAYER_COUNT];
    const struct framework *framework;
    bool has_ended, is_after_gap;

    struct device_details *details;
    uint64_t details_taken, detail_records;
    bool has_details; /* for the next site */
    /* Only site_details_learn() has use for the rest. */
    bool is_learning;
    struct site_details next_details;
    uint32_t details_depth;
};

void *reading_start(struct source *source, size_t device);
size_t reading_next(void *reading, struct event *events, size_t capacity);
double reading_progress(const void *reading);
void reading_stop(void *reading);

/* Moves on to the next chunk that can be read. False at the end. */
bool reading_load_chunk(struct reading *reading);
uint64_t read_address(struct reading *reading, struct cursor *cursor);

/* These fail the cursor for a record that makes no sense. */
void read_typed_record(struct reading *reading, uint64_t type, struct cursor *fields);
void read_site(struct reading *reading, struct tables *tables, struct cursor *fields);
void read_key_frame(struct reading *reading, struct cursor *fields);
void read_site_detail(struct reading *reading, uint64_t type, struct cursor *fields);
void take_site_details(struct reading *reading, struct read_site *site, struct cursor *fields);

static inline bool is_site_detail(uint64_t type)
{
    return type >= TRACE_SITE_STACK && type <= TRACE_SITE_SHAPE;
}

/* Each adds to the queue. `flags` are the event's, but for those that the site gives. */
struct event *queue_event(struct reading *reading, enum event_kind kind, uint8_t flags);
void queue_alloc(struct reading *reading, struct read_place *place, const struct read_site *site,
                 uint8_t flags);
void queue_free(struct reading *reading, struct read_place *place, const struct read_site *site,
                uint8_t flags);
void queue_completed(struct reading *reading, struct read_place *place,
                     const struct read_site *site, uint8_t flags);
/* Nothing, unless the place's block is live and one that the report shows. */
void queue_observation(struct reading *reading, enum event_kind kind,
                       const struct read_place *place, const struct read_site *site, uint8_t roles,
                       uint8_t flags);
void queue_totals(struct reading *reading, uint8_t flags);

/* Field by field: an event built elsewhere and copied would be loaded in wider pieces than it was
 * stored in, which stalls the processor for longer than all the decoding takes. */
static inline void fill_event(struct event *event, const struct reading *reading,
                              enum event_kind kind, const struct read_site *site, uint8_t flags)
{
    memset(event, 0, sizeof *event);
    event->bytes = site->bytes;
    event->time_ns = reading->counters.time_ns;
    event->stack = site->stack;
    event->shape = site->shape;
    event->module = site->module;
    event->stream = site->stream;
    event->thread = reading->thread;
    event->pool = site->pool;
    event->kind = (uint8_t)kind;
    event->flags = flags;
    event->backward = reading->backward;
    event->memory = site->memory;
}

/* These two keep the books for a block, and store its event. */
static inline void alloc_block(struct reading *reading, struct read_place *place,
                               const struct read_site *site, uint8_t flags, struct event *event)
{
    place->slot = reading->free_slots.count ? reading->free_slots.items[--reading->free_slots.count]
                                            : reading->slot_count++;
    place->state = STATE_LIVE;
    reading->allocated += site->bytes;
    reading->counters.blocks++;
    fill_event(event, reading, EVENT_ALLOC, site,
               (flags & (EVENT_IN_BACKWARD | EVENT_RESTORED)) | site->grad_flags);
    event->address = place->address;
    event->slot = place->slot;
}

static inline void free_block(struct reading *reading, struct read_place *place,
                              const struct read_site *site, uint8_t flags, struct event *event)
{
    if (reading->free_slots.count < reading->free_slots.capacity)
        reading->free_slots.items[reading->free_slots.count++] = place->slot;
    else
        *ARRAY_PUSH(&reading->free_slots) = place->slot;
    place->state = flags & EVENT_DEFERRED ? STATE_DEFERRED : STATE_EMPTY;
    reading->allocated -= site->bytes;
    fill_event(event, reading, EVENT_FREE, site, flags);
    event->address = place->address;
    event->slot = place->slot;
}
