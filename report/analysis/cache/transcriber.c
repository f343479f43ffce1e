#include "report/analysis/cache/transcriber.h"

#include <string.h>

#include "report/analysis/cache/map.h"

static void put(struct transcriber *self, struct request request)
{
    if (!self->requests.why_not)
        request_log_write_long(&self->requests.log, request);
}

static __attribute__((noinline)) uint32_t find_arena(struct transcriber *self, uint64_t key)
{
    struct interned arena = intern(&self->arena_ids, &key, sizeof key);
    if (arena.id >= MAX_ARENAS)
        self->requests.why_not = "it uses too many streams and memory pools";
    if (arena.is_new)
        put(self, (struct request){.kind = REQUEST_ARENA, .size = key >> 32 != 0});
    self->requests.has_private_pools |= key >> 32 != 0;
    self->last_arena_key = key;
    return self->last_arena = arena.id;
}

static inline uint32_t arena_of(struct transcriber *self, uint32_t stream, uint16_t pool)
{
    uint64_t key = (uint64_t)pool << 32 | stream;
    return key == self->last_arena_key ? self->last_arena : find_arena(self, key);
}

static uint64_t device_bytes_of(const struct device_ledger *ledger)
{
    return ledger->total && ledger->total < LARGEST_REQUEST ? ledger->total : UNLIMITED_MEMORY;
}

void transcriber_init(struct transcriber *self, const struct layout *layout,
                      const struct catalog *catalog, const struct device_info *device)
{
    memset(self, 0, sizeof *self);
    self->layout = layout;
    self->catalog = catalog;
    self->ledger = device_ledger_of(device);
    self->requests.device_bytes = device_bytes_of(&self->ledger);
    *ARRAY_PUSH(&self->requests.settings) = settings_default();
    find_arena(self, 0);
}

static void put_segment_state(struct transcriber *self, const struct memory_map *map,
                              const struct map_segment *segment)
{
    const struct range *range = &segment->range;
    uint32_t flags = pool_number(arena_of(self, range->stream, range->pool), segment->small) |
                     (range->expandable ? SAW_EXPANDABLE : 0);
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct map_block *block = &map->blocks.items[segment->first_block + i];
        enum block_state state = part_is_free(block->part) ? BLOCK_FREE : BLOCK_TAKEN;
        put(self, (struct request){
                      .kind = REQUEST_SAW_BLOCK,
                      .name = block->name,
                      .arena = flags | state << SAW_STATE_SHIFT | (i ? 0 : SAW_FIRST_IN_SEGMENT),
                      .size = block->bytes,
                      .address = block->address,
                  });
    }
}

static void pause_checking(struct transcriber *self)
{
    if (!self->paused)
        put(self, (struct request){.kind = REQUEST_SAW_GAP});
    self->paused = true;
}

/* After a gap the order of the segments is unknown, so checking stays paused. */
static void resume_checking(struct transcriber *self)
{
    if (!self->paused || self->requests.has_gap)
        return;
    self->paused = false;
    struct memory_map map = memory_map_of(
        self->layout, MAP_NOW,
        (struct map_context){.catalog = self->catalog,
                             .large_page = requests_settings(&self->requests)->large_segment});
    put(self, (struct request){.kind = REQUEST_SAW_STATE});
    ARRAY_FOREACH (segment, &map.segments)
        put_segment_state(self, &map, segment);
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

/* PyTorch empties the cache by itself before it warms up or captures a graph. */
static void put_empty_cache(struct transcriber *self, uint32_t stack)
{
    bool is_for_graph = false;
    for (; stack && !is_for_graph; stack = stack_caller(self->catalog, stack)) {
        const char *file = stack_frame(self->catalog, stack)->file;
        is_for_graph = strstr(file, "torch/cuda/graphs.py") ||
                       strstr(file, "torch/_inductor/cudagraph_trees.py");
    }
    put(self, (struct request){.kind = REQUEST_EMPTY_CACHE, .name = is_for_graph});
}

/* A request that fails may have mapped some pages first, which the model cannot know. */
static void begin_shortage(struct transcriber *self)
{
    if (!self->shortage.begun)
        self->shortage.since_ns = self->last_time_ns;
    self->shortage.begun = self->unsettled = true;
    self->requests.shortages++;
    if (self->grew)
        pause_checking(self);
}

static void end_shortage(struct transcriber *self, const struct event *event)
{
    struct flushes *flushes = &self->flushes;
    if (self->shortage.is_flush && event->kind == EVENT_ALLOC) {
        flushes->first_step = flushes->count ? flushes->first_step : event->step;
        flushes->steps += !flushes->count || event->step != flushes->last_step;
        flushes->last_step = event->step;
        flushes->count++;
        flushes->bytes += self->shortage.released;
        flushes->time_ns += event->time_ns - self->shortage.since_ns;
        flushes->stack = event->stack;
    }
    memset(&self->shortage, 0, sizeof self->shortage);
}

/* Segments went back to CUDA, and `next` is what followed: did the program ask for it? */
static void judge_release(struct transcriber *self, const struct event *next)
{
    const struct settings *settings = requests_settings(&self->requests);
    bool in_request = next->kind == EVENT_SEGMENT_ADD || next->kind == EVENT_SEGMENT_REFUSED ||
                      next->kind == EVENT_OUT_OF_MEMORY;
    bool was_short = self->shortage.begun || settings->memory_fraction < 1 ||
                     next->kind == EVENT_OUT_OF_MEMORY ||
                     (next->stack && next->stack == self->release.stack);
    if (in_request && was_short && !calls_empty_cache(self->catalog, self->release.stack)) {
        self->shortage.is_flush |= self->shortage.begun || settings->collection_threshold <= 0;
        self->shortage.released += self->release.bytes;
        uint64_t wanted = self->ledger.reserved + self->release.bytes + next->bytes;
        if (self->shortage.is_flush && next->kind == EVENT_SEGMENT_ADD)
            self->requests.full_at = MIN(wanted, self->requests.full_at ?: wanted);
        begin_shortage(self);
    } else {
        put_empty_cache(self, self->release.stack);
    }
    self->release.bytes = 0;
}

void transcriber_settle(struct transcriber *self, const struct event *event)
{
    if (event->flags & EVENT_RESTORED) {
        self->requests.starts_late |= !self->requests.has_gap;
        self->restoring = self->unsettled = true;
        pause_checking(self);
        return;
    }
    if (event->kind == EVENT_SEGMENT_REMOVE || event->kind == EVENT_FREE_COMPLETED ||
        event->kind == EVENT_DEVICE_MEMORY || event->kind == EVENT_TOTALS) {
        if (!self->restoring)
            return;
    } else if (self->release.bytes) {
        judge_release(self, event);
    }
    if (event->kind != EVENT_SEGMENT_REFUSED)
        resume_checking(self);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_OUT_OF_MEMORY) {
        end_shortage(self, event);
        self->grew = false;
    }
    self->restoring = false;
    self->unsettled = self->shortage.begun || self->grew;
}

/* `by_library` says that the rise is an allocation, which fails where there is no room for it. */
static void put_outside(struct transcriber *self, bool by_library)
{
    uint64_t bytes = device_ledger_outside(&self->ledger);
    self->outside = MIN(bytes, LARGEST_REQUEST);
    self->requests.most_outside = MAX(self->requests.most_outside, self->outside);
    put(self, (struct request){.kind = REQUEST_OUTSIDE,
                               .size = self->outside + self->withheld,
                               .name = by_library});
}

static void see_free_memory(struct transcriber *self)
{
    self->requests.device_bytes = device_bytes_of(&self->ledger);
    uint64_t outside = device_ledger_outside(&self->ledger);
    self->withheld = self->shortage.begun && self->withheld
                         ? less_or_zero(self->outside + self->withheld, outside)
                         : 0;
    put_outside(self, false);
}

/* What CUDA grants and refuses corrects the figure for what others hold. */
static void see_segment(struct transcriber *self, const struct event *event)
{
    self->requests.most_reserved = MAX(self->requests.most_reserved, self->ledger.reserved);
    uint64_t left =
        less_or_zero(self->requests.device_bytes, device_ledger_resident(&self->ledger));
    if (self->outside + self->withheld > left) {
        self->withheld = less_or_zero(left, self->outside);
        put_outside(self, false);
    }
    if (event->flags & EVENT_RESTORED)
        return;
    if (!(event->flags & EVENT_EXPANDABLE)) {
        if (self->last_segment)
            self->requests.address_trend += COMPARE(event->address, self->last_segment);
        self->last_segment = event->address;
    }
    self->grew = self->unsettled = true;
    put(self, (struct request){.kind = REQUEST_SAW_SEGMENT,
                               .name = self->shortage.begun,
                               .size = event->bytes,
                               .address = event->address});
}

static void see_refusal(struct transcriber *self, const struct event *event)
{
    uint64_t room = less_or_zero(self->requests.device_bytes,
                                 device_ledger_resident(&self->ledger) + self->outside);
    if (!requests_settings(&self->requests)->expandable &&
        self->requests.device_bytes != UNLIMITED_MEMORY && event->bytes &&
        event->bytes + self->withheld <= room) {
        self->withheld = room - (event->bytes - 1);
        put_outside(self, false);
    }
    begin_shortage(self);
    self->shortage.is_flush = true;
}

static void see_release(struct transcriber *self, const struct event *event)
{
    if (event->flags & EVENT_RESTORED)
        return;
    if (self->grew)
        pause_checking(self);
    uint32_t arena = arena_of(self, event->stream, event->pool);
    put(self, (struct request){.kind = REQUEST_SAW_RELEASE,
                               .arena = arena,
                               .size = event->bytes,
                               .address = event->address});
    if (event->pool)
        put(self, (struct request){.kind = REQUEST_EMPTY_ARENA, .arena = arena});
    else
        self->release.bytes += event->bytes;
    self->release.stack = event->stack;
    self->unsettled = true;
}

static void see_settings(struct transcriber *self, const char *text)
{
    struct settings settings = settings_default();
    struct error error;
    if (!settings_parse(&settings, text, &error))
        self->requests.why_not = "its allocator settings are newer than this program";
    if (settings.async_backend)
        self->requests.why_not = "it uses the cudaMallocAsync backend";
    if (settings_equal(&settings, requests_settings(&self->requests)))
        return;
    put(self, (struct request){.kind = REQUEST_SETTINGS,
                               .name = (uint32_t)self->requests.settings.count});
    *ARRAY_PUSH(&self->requests.settings) = settings;
}

static void see_library(struct transcriber *self, const struct event *event)
{
    if (!takes_device_room(event->memory))
        return;
    self->requests.shortages += event->kind == EVENT_CUDA_REFUSED;
    if (event->kind == EVENT_CUDA_REFUSED)
        put(self, (struct request){.kind = REQUEST_REFUSED, .size = event->bytes});
    else
        put_outside(self, event->kind == EVENT_CUDA_ALLOC);
}

static __attribute__((noinline)) void see_other(struct transcriber *self, const struct event *event)
{
    const char *const *texts = self->catalog->texts.items;
    uint64_t asleep = self->ledger.asleep;
    device_ledger_apply(&self->ledger, event);
    self->requests.has_own_pages |= event->kind == EVENT_SLEEP;
    if (self->ledger.asleep != asleep)
        put(self, (struct request){.kind = REQUEST_ASLEEP,
                                   .size = self->ledger.asleep,
                                   .name = event->kind == EVENT_WAKE});
    switch (event->kind) {
    case EVENT_SEGMENT_ADD:
        return see_segment(self, event);
    case EVENT_SEGMENT_REMOVE:
        return see_release(self, event);
    case EVENT_SEGMENT_REFUSED:
        return see_refusal(self, event);
    case EVENT_SETTINGS:
        return see_settings(self, texts[event->text]);
    case EVENT_CUDA_ALLOC:
    case EVENT_CUDA_FREE:
    case EVENT_CUDA_REFUSED:
        return see_library(self, event);
    case EVENT_DEVICE_MEMORY:
        return see_free_memory(self);
    case EVENT_CONTEXT_CREATE:
    case EVENT_CONTEXT_DESTROY:
        return put_outside(self, false);
    case EVENT_OUT_OF_MEMORY:
        self->requests.shortages++;
        return put(self, (struct request){.kind = REQUEST_FAILED,
                                          .arena = arena_of(self, event->stream, event->pool),
                                          .size = requested_by(self->catalog, event)});
    case EVENT_MARK:
        self->requests.shares_memory |= !strcmp(texts[event->text], "cuda_ipc");
        if (empties_cache(self->catalog, event))
            put_empty_cache(self, event->stack);
        return;
    case EVENT_GAP:
        self->requests.has_gap = true;
        return pause_checking(self);
    default:
        return;
    }
}

void transcriber_after(struct transcriber *self, const struct event *event, uint32_t name)
{
    if (name == NO_NAME) {
        see_other(self, event);
        return;
    }
    struct request request = {.kind = REQUEST_FREE, .name = name};
    if (event->kind == EVENT_ALLOC) {
        request.kind = REQUEST_ALLOC;
        request.size = requested_by(self->catalog, event);
        request.address = event->address;
        request.arena = arena_of(self, event->stream, event->pool);
        self->requests.allocations += !(event->flags & EVENT_RESTORED);
        self->requests.largest_request = MAX(self->requests.largest_request, request.size);
        self->requests.most_held = MAX(self->requests.most_held, self->layout->held);
    }
    self->last_time_ns = event->time_ns;
    if (!self->requests.why_not)
        request_log_write(&self->requests.log, request);
}

void transcriber_deinit(struct transcriber *self)
{
    request_log_deinit(&self->requests.log);
    intern_deinit(&self->arena_ids);
    ARRAY_FREE(&self->requests.settings);
}
