/* A snapshot gives the sizes that were requested. A block can be larger: by rounding, and in the
 * large pool by a remainder too small to split off, which shows in where its neighbours lie. */
#include "report/read/snapshot/history.h"

#include <string.h>

#include "report/read/snapshot/start.h"

enum place_state {
    PLACE_EMPTY,
    PLACE_LIVE,
    PLACE_PENDING
};

/* An address at which a block starts at some time. */
struct place {
    size_t allocation; /* among the events */
    enum place_state state;
    bool size_guessed;
};

struct builder {
    const struct recording *recording;
    const struct device_recording *device;
    struct catalog *catalog;
    struct history history;
    uint64_t time_ns;
    bool started; /* the starting state has been stated */
    bool frees_have_own_frames;

    struct ranges segments;
    struct ranges large_blocks; /* in segments of a fixed size, tagged by place */
    struct intern_table place_ids;
    ARRAY(struct place) places;
    ARRAY(uint32_t) spare_slots;
    uint32_t slot_count;
};

static void emit(struct builder *builder, struct event event)
{
    event.time_ns = builder->time_ns;
    *ARRAY_PUSH(&builder->history.events) = event;
}

static struct place *place_at(struct builder *builder, uint64_t address)
{
    return ARRAY_AT(&builder->places, intern(&builder->place_ids, &address, sizeof address).id);
}

static struct event *allocation_of(const struct builder *builder, const struct place *place)
{
    return &builder->history.events.items[place->allocation];
}

/* Where only Python's frames were recorded, autograd's threads show as having none. */
static uint8_t backward_flag(const struct builder *builder, struct recorded_stack stack)
{
    bool python_only =
        builder->recording->has_python_frames && !builder->recording->has_native_frames;
    return stack.in_backward || (python_only && !stack.stack) ? EVENT_IN_BACKWARD : 0;
}

static void vacate(struct builder *builder, struct place *place)
{
    const struct event *allocation = allocation_of(builder, place);
    struct range *range = ranges_find(&builder->large_blocks, allocation->address);
    if (range && range->start == allocation->address)
        ranges_remove(&builder->large_blocks, range->start, range->end);
    place->state = PLACE_EMPTY;
}

static void free_block(struct builder *builder, struct place *place, uint8_t flags)
{
    struct event event = *allocation_of(builder, place);
    event.kind = EVENT_FREE;
    event.flags = flags;
    emit(builder, event);
    *ARRAY_PUSH(&builder->spare_slots) = event.slot;
    place->size_guessed = false;
    place->state = PLACE_PENDING;
    if (!(flags & EVENT_DEFERRED))
        vacate(builder, place);
}

static void complete_free(struct builder *builder, struct place *place, uint8_t flags)
{
    if (place->state == PLACE_LIVE) {
        free_block(builder, place, flags);
    } else if (place->state == PLACE_PENDING) {
        const struct event *allocation = allocation_of(builder, place);
        emit(builder, (struct event){.kind = EVENT_FREE_COMPLETED,
                                     .address = allocation->address,
                                     .bytes = allocation->bytes,
                                     .stream = allocation->stream,
                                     .pool = allocation->pool});
        vacate(builder, place);
    }
}

/* The allocator cuts from the start of a free stretch. A block that starts just past a guessed
 * end therefore shows where its neighbour really ends. */
static void correct_neighbour(struct builder *builder, struct range *neighbour, uint64_t address)
{
    struct place *place = &builder->places.items[neighbour->tag];
    if (place->size_guessed && address - neighbour->end <= LARGEST_SMALL_BLOCK) {
        neighbour->end = address;
        allocation_of(builder, place)->bytes = address - neighbour->start;
    }
    place->size_guessed = false;
}

/* `limit` is where the next block is known to start. */
static uint64_t large_block_size(struct builder *builder, const struct range *segment,
                                 uint64_t address, uint64_t rounded, uint64_t limit)
{
    struct ranges *blocks = &builder->large_blocks;
    size_t next = ranges_after(blocks, address);
    if (builder->started && next && blocks->items[next - 1].start >= segment->start)
        correct_neighbour(builder, &blocks->items[next - 1], address);
    if (next < blocks->count && blocks->items[next].start < limit)
        limit = blocks->items[next].start;
    limit = MIN(limit, segment->end);
    if (limit < address + rounded) {
        builder->history.has_holes = true;
        return rounded;
    }
    struct settings settings = builder->recording->settings;
    settings.expandable = false;
    return settings_split(&settings, rounded, limit - address) ? rounded : limit - address;
}

/* The block's size is worked out where it is 0. */
static struct place *allocate(struct builder *builder, const struct final_block *block,
                              uint64_t limit, uint8_t flags)
{
    struct place *place = place_at(builder, block->address);
    builder->history.has_holes |= place->state != PLACE_EMPTY;
    complete_free(builder, place, 0);

    struct shape shape = {.requested = block->requested, .rank = SHAPE_UNKNOWN_RANK};
    uint64_t rounded = settings_round(&builder->recording->settings, block->requested);
    struct event event = {.kind = EVENT_ALLOC,
                          .address = block->address,
                          .bytes = block->size ? block->size : rounded,
                          .stack = block->stack,
                          .shape = catalog_add_shape(builder->catalog, shape),
                          .flags = flags};
    const struct range *segment = ranges_find(&builder->segments, block->address);
    builder->history.has_holes |= !segment;
    if (segment) {
        event.stream = segment->stream;
        event.pool = segment->pool;
    }
    if (segment && !segment->expandable && event.bytes > LARGEST_SMALL_BLOCK) {
        uint64_t size = large_block_size(builder, segment, block->address, event.bytes, limit);
        event.bytes = block->size ? block->size : size;
        place->size_guessed = !block->size && !builder->started;
        ranges_add(&builder->large_blocks,
                   (struct range){.start = event.address,
                                  .end = event.address + event.bytes,
                                  .tag = (uint32_t)(place - builder->places.items)});
    }
    event.slot = builder->spare_slots.count
                     ? builder->spare_slots.items[--builder->spare_slots.count]
                     : builder->slot_count++;
    place->state = PLACE_LIVE;
    place->allocation = builder->history.events.count;
    emit(builder, event);
    return place;
}

static void change_segment(struct builder *builder, enum event_kind kind, struct range range,
                           uint8_t flags)
{
    if (kind == EVENT_SEGMENT_ADD) {
        ranges_add(&builder->segments, range);
    } else {
        const struct range *segment = ranges_find(&builder->segments, range.start);
        if (!segment || segment->end < range.end) {
            builder->history.has_holes = true;
            return;
        }
        range.pool = segment->pool;
        ranges_remove(&builder->segments, range.start, range.end);
    }
    emit(builder, (struct event){.kind = (uint8_t)kind,
                                 .address = range.start,
                                 .bytes = range.end - range.start,
                                 .stack = range.tag,
                                 .stream = range.stream,
                                 .pool = range.pool,
                                 .flags = flags | (range.expandable ? EVENT_EXPANDABLE : 0)});
}

static void state_start(struct builder *builder)
{
    AUTO_FREE char *settings = settings_text(&builder->recording->settings);
    emit(builder,
         (struct event){.kind = EVENT_SETTINGS,
                        .text = catalog_add_text(builder->catalog, settings, strlen(settings))});
    struct start_state start;
    start_state_init(&start, builder->device);
    builder->history.starts_late = start.segments.count > 0;
    ARRAY_FOREACH (segment, &start.segments)
        change_segment(builder, EVENT_SEGMENT_ADD, *segment, EVENT_RESTORED);
    for (size_t i = 0; i < start.blocks.count; i++) {
        const struct final_block *block = &start.blocks.items[i];
        uint64_t limit = i + 1 < start.blocks.count ? block[1].address : UINT64_MAX;
        struct place *place = allocate(builder, block, limit, EVENT_RESTORED);
        if (block->pending)
            free_block(builder, place, EVENT_RESTORED | EVENT_DEFERRED);
    }
    start_state_deinit(&start);
    builder->started = true;
}

static void read_segment_entry(struct builder *builder, const struct entry *entry)
{
    struct range range = {.start = entry->address,
                          .end = entry->address + entry->size,
                          .stream = entry->stream,
                          .tag = entry->stack.stack,
                          .pool = entry->pool,
                          .expandable = entry->expandable};
    /* Older events name no pool, but a segment that lasts to the end does. */
    const struct range *last = ranges_find(&builder->device->segments, range.start);
    if (!range.pool && last && last->stream == range.stream &&
        (last->expandable || (last->start == range.start && last->end == range.end)))
        range.pool = last->pool;
    bool added = entry->action == ACTION_SEGMENT_ADD;
    change_segment(builder, added ? EVENT_SEGMENT_ADD : EVENT_SEGMENT_REMOVE, range, 0);
}

/* `next` is NULL for the last entry. */
static void read_free(struct builder *builder, const struct entry *entry, const struct entry *next)
{
    struct place *place = place_at(builder, entry->address);
    uint8_t flags = backward_flag(builder, entry->stack);
    if (place->state == PLACE_LIVE && entry->stack.stack &&
        entry->stack.stack != allocation_of(builder, place)->stack &&
        !(allocation_of(builder, place)->flags & EVENT_RESTORED))
        builder->frees_have_own_frames = true;
    if (entry->action == ACTION_FREE_COMPLETED) {
        complete_free(builder, place, flags);
    } else if (place->state == PLACE_LIVE) {
        bool at_once =
            !builder->device->has_completions ||
            (next && next->action == ACTION_FREE_COMPLETED && next->address == entry->address);
        free_block(builder, place, flags | (at_once ? 0 : EVENT_DEFERRED));
    }
}

static void read_failure(struct builder *builder, const struct entry *entry)
{
    if (entry->address <= SNAPSHOT_MAX_BYTES)
        emit(builder, (struct event){.kind = EVENT_DEVICE_MEMORY, .bytes = entry->address});
    emit(builder, (struct event){.kind = EVENT_OUT_OF_MEMORY,
                                 .bytes = entry->size,
                                 .stack = entry->stack.stack,
                                 .stream = entry->stream,
                                 .pool = entry->pool,
                                 .flags = backward_flag(builder, entry->stack)});
}

static void read_entry(struct builder *builder, const struct entry *entry, const struct entry *next)
{
    uint64_t start_us = builder->recording->start_us;
    if (entry->time_us > start_us && (entry->time_us - start_us) * 1000 > builder->time_ns)
        builder->time_ns = (entry->time_us - start_us) * 1000;
    switch ((enum action)entry->action) {
    case ACTION_ALLOC: {
        struct final_block block = {
            .address = entry->address, .requested = entry->size, .stack = entry->stack.stack};
        allocate(builder, &block, UINT64_MAX, backward_flag(builder, entry->stack));
        break;
    }
    case ACTION_FREE_REQUESTED:
    case ACTION_FREE_COMPLETED:
        read_free(builder, entry, next);
        break;
    case ACTION_SEGMENT_ADD:
    case ACTION_SEGMENT_REMOVE:
        read_segment_entry(builder, entry);
        break;
    case ACTION_OUT_OF_MEMORY:
        read_failure(builder, entry);
        break;
    case ACTION_MARK:
        emit(builder, (struct event){.kind = EVENT_MARK, .text = (uint32_t)entry->size});
        break;
    }
}

/* Annotations are never dropped as old events are, so those before the first event are left out. */
static void read_entries(struct builder *builder)
{
    const struct device_recording *device = builder->device;
    size_t mark = 0;
    for (size_t i = 0; i < device->history.count; i++) {
        const struct entry *entry = &device->history.items[i];
        for (; mark < device->marks.count && device->marks.items[mark].time_us < entry->time_us;
             mark++)
            if (i)
                read_entry(builder, &device->marks.items[mark], NULL);
        read_entry(builder, entry, i + 1 < device->history.count ? entry + 1 : NULL);
    }
}

/* Unless it was recorded with context="all", a free repeats its allocation's frames or has none.
 * It then counts as in backward where the allocations on both sides of it are. */
static void infer_frees_in_backward(struct history *history)
{
    uint8_t before = 0, after = 0;
    ARRAY_FOREACH (event, &history->events) {
        if (event->kind == EVENT_ALLOC)
            before = event->flags & EVENT_IN_BACKWARD;
        if (event->kind == EVENT_FREE)
            event->flags = (event->flags & ~EVENT_IN_BACKWARD) | before;
    }
    for (size_t i = history->events.count; i--;) {
        struct event *event = &history->events.items[i];
        if (event->kind == EVENT_ALLOC)
            after = event->flags & EVENT_IN_BACKWARD;
        if (event->kind == EVENT_FREE)
            event->flags &= ~EVENT_IN_BACKWARD | after;
    }
}

struct history history_of(const struct recording *recording, const struct device_recording *device,
                          struct catalog *catalog)
{
    struct builder builder = {.recording = recording, .device = device, .catalog = catalog};
    state_start(&builder);
    read_entries(&builder);
    if (!builder.frees_have_own_frames)
        infer_frees_in_backward(&builder.history);
    ranges_deinit(&builder.segments);
    ranges_deinit(&builder.large_blocks);
    ARRAY_FREE(&builder.places);
    ARRAY_FREE(&builder.spare_slots);
    intern_deinit(&builder.place_ids);
    return builder.history;
}
