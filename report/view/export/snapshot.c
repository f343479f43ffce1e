/* The dictionary that torch.cuda.memory._snapshot() gives, pickled: each device's history, and the
 * segments as they stand at its end. A block's bucket goes in "user_metadata" and not in
 * "category", on which some releases of PyTorch's viewer stop with an error. */
#include "report/analysis/cache/map.h"
#include "report/view/export/export.h"
#include "report/view/export/pickler.h"

enum shared_value {
    SHARED_FRAME,
    SHARED_STACK
};

struct snapshot {
    struct pickler pickler;
    const struct device_report *device;
    struct layout layout;
    uint64_t device_free;
};

static void put_number(struct pickler *pickler, const char *key, uint64_t number)
{
    pickle_text(pickler, key);
    pickle_number(pickler, number);
}

static void put_text(struct pickler *pickler, const char *key, const char *text)
{
    pickle_text(pickler, key);
    pickle_text(pickler, text);
}

static void open_list(struct pickler *pickler, const char *key)
{
    pickle_text(pickler, key);
    pickle_open_list(pickler);
}

/* The innermost first. */
static void put_frames(struct pickler *pickler, const struct catalog *catalog, uint32_t stack)
{
    pickle_text(pickler, "frames");
    if (pickle_recall(pickler, SHARED_STACK, stack))
        return;
    pickle_open_list(pickler);
    for (uint32_t at = stack; at; at = stack_caller(catalog, at)) {
        uint32_t id = catalog->stacks.items[at].frame;
        if (pickle_recall(pickler, SHARED_FRAME, id))
            continue;
        pickle_open_dictionary(pickler);
        put_text(pickler, "name", catalog->frames.items[id].function);
        put_text(pickler, "filename", catalog->frames.items[id].file);
        put_number(pickler, "line", catalog->frames.items[id].line);
        pickle_close_dictionary(pickler);
        pickle_remember(pickler, SHARED_FRAME, id);
    }
    pickle_close_list(pickler);
    pickle_remember(pickler, SHARED_STACK, stack);
}

/* Like PyTorch, gives a tensor's size as requested, before rounding. */
static void put_entry(struct snapshot *snapshot, const char *action, const struct event *event)
{
    struct pickler *pickler = &snapshot->pickler;
    const struct device_report *device = snapshot->device;
    bool is_tensor = event->kind == EVENT_ALLOC || event->kind == EVENT_FREE;
    uint64_t requested = is_tensor ? device->catalog->shapes.items[event->shape].requested : 0;
    pickle_open_dictionary(pickler);
    put_text(pickler, "action", action);
    if (event->kind == EVENT_OUT_OF_MEMORY)
        put_number(pickler, "device_free", snapshot->device_free);
    else
        put_number(pickler, "addr", event->address);
    put_number(pickler, "size", requested ?: event->bytes);
    put_number(pickler, "stream", event->stream);
    put_number(pickler, "time_us", (device->source->run.start_unix_ns + event->time_ns) / 1000);
    if (event->kind == EVENT_ALLOC)
        put_text(pickler, "user_metadata", bucket_name(event->bucket));
    put_frames(pickler, device->catalog, event->stack);
    pickle_close_dictionary(pickler);
}

static void put_event(struct snapshot *snapshot, const struct event *event)
{
    bool expandable = event->flags & EVENT_EXPANDABLE;
    if (event->kind == EVENT_ALLOC)
        put_entry(snapshot, "alloc", event);
    else if (event->kind == EVENT_FREE)
        put_entry(snapshot, "free_requested", event);
    else if (event->kind == EVENT_SEGMENT_ADD)
        put_entry(snapshot, expandable ? "segment_map" : "segment_alloc", event);
    else if (event->kind == EVENT_SEGMENT_REMOVE)
        put_entry(snapshot, expandable ? "segment_unmap" : "segment_free", event);
    else if (event->kind == EVENT_OUT_OF_MEMORY)
        put_entry(snapshot, "oom", event);
}

/* A deferred free's completion carries only an address; the layout knows the rest. */
static void put_completion(struct snapshot *snapshot, const struct event *event, uint32_t name)
{
    struct event freed = *event;
    if (event->kind == EVENT_FREE_COMPLETED) {
        const struct held_block *block = &snapshot->layout.blocks.items[name];
        const struct range *segment = ranges_find(&snapshot->layout.segments, event->address);
        freed.kind = EVENT_FREE;
        freed.bytes = block->bytes;
        freed.stack = block->stack;
        freed.shape = block->shape;
        freed.stream = segment ? segment->stream : 0;
    }
    put_entry(snapshot, "free_completed", &freed);
}

static void put_events(void *context, const struct event *events, size_t count,
                       uint64_t first_index)
{
    struct snapshot *snapshot = context;
    const struct totals *totals = &snapshot->device->model.totals;
    if (ferror(snapshot->pickler.out))
        return;
    for (size_t i = 0; i < count && first_index + i < totals->end_of_work; i++) {
        const struct event *event = &events[i];
        uint32_t name = layout_apply(&snapshot->layout, event);
        if (event->kind == EVENT_DEVICE_MEMORY)
            snapshot->device_free = event->bytes;
        if (first_index + i < totals->first_event)
            continue;
        put_event(snapshot, event);
        if (name != NO_NAME && event->kind != EVENT_ALLOC)
            put_completion(snapshot, event, name);
    }
}

static void put_block(struct pickler *pickler, const struct catalog *catalog,
                      const struct map_block *block, uint64_t bytes)
{
    bool is_free = part_is_free(block->part);
    pickle_open_dictionary(pickler);
    put_number(pickler, "address", block->address);
    put_number(pickler, "size", bytes);
    put_number(pickler, "requested_size", is_free ? 0 : block->requested);
    put_text(pickler, "state",
             is_free                    ? "inactive"
             : block->part == PART_LIVE ? "active_allocated"
                                        : "active_pending_free");
    if (!is_free)
        put_text(pickler, "user_metadata", bucket_name(block->bucket));
    put_frames(pickler, catalog, is_free ? 0 : block->stack);
    pickle_close_dictionary(pickler);
}

static void put_segment(struct pickler *pickler, const struct device_report *device,
                        const struct memory_map *map, const struct map_segment *segment)
{
    const struct range *range = &segment->range;
    uint64_t allocated = 0;
    uint64_t active = 0;
    uint64_t requested = 0;
    pickle_open_dictionary(pickler);
    open_list(pickler, "blocks");
    const struct map_block *block = &map->blocks.items[segment->first_block];
    for (const struct map_block *end = block + segment->block_count; block < end; block++) {
        const struct map_block *first = block;
        /* The map cuts a free block by who pins it; PyTorch has it whole. */
        while (block + 1 < end && part_is_free(block->part) && part_is_free(block[1].part))
            block++;
        put_block(pickler, device->catalog, first, block->address + block->bytes - first->address);
        allocated += block->part == PART_LIVE ? block->bytes : 0;
        active += part_is_free(block->part) ? 0 : block->bytes;
        requested += block->requested;
    }
    pickle_close_list(pickler);
    put_number(pickler, "device", (uint64_t)device->info->index);
    put_number(pickler, "address", range->start);
    put_number(pickler, "total_size", range->end - range->start);
    put_number(pickler, "allocated_size", allocated);
    put_number(pickler, "active_size", active);
    put_number(pickler, "requested_size", requested);
    put_number(pickler, "stream", range->stream);
    put_text(pickler, "segment_type", segment->small ? "small" : "large");
    open_list(pickler, "segment_pool_id");
    pickle_number(pickler, 0);
    pickle_number(pickler, range->pool);
    pickle_close_list(pickler);
    pickle_text(pickler, "is_expandable");
    pickle_bool(pickler, range->expandable);
    put_frames(pickler, device->catalog, range->tag);
    pickle_close_dictionary(pickler);
}

static void put_process(struct export_stream *stream, const struct report *report)
{
    struct snapshot snapshot = {.pickler = pickler_begin(stream->out)};
    struct pickler *pickler = &snapshot.pickler;
    AUTO_FREE struct memory_map *maps = xcalloc(report->devices.count, sizeof *maps);
    pickle_open_dictionary(pickler);

    open_list(pickler, "device_traces");
    for (size_t i = 0, index = 0; i < report->devices.count; index++) {
        pickle_open_list(pickler);
        snapshot.device = &report->devices.items[i];
        if ((size_t)snapshot.device->info->index == index) {
            snapshot.layout = (struct layout){0};
            model_walk(&snapshot.device->model, put_events, &snapshot);
            maps[i++] = memory_map_of(&snapshot.layout, MAP_NOW,
                                      (struct map_context){.catalog = snapshot.device->catalog});
            layout_deinit(&snapshot.layout);
        }
        pickle_close_list(pickler);
    }
    pickle_close_list(pickler);

    open_list(pickler, "segments");
    for (size_t i = 0; i < report->devices.count; i++) {
        ARRAY_FOREACH (segment, &maps[i].segments)
            put_segment(pickler, &report->devices.items[i], &maps[i], segment);
        memory_map_deinit(&maps[i]);
    }
    pickle_close_list(pickler);
    pickle_close_dictionary(pickler);
    pickler_end(pickler);
}

const struct export snapshot_export = {"snapshot", .binary = true, .process = put_process};
