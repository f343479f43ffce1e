#include "report/analysis/cache/layout.h"

#include <uthash.h>

struct pending_name {
    uint64_t address;
    uint32_t name;
    UT_hash_handle hh;
};

static uint32_t take_name(struct layout *layout)
{
    size_t group = layout->full_groups;
    while (*ARRAY_AT(&layout->full_words, group) == UINT64_MAX)
        group++;
    layout->full_groups = group;
    uint64_t *full = &layout->full_words.items[group];
    size_t word = 64 * group + (size_t)__builtin_ctzll(~*full);
    uint64_t *used = ARRAY_AT(&layout->used_names, word);
    size_t name = 64 * word + (size_t)__builtin_ctzll(~*used);
    *used |= *used + 1;
    *full |= (uint64_t)(*used == UINT64_MAX) << word % 64;
    return (uint32_t)name;
}

static uint32_t allocate(struct layout *layout, const struct event *event)
{
    uint32_t name = take_name(layout);
    *ARRAY_AT(&layout->names, event->slot) = name;
    *ARRAY_AT(&layout->blocks, name) = (struct held_block){.address = event->address,
                                                           .bytes = event->bytes,
                                                           .allocated_at = ++layout->clock,
                                                           .freed_at = NEVER,
                                                           .stack = event->stack,
                                                           .shape = event->shape,
                                                           .step = event->step,
                                                           .bucket = event->bucket};
    layout->held += event->bytes;
    return name;
}

static inline uint32_t release(struct layout *layout, uint32_t name)
{
    struct held_block *block = &layout->blocks.items[name];
    for (int i = 0; i < BOOKMARKS; i++)
        if (block->allocated_at < layout->bookmarks[i].clock)
            *ARRAY_PUSH(&layout->bookmarks[i].departed) = *block;
    block->allocated_at = NEVER;
    layout->held -= block->bytes;
    layout->used_names.items[name / 64] &= ~(UINT64_C(1) << name % 64);
    layout->full_words.items[name / 4096] &= ~(UINT64_C(1) << name / 64 % 64);
    layout->full_groups = MIN(layout->full_groups, name / 4096);
    return name;
}

static __attribute__((noinline)) uint32_t complete(struct layout *layout, uint64_t address)
{
    struct pending_name *entry = NULL;
    HASH_FIND(hh, layout->pending, &address, sizeof address, entry);
    if (!entry)
        return NO_NAME;
    uint32_t name = entry->name;
    HASH_DEL(layout->pending, entry);
    free(entry);
    return release(layout, name);
}

/* A block still waiting at the same address has missed its completion, and goes now. */
static __attribute__((noinline)) uint32_t defer(struct layout *layout, uint32_t name)
{
    uint64_t address = layout->blocks.items[name].address;
    uint32_t missed = complete(layout, address);
    struct pending_name *entry = xcalloc(1, sizeof *entry);
    entry->address = address;
    entry->name = name;
    HASH_ADD(hh, layout->pending, address, sizeof address, entry);
    return missed;
}

static __attribute__((noinline)) void change_segments(struct layout *layout,
                                                      const struct event *event)
{
    struct range range = range_of_segment(event);
    range.serial = ++layout->segment_changes;
    size_t next = ranges_after(&layout->segments, range.start);
    bool leaves_others =
        event->kind == EVENT_SEGMENT_ADD && !range.expandable &&
        (next == layout->segments.count || layout->segments.items[next].start >= range.end);
    for (int i = 0; i < BOOKMARKS && !leaves_others; i++) {
        struct bookmark *bookmark = &layout->bookmarks[i];
        if (bookmark->clock && !bookmark->segments_changed)
            ranges_copy(&bookmark->segments, &layout->segments);
        bookmark->segments_changed = true;
    }
    if (event->kind == EVENT_SEGMENT_ADD)
        ranges_add(&layout->segments, range);
    else
        ranges_remove(&layout->segments, range.start, range.end);
}

uint32_t layout_apply(struct layout *layout, const struct event *event)
{
    if (event->kind == EVENT_ALLOC)
        return allocate(layout, event);
    if (event->kind == EVENT_FREE) {
        uint32_t name = layout->names.items[event->slot];
        layout->blocks.items[name].freed_at = ++layout->clock;
        return event->flags & EVENT_DEFERRED ? defer(layout, name) : release(layout, name);
    }
    if (event->kind == EVENT_FREE_COMPLETED)
        return complete(layout, event->address);
    if ((event->kind == EVENT_SEGMENT_ADD || event->kind == EVENT_SEGMENT_REMOVE) &&
        !layout->ignores_segments)
        change_segments(layout, event);
    return NO_NAME;
}

void layout_deinit(struct layout *layout)
{
    struct pending_name *entry = layout->pending;
    HASH_CLEAR(hh, layout->pending);
    while (entry) {
        struct pending_name *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    for (int i = 0; i < BOOKMARKS; i++) {
        ARRAY_FREE(&layout->bookmarks[i].departed);
        ranges_deinit(&layout->bookmarks[i].segments);
    }
    ranges_deinit(&layout->segments);
    ARRAY_FREE(&layout->blocks);
    ARRAY_FREE(&layout->names);
    ARRAY_FREE(&layout->used_names);
    ARRAY_FREE(&layout->full_words);
}
