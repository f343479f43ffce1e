/* Where a device's segments and blocks lie, kept up event by event. */
#pragma once

#include "report/read/catalog.h"
#include "report/read/ranges.h"

#define NO_NAME UINT32_MAX
#define NEVER UINT64_MAX
#define BOOKMARKS 3

/* A block that is allocated, or freed and still waiting for another stream. */
struct held_block {
    uint64_t address, bytes;
    uint64_t allocated_at, freed_at; /* on the layout's clock; `allocated_at` is NEVER if unused */
    uint32_t stack, shape, step;
    uint8_t bucket;
};

struct held_blocks {
    struct held_block *items;
    size_t count, capacity;
};

/* A moment that can be mapped later. Setting one costs nothing: what changes afterwards is put
 * aside as it changes. */
struct bookmark {
    uint64_t clock; /* 0 until it is set */
    struct held_blocks departed;
    uint64_t segment_changes; /* a segment with a higher serial came later */
    struct ranges segments;   /* put aside before one of them changed */
    bool segments_changed;
};

/* All zeros is an empty device. */
struct layout {
    uint64_t clock; /* counts allocations and frees */
    uint64_t held;  /* bytes */
    struct ranges segments;
    uint64_t segment_changes;
    bool ignores_segments; /* set it where each block is a segment of its own */
    /* By name. A new block takes the lowest name not in use, so steps that repeat repeat their
     * names too. */
    struct held_blocks blocks;
    ARRAY(uint32_t) names;        /* by slot */
    ARRAY(uint64_t) used_names;   /* a bit for each */
    ARRAY(uint64_t) full_words;   /* a bit for each word of those */
    size_t full_groups;           /* so many of `full_words`, from the first, have every bit set */
    struct pending_name *pending; /* by address */
    struct bookmark bookmarks[BOOKMARKS];
};

/* Takes every event of a walk, in order. Returns the name of the block that the event allocates or
 * puts back in its pool, or NO_NAME. */
uint32_t layout_apply(struct layout *layout, const struct event *event);
void layout_deinit(struct layout *layout);

/* Makes layout_apply() quicker for the events that follow this one, up to `end`. GCC would drop a
 * call that only prefetches. */
static inline __attribute__((always_inline)) void
layout_expect(const struct layout *layout, const struct event *event, const struct event *end)
{
    ARRAY_EXPECT(&layout->names, slot_ahead(event, end, EVENTS_AHEAD));
    uint32_t slot = slot_ahead(event, end, EVENTS_AHEAD / 2);
    if (slot < layout->names.count)
        ARRAY_EXPECT(&layout->blocks, layout->names.items[slot]);
}

/* The block that an EVENT_FREE is about to free. */
static inline const struct held_block *layout_block(const struct layout *layout,
                                                    const struct event *event)
{
    return &layout->blocks.items[layout->names.items[event->slot]];
}

static inline void layout_bookmark(struct layout *layout, int bookmark)
{
    layout->bookmarks[bookmark].clock = layout->clock + 1;
    layout->bookmarks[bookmark].departed.count = 0;
    layout->bookmarks[bookmark].segment_changes = layout->segment_changes;
    layout->bookmarks[bookmark].segments_changed = false;
}
