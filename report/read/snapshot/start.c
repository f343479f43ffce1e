#include "report/read/snapshot/start.h"

struct place {
    struct final_block block;
    bool taken;
};

struct places {
    struct intern_table ids;
    ARRAY(struct place) all;
};

static struct place *place_at(struct places *places, uint64_t address)
{
    return ARRAY_AT(&places->all, intern(&places->ids, &address, sizeof address).id);
}

static void undo_segment(struct ranges *segments, const struct entry *entry)
{
    struct range range = {.start = entry->address,
                          .end = entry->address + entry->size,
                          .stream = entry->stream,
                          .pool = entry->pool,
                          .expandable = entry->expandable};
    if (entry->action == ACTION_SEGMENT_ADD)
        ranges_remove(segments, range.start, range.end);
    else
        ranges_add(segments, range);
}

/* A free's frames may be those of the free itself, so they do not stand in for the allocation's. */
static void undo_block(struct place *place, const struct entry *entry, bool requests_recorded)
{
    if (entry->action == ACTION_ALLOC) {
        place->taken = false;
        return;
    }
    if (!place->taken || entry->action == ACTION_FREE_COMPLETED)
        place->block = (struct final_block){.address = entry->address, .requested = entry->size};
    place->block.pending = entry->action == ACTION_FREE_COMPLETED && requests_recorded;
    place->taken = true;
}

COMPARATOR(by_address, struct final_block, COMPARE(a->address, b->address))

void start_state_init(struct start_state *start, const struct device_recording *device)
{
    *start = (struct start_state){0};
    ranges_copy(&start->segments, &device->segments);
    struct places places = {0};
    for (size_t i = 0; i < device->blocks.count; i++) {
        const struct final_block *block = &device->blocks.items[i];
        *place_at(&places, block->address) = (struct place){.block = *block, .taken = true};
    }

    for (size_t i = device->history.count; i--;) {
        const struct entry *entry = &device->history.items[i];
        if (entry->action == ACTION_SEGMENT_ADD || entry->action == ACTION_SEGMENT_REMOVE)
            undo_segment(&start->segments, entry);
        else if (entry->action != ACTION_OUT_OF_MEMORY)
            undo_block(place_at(&places, entry->address), entry, device->has_requests);
    }

    ARRAY_FOREACH (place, &places.all)
        if (place->taken)
            *ARRAY_PUSH(&start->blocks) = place->block;
    ARRAY_SORT(&start->blocks, by_address);
    intern_deinit(&places.ids);
    ARRAY_FREE(&places.all);
}

void start_state_deinit(struct start_state *start)
{
    ranges_deinit(&start->segments);
    ARRAY_FREE(&start->blocks);
}
