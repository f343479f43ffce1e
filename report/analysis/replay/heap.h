/* Cutting and joining blocks: what allocator.c and segments.c share. */
#pragma once

#include "report/analysis/replay/allocator.h"

/* Making a block may move them all, so no pointer to one lasts across that. */
static inline struct block *block_at(const struct allocator *allocator, uint32_t id)
{
    return &allocator->blocks.items[id];
}

static inline struct pool *pool_of(const struct allocator *allocator, uint32_t id)
{
    return &allocator->pools.items[block_at(allocator, id)->pool];
}

/* Its members are the caller's to set. */
static inline uint32_t block_make(struct allocator *allocator)
{
    uint32_t id = allocator->spare_blocks;
    if (!id)
        return (uint32_t)(ARRAY_PUSH(&allocator->blocks), allocator->blocks.count - 1);
    allocator->spare_blocks = block_at(allocator, id)->higher;
    return id;
}

static inline void block_discard(struct allocator *allocator, uint32_t id)
{
    block_at(allocator, id)->state = BLOCK_SPARE;
    block_at(allocator, id)->higher = allocator->spare_blocks;
    allocator->spare_blocks = id;
}

/* Leaves the block its first `size` bytes, and returns a new one of the rest. Block 0 absorbs the
 * writes to a neighbour that is not there. */
static inline uint32_t block_cut(struct allocator *allocator, uint32_t id, uint64_t size)
{
    uint32_t rest_id = block_make(allocator);
    struct block *block = block_at(allocator, id), *rest = block_at(allocator, rest_id);
    *rest = (struct block){.size = block->size - size,
                           .address = block->address + size,
                           .rank = block->rank,
                           .lower = id,
                           .higher = block->higher,
                           .pool = block->pool,
                           .state = block->state,
                           .expandable = block->expandable};
    block_at(allocator, block->higher)->lower = rest_id;
    block->higher = rest_id;
    block->size = size;
    return rest_id;
}

/* The block swallows its higher neighbour. */
static inline void block_join(struct allocator *allocator, uint32_t id)
{
    struct block *block = block_at(allocator, id);
    uint32_t higher = block->higher;
    block->size += block_at(allocator, higher)->size;
    block->higher = block_at(allocator, higher)->higher;
    block_at(allocator, block->higher)->lower = id;
    block_discard(allocator, higher);
}

static inline void block_cache(struct allocator *allocator, uint32_t id)
{
    struct pool *pool = pool_of(allocator, id);
    block_at(allocator, id)->state = BLOCK_FREE;
    block_at(allocator, id)->idle_since = allocator->searches;
    free_set_insert(&pool->free, allocator->blocks.items, id);
}

static inline void block_uncache(struct allocator *allocator, uint32_t id)
{
    free_set_remove(&pool_of(allocator, id)->free, allocator->blocks.items, id);
}

/* Caches the block, joined with its free neighbours, and returns what they have become. */
static inline uint32_t block_merge_and_cache(struct allocator *allocator, uint32_t id)
{
    uint32_t lower = block_at(allocator, id)->lower, higher = block_at(allocator, id)->higher;
    if (block_at(allocator, higher)->state == BLOCK_FREE) {
        block_uncache(allocator, higher);
        block_join(allocator, id);
    }
    if (block_at(allocator, lower)->state == BLOCK_FREE) {
        block_uncache(allocator, lower);
        block_join(allocator, lower);
        id = lower;
    }
    block_cache(allocator, id);
    return id;
}

/* A free block of at least `size` bytes, out of new memory and not in the cache; or 0. */
uint32_t segments_grow(struct allocator *allocator, uint16_t pool, uint64_t size);
/* Gives CUDA a free block that is a whole segment, or the whole pages of an expandable one. */
void segments_release(struct allocator *allocator, uint32_t id);
