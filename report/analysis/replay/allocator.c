/* The model's choices: which cached block serves a request, and what is released when none does. */
#include "report/analysis/replay/heap.h"

struct block_list {
    uint32_t *items;
    size_t count, capacity;
};

void allocator_init(struct allocator *allocator)
{
    *allocator =
        (struct allocator){.settings = settings_default(), .device_bytes = UNLIMITED_MEMORY};
    ARRAY_PUSH(&allocator->blocks);
}

void allocator_clear(struct allocator *allocator)
{
    ARRAY_FOREACH (pool, &allocator->pools) {
        ARRAY_FREE(&pool->unmapped);
        *pool = (struct pool){.is_private = pool->is_private};
    }
    allocator->blocks.count = 1;
    allocator->spare_blocks = 0;
    allocator->reserved = 0;
}

void allocator_deinit(struct allocator *allocator)
{
    allocator_clear(allocator);
    ARRAY_FREE(&allocator->pools);
    ARRAY_FREE(&allocator->blocks);
}

void allocator_add_arena(struct allocator *allocator, bool is_private)
{
    ARRAY_PUSH(&allocator->pools)->is_private = is_private;
    ARRAY_PUSH(&allocator->pools)->is_private = is_private;
}

static bool collects_garbage(const struct settings *settings)
{
    return settings->collection_threshold > 0 && settings->memory_fraction < 1;
}

static uint64_t size_once_expanded(const struct block *blocks, uint32_t id)
{
    const struct block *higher = &blocks[blocks[id].higher];
    return blocks[id].size + (higher->state == BLOCK_UNMAPPED ? higher->size : 0);
}

/* A block that can grow counts as large as it could become, so it is the last to be chosen. With
 * the setting turned off again, no expandable block is. */
static uint32_t pass_over_expandable(const struct allocator *allocator, struct free_set *set,
                                     uint32_t id)
{
    struct block *blocks = allocator->blocks.items;
    if (!allocator->settings.expandable) {
        while (id && blocks[id].expandable)
            id = free_set_next(set, blocks, id);
        return id;
    }
    while (blocks[blocks[id].higher].state == BLOCK_UNMAPPED) {
        uint32_t next = free_set_next(set, blocks, id);
        if (!next || size_once_expanded(blocks, next) >= size_once_expanded(blocks, id))
            break;
        id = next;
    }
    return id;
}

static uint32_t search_cache(struct allocator *allocator, struct pool *pool, uint64_t size)
{
    const struct settings *settings = &allocator->settings;
    struct block *blocks = allocator->blocks.items;
    if (collects_garbage(settings))
        allocator->searches += size > LARGEST_SMALL_BLOCK && !pool->is_private;
    uint32_t id = free_set_find(&pool->free, blocks, size);
    if (blocks[id].expandable)
        id = pass_over_expandable(allocator, &pool->free, id);
    uint64_t too_large =
        size < settings->max_split ? settings->max_split : size + settings->max_non_split_rounding;
    if (!id || blocks[id].size >= too_large)
        return 0;
    free_set_remove(&pool->free, blocks, id);
    return id;
}

/* Appends the pool's free blocks of at least `size` bytes, in the order of the search. */
static void list_free(const struct allocator *allocator, struct pool *pool, uint64_t size,
                      struct block_list *list)
{
    for (uint32_t id = free_set_find(&pool->free, allocator->blocks.items, size); id;
         id = free_set_next(&pool->free, allocator->blocks.items, id))
        *ARRAY_PUSH(list) = id;
}

void allocator_empty_arena(struct allocator *allocator, uint32_t arena)
{
    struct block_list list = {0};
    for (int small = 0; small < 2; small++)
        list_free(allocator, &allocator->pools.items[pool_number(arena, small)], SMALL_SEGMENT,
                  &list);
    ARRAY_FOREACH (id, &list)
        segments_release(allocator, *id);
    ARRAY_FREE(&list);
}

void allocator_empty_cache(struct allocator *allocator)
{
    for (uint32_t arena = 0; arena < allocator->pools.count / 2; arena++)
        if (!allocator->pools.items[pool_number(arena, true)].is_private)
            allocator_empty_arena(allocator, arena);
}

static uint32_t age_of(const struct allocator *allocator, uint32_t id)
{
    return allocator->searches - block_at(allocator, id)->idle_since;
}

/* Releases the large segments that have been idle for longer than the mean, round after round,
 * until what is reserved is under the threshold. */
static void collect_garbage(struct allocator *allocator)
{
    const struct settings *settings = &allocator->settings;
    uint64_t allowed = (uint64_t)(settings->memory_fraction * (double)allocator->device_bytes);
    uint64_t threshold = (uint64_t)(settings->collection_threshold * (double)allowed);
    if (allocator->reserved <= threshold)
        return;
    struct block_list list = {0};
    for (size_t pool = 1; pool < allocator->pools.count; pool += 2)
        if (!allocator->pools.items[pool].is_private)
            list_free(allocator, &allocator->pools.items[pool], 0, &list);
    size_t count = 0;
    ARRAY_FOREACH (id, &list)
        if (!block_at(allocator, *id)->lower && !block_at(allocator, *id)->higher &&
            !block_at(allocator, *id)->expandable)
            list.items[count++] = *id;
    while (count && allocator->reserved > threshold) {
        uint64_t total_age = 0;
        for (size_t i = 0; i < count; i++)
            total_age += age_of(allocator, list.items[i]);
        list.count = count;
        count = 0;
        ARRAY_FOREACH (id, &list) {
            if (age_of(allocator, *id) * (uint64_t)list.count >= total_age)
                segments_release(allocator, *id);
            else
                list.items[count++] = *id;
        }
    }
    ARRAY_FREE(&list);
}

/* Releases one block that is too large to split and large enough for the request, or else several,
 * the largest first. Returns whether that made room. */
static bool release_oversize(struct allocator *allocator, struct pool *pool, uint64_t size)
{
    uint64_t max_split = allocator->settings.max_split;
    if (max_split == SPLIT_ALWAYS)
        return false;
    uint64_t wanted = size < max_split ? max_split : size, before = allocator->reserved;
    uint32_t single = free_set_find(&pool->free, allocator->blocks.items, wanted);
    if (single && !block_at(allocator, single)->expandable) {
        segments_release(allocator, single);
        return true;
    }
    struct block_list list = {0};
    list_free(allocator, pool, max_split, &list);
    for (size_t at = list.count; at-- && before - allocator->reserved < wanted;)
        if (!block_at(allocator, list.items[at])->expandable &&
            block_at(allocator, list.items[at])->size < wanted)
            segments_release(allocator, list.items[at]);
    ARRAY_FREE(&list);
    return before - allocator->reserved >= wanted;
}

static __attribute__((noinline)) uint32_t obtain(struct allocator *allocator, uint16_t pool,
                                                 uint64_t size)
{
    if (collects_garbage(&allocator->settings))
        collect_garbage(allocator);
    uint32_t id = segments_grow(allocator, pool, size);
    if (!id && release_oversize(allocator, &allocator->pools.items[pool], size))
        id = segments_grow(allocator, pool, size);
    if (id)
        return id;
    allocator->flushes++;
    allocator_empty_cache(allocator);
    return segments_grow(allocator, pool, size);
}

static inline uint32_t take(struct allocator *allocator, uint32_t arena, uint64_t requested,
                            bool search)
{
    uint64_t size = settings_round(&allocator->settings, requested);
    uint16_t pool = pool_number(arena, size <= LARGEST_SMALL_BLOCK);
    uint32_t id = search ? search_cache(allocator, &allocator->pools.items[pool], size) : 0;
    if (!id && !(id = obtain(allocator, pool, size)))
        return 0;
    if (settings_split(&allocator->settings, size, block_at(allocator, id)->size))
        block_cache(allocator, block_cut(allocator, id, size));
    block_at(allocator, id)->state = BLOCK_TAKEN;
    return id;
}

uint32_t allocator_take(struct allocator *allocator, uint32_t arena, uint64_t requested)
{
    return take(allocator, arena, requested, true);
}

uint32_t allocator_retake(struct allocator *allocator, uint32_t arena, uint64_t requested)
{
    return take(allocator, arena, requested, false);
}

void allocator_give_back(struct allocator *allocator, uint32_t block)
{
    block_merge_and_cache(allocator, block);
}
