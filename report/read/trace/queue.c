/* Turns blocks of any role into events. */
#include "report/read/trace/reading.h"

_Static_assert((int)TRACE_MEMORY_COUNT == MEMORY_KIND_COUNT &&
                   (int)TRACE_MEMORY_PINNED_HOST == MEMORY_PINNED_HOST,
               "the two lists of kinds are in the same order");

struct event *queue_event(struct reading *reading, enum event_kind kind, uint8_t flags)
{
    struct event *event = ARRAY_PUSH(&reading->queue);
    fill_event(event, reading, kind, &(struct read_site){0}, flags);
    return event;
}

static struct event place_event(const struct reading *reading, enum event_kind kind,
                                const struct read_place *place, const struct read_site *site,
                                uint8_t flags)
{
    struct event event;
    fill_event(&event, reading, kind, site, flags & (EVENT_IN_BACKWARD | EVENT_RESTORED));
    event.address = place->address;
    event.shape = site->role == ROLE_OUTSIDE ? site->shape : 0;
    return event;
}

/* The trace has each page of an expandable segment; the allocator mapped the run of them at once.
 */
static bool join_pages(struct event *last, const struct event *next)
{
    bool follows = last->address + last->bytes == next->address;
    if (last->kind != next->kind || last->flags != next->flags || last->stack != next->stack ||
        last->stream != next->stream || last->pool != next->pool ||
        !(follows || next->address + next->bytes == last->address))
        return false;
    last->address = follows ? last->address : next->address;
    last->bytes += next->bytes;
    return true;
}

static void queue_segment(struct reading *reading, enum event_kind kind,
                          const struct read_place *place, const struct read_site *site,
                          uint8_t flags)
{
    struct event event = place_event(reading, kind, place, site, flags);
    reading->reserved += kind == EVENT_SEGMENT_ADD ? site->bytes : -site->bytes;
    if (kind == EVENT_SEGMENT_REMOVE)
        event.stack = reading->free_stack;
    if (site->memory == MEMORY_VIRTUAL && reading->framework->has_replay) {
        event.flags |= EVENT_EXPANDABLE;
        if (reading->queue.count &&
            join_pages(&reading->queue.items[reading->queue.count - 1], &event))
            return;
    }
    *ARRAY_PUSH(&reading->queue) = event;
}

static bool is_block(const struct read_site *site)
{
    return site->role == ROLE_BLOCK || site->role == ROLE_SEGMENT_AND_BLOCK;
}

static bool is_segment(const struct read_site *site)
{
    return site->role == ROLE_SEGMENT || site->role == ROLE_SEGMENT_AND_BLOCK;
}

void queue_alloc(struct reading *reading, struct read_place *place, const struct read_site *site,
                 uint8_t flags)
{
    place->state = STATE_LIVE;
    if (is_segment(site))
        queue_segment(reading, EVENT_SEGMENT_ADD, place, site, flags);
    if (is_block(site))
        alloc_block(reading, place, site, flags, ARRAY_PUSH(&reading->queue));
    if (site->role == ROLE_OUTSIDE)
        *ARRAY_PUSH(&reading->queue) = place_event(reading, EVENT_CUDA_ALLOC, place, site, flags);
    if (site->role == ROLE_ASLEEP)
        *ARRAY_PUSH(&reading->queue) = place_event(reading, EVENT_SLEEP, place, site, flags);
}

void queue_free(struct reading *reading, struct read_place *place, const struct read_site *site,
                uint8_t flags)
{
    place->state = flags & EVENT_DEFERRED ? STATE_DEFERRED : STATE_EMPTY;
    if (is_block(site))
        free_block(reading, place, site, site->role == ROLE_BLOCK ? flags : flags & ~EVENT_DEFERRED,
                   ARRAY_PUSH(&reading->queue));
    if (is_segment(site))
        queue_segment(reading, EVENT_SEGMENT_REMOVE, place, site, flags);
    if (site->role == ROLE_OUTSIDE)
        *ARRAY_PUSH(&reading->queue) = place_event(reading, EVENT_CUDA_FREE, place, site, flags);
    if (site->role == ROLE_ASLEEP)
        *ARRAY_PUSH(&reading->queue) = place_event(reading, EVENT_WAKE, place, site, flags);
    reading->free_stack = 0;
}

void queue_completed(struct reading *reading, struct read_place *place,
                     const struct read_site *site, uint8_t flags)
{
    place->state = STATE_EMPTY;
    if (site->role == ROLE_BLOCK)
        *ARRAY_PUSH(&reading->queue) =
            place_event(reading, EVENT_FREE_COMPLETED, place, site, flags);
}

_Static_assert((int)TRACE_ROLE_SAVED == BLOCK_SAVED && (int)TRACE_ROLE_GRADIENT == BLOCK_GRADIENT,
               "the two lists of roles are in the same order");

void queue_observation(struct reading *reading, enum event_kind kind,
                       const struct read_place *place, const struct read_site *site, uint8_t roles,
                       uint8_t flags)
{
    if (place->state != STATE_LIVE || site->role != ROLE_BLOCK)
        return;
    struct event *event = queue_event(reading, kind, flags & (EVENT_IN_BACKWARD | EVENT_RESTORED));
    event->address = place->address;
    event->slot = place->slot;
    event->roles = roles;
}

static uint64_t with_excess(uint64_t sum, int64_t excess)
{
    return excess < 0 && -(uint64_t)excess > sum ? 0 : sum + (uint64_t)excess;
}

void queue_totals(struct reading *reading, uint8_t flags)
{
    if (!reading->framework->has_replay)
        return;
    struct event *event = queue_event(reading, EVENT_TOTALS, flags);
    event->address = with_excess(reading->allocated, reading->counters.allocated_excess);
    event->bytes = with_excess(reading->reserved, reading->counters.reserved_excess);
}
