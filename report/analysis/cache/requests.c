#include "report/analysis/cache/requests.h"

#include <string.h>

#include "report/analysis/cache/map.h"

static void put(struct requests *requests, struct request request)
{
    if (!requests->why_not)
        request_log_write_long(&requests->log, request);
}

static __attribute__((noinline)) uint32_t find_arena(struct requests *requests, uint64_t key)
{
    struct interned arena = intern(&requests->arena_ids, &key, sizeof key);
    if (arena.id >= MAX_ARENAS)
        requests->why_not = "it uses too many streams and memory pools";
    if (arena.is_new)
        put(requests, (struct request){.kind = REQUEST_ARENA, .size = key >> 32 != 0});
    requests->last_arena_key = key;
    return requests->last_arena = arena.id;
}

static inline uint32_t arena_of(struct requests *requests, uint32_t stream, uint16_t pool)
{
    uint64_t key = (uint64_t)pool << 32 | stream;
    return key == requests->last_arena_key ? requests->last_arena : find_arena(requests, key);
}

void requests_init(struct requests *requests, const struct layout *layout,
                   const struct catalog *catalog, uint64_t device_bytes)
{
    memset(requests, 0, sizeof *requests);
    requests->layout = layout;
    requests->catalog = catalog;
    requests->device_bytes =
        device_bytes && device_bytes < LARGEST_REQUEST ? device_bytes : UNLIMITED_MEMORY;
    *ARRAY_PUSH(&requests->settings) = settings_default();
    find_arena(requests, 0);
}

static void put_segment_state(struct requests *requests, const struct memory_map *map,
                              const struct map_segment *segment)
{
    const struct range *range = &segment->range;
    uint32_t flags = pool_number(arena_of(requests, range->stream, range->pool), segment->small) |
                     (range->expandable ? SAW_EXPANDABLE : 0);
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct map_block *block = &map->blocks.items[segment->first_block + i];
        enum block_state state = part_is_free(block->part) ? BLOCK_FREE : BLOCK_TAKEN;
        put(requests,
            (struct request){
                .kind = REQUEST_SAW_BLOCK,
                .name = block->name,
                .arena = flags | state << SAW_STATE_SHIFT | (i ? 0 : SAW_FIRST_IN_SEGMENT),
                .size = block->bytes,
                .address = block->address,
            });
    }
}

static void pause_checking(struct requests *requests)
{
    if (!requests->paused)
        put(requests, (struct request){.kind = REQUEST_SAW_GAP});
    requests->paused = true;
}

/* After a gap the order of the segments is unknown, so checking stays paused. */
static void resume_checking(struct requests *requests)
{
    if (!requests->paused || requests->has_gap)
        return;
    requests->paused = false;
    struct memory_map map = memory_map_of(
        requests->layout, MAP_NOW,
        (struct map_context){.catalog = requests->catalog,
                             .large_page = requests_settings(requests)->large_segment});
    put(requests, (struct request){.kind = REQUEST_SAW_STATE});
    ARRAY_FOREACH (segment, &map.segments)
        put_segment_state(requests, &map, segment);
    memory_map_deinit(&map);
}

bool empties_cache(const struct catalog *catalog, const struct event *event)
{
    return event->kind == EVENT_SEGMENT_REMOVE ||
           (event->kind == EVENT_MARK && !strcmp(catalog->texts.items[event->text], "empty_cache"));
}

static bool calls_empty_cache(const struct catalog *catalog, uint32_t stack)
{
    for (; stack; stack = stack_caller(catalog, stack)) {
        const char *function = stack_frame(catalog, stack)->function;
        if (strstr(function, "empty_cache") || strstr(function, "emptyCache"))
            return true;
    }
    return false;
}

/* A request that fails may have mapped some pages first, which the model cannot know. */
static void begin_shortage(struct requests *requests)
{
    if (!requests->shortage.begun)
        requests->shortage.since_ns = requests->last_time_ns;
    requests->shortage.begun = requests->unsettled = true;
    requests->shortages++;
    if (requests->grew)
        pause_checking(requests);
}

static void end_shortage(struct requests *requests, const struct event *event)
{
    struct flushes *flushes = &requests->flushes;
    if (requests->shortage.is_flush && event->kind == EVENT_ALLOC) {
        flushes->first_step = flushes->count ? flushes->first_step : event->step;
        flushes->steps += !flushes->count || event->step != flushes->last_step;
        flushes->last_step = event->step;
        flushes->count++;
        flushes->bytes += requests->shortage.released;
        flushes->time_ns += event->time_ns - requests->shortage.since_ns;
        flushes->stack = event->stack;
    }
    memset(&requests->shortage, 0, sizeof requests->shortage);
}

/* Segments went back to CUDA, and `next` is what followed: did the program ask for it? */
static void judge_release(struct requests *requests, const struct event *next)
{
    const struct settings *settings = requests_settings(requests);
    bool in_request = next->kind == EVENT_SEGMENT_ADD || next->kind == EVENT_SEGMENT_REFUSED ||
                      next->kind == EVENT_OUT_OF_MEMORY;
    bool was_short = requests->shortage.begun || settings->memory_fraction < 1 ||
                     next->kind == EVENT_OUT_OF_MEMORY ||
                     (next->stack && next->stack == requests->release.stack);
    if (in_request && was_short && !calls_empty_cache(requests->catalog, requests->release.stack)) {
        requests->shortage.is_flush |=
            requests->shortage.begun || settings->collection_threshold <= 0;
        requests->shortage.released += requests->release.bytes;
        begin_shortage(requests);
    } else {
        put(requests, (struct request){.kind = REQUEST_EMPTY_CACHE});
    }
    requests->release.bytes = 0;
}

void requests_settle(struct requests *requests, const struct event *event)
{
    if (event->flags & EVENT_RESTORED) {
        requests->starts_late |= !requests->has_gap;
        requests->restoring = requests->unsettled = true;
        pause_checking(requests);
        return;
    }
    if (event->kind == EVENT_SEGMENT_REMOVE || event->kind == EVENT_FREE_COMPLETED ||
        event->kind == EVENT_DEVICE_MEMORY || event->kind == EVENT_TOTALS) {
        if (!requests->restoring)
            return;
    } else if (requests->release.bytes) {
        judge_release(requests, event);
    }
    if (event->kind != EVENT_SEGMENT_REFUSED)
        resume_checking(requests);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_OUT_OF_MEMORY) {
        end_shortage(requests, event);
        requests->grew = false;
    }
    requests->restoring = false;
    requests->unsettled = requests->shortage.begun || requests->grew;
}

/* `by_library` says that the rise is an allocation, which fails where there is no room for it. */
static void set_outside(struct requests *requests, uint64_t bytes, bool by_library)
{
    requests->outside = bytes < LARGEST_REQUEST ? bytes : LARGEST_REQUEST;
    if (requests->outside > requests->most_outside)
        requests->most_outside = requests->outside;
    put(requests, (struct request){.kind = REQUEST_OUTSIDE,
                                   .size = requests->outside + requests->withheld,
                                   .name = by_library});
}

static void see_free_memory(struct requests *requests, uint64_t free_bytes)
{
    if (free_bytes >= LARGEST_REQUEST)
        return;
    if (requests->device_bytes == UNLIMITED_MEMORY)
        requests->device_bytes = requests->reserved + requests->outside + free_bytes;
    uint64_t outside = less_or_zero(requests->device_bytes, requests->reserved + free_bytes);
    requests->withheld = requests->shortage.begun && requests->withheld
                             ? less_or_zero(requests->outside + requests->withheld, outside)
                             : 0;
    set_outside(requests, outside, false);
}

/* What CUDA grants and refuses corrects the figure for what others hold. */
static void see_segment(struct requests *requests, const struct event *event)
{
    requests->reserved += event->bytes;
    if (requests->reserved > requests->most_reserved)
        requests->most_reserved = requests->reserved;
    uint64_t left = less_or_zero(requests->device_bytes, requests->reserved);
    if (requests->outside + requests->withheld > left) {
        requests->withheld = less_or_zero(left, requests->outside);
        set_outside(requests, left - requests->withheld, false);
    }
    if (event->flags & EVENT_RESTORED)
        return;
    if (!(event->flags & EVENT_EXPANDABLE)) {
        if (requests->last_segment)
            requests->address_trend += COMPARE(event->address, requests->last_segment);
        requests->last_segment = event->address;
    }
    requests->grew = requests->unsettled = true;
    put(requests, (struct request){.kind = REQUEST_SAW_SEGMENT,
                                   .name = requests->shortage.begun,
                                   .size = event->bytes,
                                   .address = event->address});
}

static void see_refusal(struct requests *requests, const struct event *event)
{
    uint64_t room = less_or_zero(requests->device_bytes, requests->reserved + requests->outside);
    if (!requests_settings(requests)->expandable && requests->device_bytes != UNLIMITED_MEMORY &&
        event->bytes && event->bytes + requests->withheld <= room) {
        requests->withheld = room - (event->bytes - 1);
        set_outside(requests, requests->outside, false);
    }
    begin_shortage(requests);
    requests->shortage.is_flush = true;
}

static void see_release(struct requests *requests, const struct event *event)
{
    requests->reserved = less_or_zero(requests->reserved, event->bytes);
    if (event->flags & EVENT_RESTORED)
        return;
    if (requests->grew)
        pause_checking(requests);
    uint32_t arena = arena_of(requests, event->stream, event->pool);
    put(requests, (struct request){.kind = REQUEST_SAW_RELEASE,
                                   .arena = arena,
                                   .size = event->bytes,
                                   .address = event->address});
    if (event->pool)
        put(requests, (struct request){.kind = REQUEST_EMPTY_ARENA, .arena = arena});
    else
        requests->release.bytes += event->bytes;
    requests->release.stack = event->stack;
    requests->unsettled = true;
}

static void see_settings(struct requests *requests, const char *text)
{
    struct settings settings = settings_default();
    struct error error;
    if (!settings_parse(&settings, text, &error))
        requests->why_not = "its allocator settings are newer than this program";
    if (settings.async_backend)
        requests->why_not = "it uses the cudaMallocAsync backend";
    if (settings_equal(&settings, requests_settings(requests)))
        return;
    put(requests,
        (struct request){.kind = REQUEST_SETTINGS, .name = (uint32_t)requests->settings.count});
    *ARRAY_PUSH(&requests->settings) = settings;
}

static void see_library(struct requests *requests, const struct event *event)
{
    if (event->memory == MEMORY_PINNED_HOST || event->memory == MEMORY_MANAGED)
        return;
    requests->shortages += event->kind == EVENT_CUDA_REFUSED;
    if (event->kind == EVENT_CUDA_REFUSED)
        put(requests, (struct request){.kind = REQUEST_REFUSED, .size = event->bytes});
    else if (event->kind == EVENT_CUDA_ALLOC)
        set_outside(requests, requests->outside + event->bytes, true);
    else
        set_outside(requests, less_or_zero(requests->outside, event->bytes), false);
}

static __attribute__((noinline)) void see_other(struct requests *requests,
                                                const struct event *event)
{
    const char *const *texts = requests->catalog->texts.items;
    switch (event->kind) {
    case EVENT_SEGMENT_ADD:
        return see_segment(requests, event);
    case EVENT_SEGMENT_REMOVE:
        return see_release(requests, event);
    case EVENT_SEGMENT_REFUSED:
        return see_refusal(requests, event);
    case EVENT_SETTINGS:
        return see_settings(requests, texts[event->text]);
    case EVENT_CUDA_ALLOC:
    case EVENT_CUDA_FREE:
    case EVENT_CUDA_REFUSED:
        return see_library(requests, event);
    case EVENT_DEVICE_MEMORY:
        return see_free_memory(requests, event->bytes);
    case EVENT_CONTEXT_CREATE:
        requests->context_bytes += event->bytes;
        return set_outside(requests, requests->outside + event->bytes, false);
    case EVENT_OUT_OF_MEMORY:
        requests->shortages++;
        return put(requests,
                   (struct request){.kind = REQUEST_FAILED,
                                    .arena = arena_of(requests, event->stream, event->pool),
                                    .size = requested_by(requests->catalog, event)});
    case EVENT_MARK:
        requests->shares_memory |= !strcmp(texts[event->text], "cuda_ipc");
        if (empties_cache(requests->catalog, event))
            put(requests, (struct request){.kind = REQUEST_EMPTY_CACHE});
        return;
    case EVENT_GAP:
        requests->has_gap = true;
        return pause_checking(requests);
    default:
        return;
    }
}

void requests_after(struct requests *requests, const struct event *event, uint32_t name)
{
    if (name == NO_NAME) {
        see_other(requests, event);
        return;
    }
    struct request request = {.kind = REQUEST_FREE, .name = name};
    if (event->kind == EVENT_ALLOC) {
        request.kind = REQUEST_ALLOC;
        request.size = requested_by(requests->catalog, event);
        request.address = event->address;
        request.arena = arena_of(requests, event->stream, event->pool);
        requests->allocations += !(event->flags & EVENT_RESTORED);
        if (request.size > requests->largest_request)
            requests->largest_request = request.size;
        if (requests->layout->held > requests->most_held)
            requests->most_held = requests->layout->held;
    }
    requests->last_time_ns = event->time_ns;
    if (!requests->why_not)
        request_log_write(&requests->log, request);
}

void requests_finish(struct requests *requests)
{
    request_log_finish(&requests->log);
}

void requests_deinit(struct requests *requests)
{
    request_log_deinit(&requests->log);
    intern_deinit(&requests->arena_ids);
    ARRAY_FREE(&requests->settings);
}
