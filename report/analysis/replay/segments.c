/* The model's dealings with CUDA: whole segments, and the pages of expandable ones. */
#include <string.h>

#include "report/analysis/replay/heap.h"

#define FIRST_ADDRESS (UINT64_C(1) << 62)
/* Where the device's size is unknown, a span that no real run fills. */
#define UNKNOWN_DEVICE_SPAN (UINT64_C(1) << 47)

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static uint64_t page_size(const struct allocator *allocator, uint16_t pool)
{
    return pool % 2 ? allocator->settings.large_segment : SMALL_SEGMENT;
}

uint64_t allocator_device_room(const struct allocator *allocator)
{
    uint64_t used = less_or_zero(allocator->reserved, allocator->asleep) + allocator->outside;
    return used < allocator->device_bytes ? allocator->device_bytes - used : 0;
}

static uint64_t allowed_room(const struct allocator *allocator)
{
    if (allocator->settings.memory_fraction >= 1)
        return UNLIMITED_MEMORY;
    uint64_t allowed =
        (uint64_t)(allocator->settings.memory_fraction * (double)allocator->device_bytes);
    return allocator->reserved < allowed ? allowed - allocator->reserved : 0;
}

uint64_t allocator_room(const struct allocator *allocator)
{
    uint64_t on_device = allocator_device_room(allocator), allowed = allowed_room(allocator);
    return on_device < allowed ? on_device : allowed;
}

/* The address space that PyTorch sets aside for an expandable segment. */
static uint64_t expandable_span(const struct allocator *allocator)
{
    if (allocator->device_bytes >= UNKNOWN_DEVICE_SPAN)
        return UNKNOWN_DEVICE_SPAN;
    return allocator->device_bytes + allocator->device_bytes / 8;
}

static bool reserve(struct allocator *allocator, uint64_t size)
{
    if (size > allocator_device_room(allocator) && !allocator->never_refused)
        return false;
    allocator->reserved += size;
    allocator->peak_reserved = MAX(allocator->peak_reserved, allocator->reserved);
    return true;
}

/* The model's own addresses are multiples of the page size, which unmapping relies on. */
static uint64_t choose_address(struct allocator *allocator, uint64_t size, uint64_t page)
{
    uint64_t address = allocator->next_segment;
    allocator->next_segment = 0;
    if (address)
        return address;
    uint64_t used = allocator->address_space_used;
    allocator->address_space_used += size + page;
    if (allocator->ties == TIES_BY_FALLING_ADDRESS)
        return (FIRST_ADDRESS - used - size) / page * page;
    return round_up(FIRST_ADDRESS + used, page);
}

static size_t unmapped_position(const struct allocator *allocator, uint32_t id)
{
    const struct pool *pool = pool_of(allocator, id);
    size_t at = 0;
    while (at < pool->unmapped.count && block_at(allocator, pool->unmapped.items[at])->address <=
                                            block_at(allocator, id)->address)
        at++;
    return at;
}

static void list_unmapped(struct allocator *allocator, uint32_t id)
{
    struct pool *pool = pool_of(allocator, id);
    size_t at = unmapped_position(allocator, id);
    block_at(allocator, id)->state = BLOCK_UNMAPPED;
    ARRAY_PUSH(&pool->unmapped);
    uint32_t *list = pool->unmapped.items;
    memmove(list + at + 1, list + at, (pool->unmapped.count - 1 - at) * sizeof *list);
    list[at] = id;
}

static void unlist_unmapped(struct allocator *allocator, uint32_t id)
{
    struct pool *pool = pool_of(allocator, id);
    uint32_t *list = pool->unmapped.items;
    size_t at = 0;
    while (list[at] != id)
        at++;
    memmove(list + at, list + at + 1, (--pool->unmapped.count - at) * sizeof *list);
}

/* Appends a block to `lower`, or starts a segment with it. It is in no list yet. */
static uint32_t link_block(struct allocator *allocator, uint32_t lower, struct block block)
{
    uint32_t id = block_make(allocator);
    block.lower = lower;
    if (lower) {
        block.rank = block_at(allocator, lower)->rank;
        block_at(allocator, lower)->higher = id;
    } else if (allocator->ties == TIES_BY_AGE) {
        block.rank = ++allocator->segments_made;
    }
    *block_at(allocator, id) = block;
    return id;
}

static uint32_t make_segment(struct allocator *allocator, uint16_t pool, uint64_t size,
                             bool expandable)
{
    uint64_t page = expandable ? page_size(allocator, pool) : SMALL_SEGMENT;
    size = expandable ? round_up(size, page) : size;
    return link_block(allocator, 0,
                      (struct block){.size = size,
                                     .address = choose_address(allocator, size, page),
                                     .pool = pool,
                                     .state = BLOCK_FREE,
                                     .expandable = expandable});
}

/* Cuts the block out of the last unmapped stretch of its pool. A block outside that starts a new
 * expandable segment. */
static uint32_t adopt_expandable(struct allocator *allocator, struct block block)
{
    const struct pool *pool = &allocator->pools.items[block.pool];
    uint32_t id = pool->unmapped.count ? pool->unmapped.items[pool->unmapped.count - 1] : 0;
    const struct block *tail = block_at(allocator, id);
    if (id && block.address >= tail->address && block.size <= tail->size &&
        block.address - tail->address <= tail->size - block.size) {
        if (block.address > tail->address)
            id = block_cut(allocator, id, block.address - tail->address);
        else
            unlist_unmapped(allocator, id);
    } else {
        uint64_t span = expandable_span(allocator);
        allocator->next_segment = block.address;
        id = make_segment(allocator, block.pool, span > block.size ? span : block.size, true);
    }
    if (block.size < block_at(allocator, id)->size)
        list_unmapped(allocator, block_cut(allocator, id, block.size));
    return id;
}

uint32_t allocator_adopt(struct allocator *allocator, uint32_t lower, struct block block)
{
    uint32_t id =
        block.expandable ? adopt_expandable(allocator, block) : link_block(allocator, lower, block);
    reserve(allocator, block.size);
    block_at(allocator, id)->state = block.state;
    return block.state == BLOCK_FREE ? block_merge_and_cache(allocator, id) : id;
}

static bool is_vacant(const struct allocator *allocator, uint32_t id)
{
    uint8_t state = block_at(allocator, id)->state;
    return state == BLOCK_FREE || state == BLOCK_UNMAPPED;
}

/* The lowest run of free and unmapped blocks that is long enough, in a new segment if need be. */
static uint32_t find_vacancy(struct allocator *allocator, uint16_t pool, uint64_t size)
{
    const struct pool *list = &allocator->pools.items[pool];
    for (size_t i = 0; i < list->unmapped.count; i++) {
        uint32_t first = list->unmapped.items[i];
        if (is_vacant(allocator, block_at(allocator, first)->lower))
            first = block_at(allocator, first)->lower;
        uint64_t length = 0;
        for (uint32_t id = first; length < size && is_vacant(allocator, id);
             id = block_at(allocator, id)->higher)
            length += block_at(allocator, id)->size;
        if (length >= size)
            return first;
    }
    if (size > expandable_span(allocator))
        return 0;
    uint32_t id = make_segment(allocator, pool, expandable_span(allocator), true);
    list_unmapped(allocator, id);
    return id;
}

/* Maps pages for up to `size` bytes at the block's start. Returns the free block they join. */
static uint32_t map(struct allocator *allocator, uint32_t id, uint64_t size)
{
    uint64_t whole = block_at(allocator, id)->size;
    size = round_up(size, page_size(allocator, block_at(allocator, id)->pool));
    if (!reserve(allocator, size < whole ? size : whole))
        return 0;
    unlist_unmapped(allocator, id);
    if (size < whole)
        list_unmapped(allocator, block_cut(allocator, id, size));
    return block_merge_and_cache(allocator, id);
}

static uint32_t expand(struct allocator *allocator, uint16_t pool, uint64_t size)
{
    uint32_t id = find_vacancy(allocator, pool, size);
    if (block_at(allocator, id)->state == BLOCK_UNMAPPED)
        id = map(allocator, id, size);
    while (id && block_at(allocator, id)->size < size) {
        const struct block *block = block_at(allocator, id);
        if (block_at(allocator, block->higher)->state != BLOCK_UNMAPPED)
            return 0;
        id = map(allocator, block->higher, size - block->size);
    }
    if (id)
        block_uncache(allocator, id);
    return id;
}

/* The memory fraction is held against a whole segment even where a few pages would do. */
uint32_t segments_grow(struct allocator *allocator, uint16_t pool, uint64_t size)
{
    uint64_t segment = settings_segment(&allocator->settings, size);
    if (segment > allowed_room(allocator))
        return 0;
    if (allocator->settings.expandable)
        return expand(allocator, pool, size);
    return reserve(allocator, segment) ? make_segment(allocator, pool, segment, false) : 0;
}

/* [start, end) lies in the free block. */
static void unmap(struct allocator *allocator, uint32_t id, uint64_t start, uint64_t end)
{
    block_uncache(allocator, id);
    if (start > block_at(allocator, id)->address) {
        uint32_t before = id;
        id = block_cut(allocator, before, start - block_at(allocator, before)->address);
        block_cache(allocator, before);
    }
    if (end - start < block_at(allocator, id)->size)
        block_cache(allocator, block_cut(allocator, id, end - start));
    allocator->reserved -= end - start;

    uint32_t lower = block_at(allocator, id)->lower, higher = block_at(allocator, id)->higher;
    if (block_at(allocator, higher)->state == BLOCK_UNMAPPED) {
        unlist_unmapped(allocator, higher);
        block_join(allocator, id);
    }
    if (block_at(allocator, lower)->state == BLOCK_UNMAPPED) {
        unlist_unmapped(allocator, lower);
        block_join(allocator, lower);
        id = lower;
    }
    if (block_at(allocator, id)->lower || block_at(allocator, id)->higher)
        list_unmapped(allocator, id);
    else
        block_discard(allocator, id);
}

/* How much of a free block could go back to CUDA, and from which address. */
static uint64_t releasable(const struct allocator *allocator, const struct block *block,
                           uint64_t *start)
{
    *start = block->address;
    if (!block->expandable)
        return block->lower || block->higher ? 0 : block->size;
    uint64_t page = page_size(allocator, block->pool);
    uint64_t lead = (page - block->address % page) % page;
    *start += lead;
    return lead < block->size ? (block->size - lead) / page * page : 0;
}

uint64_t allocator_releasable(const struct allocator *allocator)
{
    uint64_t bytes = 0, start = 0;
    struct block *blocks = allocator->blocks.items;
    ARRAY_FOREACH (pool, &allocator->pools)
        for (uint32_t id = pool->is_private ? 0 : free_set_find(&pool->free, blocks, SMALL_SEGMENT);
             id; id = free_set_next(&pool->free, blocks, id))
            bytes += releasable(allocator, &blocks[id], &start);
    return bytes;
}

void segments_release(struct allocator *allocator, uint32_t id)
{
    uint64_t start = 0, size = releasable(allocator, block_at(allocator, id), &start);
    if (size && block_at(allocator, id)->expandable) {
        unmap(allocator, id, start, start + size);
    } else if (size) {
        allocator->reserved -= size;
        block_uncache(allocator, id);
        block_discard(allocator, id);
    }
}

bool allocator_release_at(struct allocator *allocator, uint32_t arena, uint64_t address,
                          uint64_t size)
{
    for (int small = 0; size && small < 2; small++) {
        struct free_set *set = &allocator->pools.items[pool_number(arena, small)].free;
        for (uint32_t id = free_set_find(set, allocator->blocks.items, size); id;
             id = free_set_next(set, allocator->blocks.items, id)) {
            const struct block *block = block_at(allocator, id);
            if (address < block->address || address - block->address > block->size - size)
                continue;
            uint64_t before = allocator->reserved;
            if (block->expandable)
                unmap(allocator, id, address, address + size);
            else
                segments_release(allocator, id);
            return before - allocator->reserved == size;
        }
    }
    return false;
}
