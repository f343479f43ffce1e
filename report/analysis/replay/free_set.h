/* The free blocks of one pool, in the order that best fit searches them: by size, then by the rank
 * of their segment, then by address. Blocks are numbers into one array, and 0 is no block.
 *
 * Sizes fall into bins, and a bitmap finds the next bin in use. Most bins hold one block, so most
 * operations take a few instructions; each is a treap, so 50,000 equal holes cost little more. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BIN_STEP_BITS 5 /* 32 bins for each power of two */
#define BIN_WORDS 20
#define BIN_COUNT (64 * BIN_WORDS)

enum block_state {
    BLOCK_SPARE,
    BLOCK_FREE,
    BLOCK_TAKEN,
    BLOCK_UNMAPPED
};

struct block {
    uint64_t size, address;
    uint32_t rank;
    uint32_t lower, higher; /* its neighbours in its segment */
    uint32_t left, right;   /* its children in its bin */
    uint32_t idle_since;    /* the allocator's count of searches when it became free */
    uint16_t pool;
    uint16_t bin;
    uint8_t state;
    bool expandable;
};

/* All zeros is an empty set. */
struct free_set {
    uint64_t used_words, used_bins[BIN_WORDS];
    uint32_t roots[BIN_COUNT];
};

static inline unsigned bin_of(uint64_t size)
{
    uint64_t units = size >> 9;
    unsigned shift = 63 - BIN_STEP_BITS - (unsigned)__builtin_clzll(units | 1U << BIN_STEP_BITS);
    unsigned bin = (shift << BIN_STEP_BITS) + (unsigned)(units >> shift);
    return bin < BIN_COUNT ? bin : BIN_COUNT - 1;
}

void treap_insert(struct block *blocks, uint32_t *root, uint32_t id);
void treap_remove(struct block *blocks, uint32_t *root, uint32_t id);

/* A block's size, rank and address must not change while it is in the set. */
static inline void free_set_insert(struct free_set *set, struct block *blocks, uint32_t id)
{
    unsigned bin = bin_of(blocks[id].size);
    blocks[id].bin = (uint16_t)bin;
    blocks[id].left = blocks[id].right = 0;
    if (set->roots[bin]) {
        treap_insert(blocks, &set->roots[bin], id);
        return;
    }
    set->roots[bin] = id;
    set->used_bins[bin / 64] |= UINT64_C(1) << bin % 64;
    set->used_words |= UINT64_C(1) << bin / 64;
}

static inline void free_set_remove(struct free_set *set, struct block *blocks, uint32_t id)
{
    unsigned bin = blocks[id].bin;
    if (set->roots[bin] != id || blocks[id].left | blocks[id].right) {
        treap_remove(blocks, &set->roots[bin], id);
        return;
    }
    set->roots[bin] = 0;
    set->used_bins[bin / 64] &= ~(UINT64_C(1) << bin % 64);
    set->used_words &= ~((uint64_t)!set->used_bins[bin / 64] << bin / 64);
}

static inline uint32_t free_set_first_above_bin(const struct free_set *set,
                                                const struct block *blocks, unsigned bin)
{
    unsigned word = bin / 64;
    uint64_t bins = set->used_bins[word] & ~UINT64_C(1) << bin % 64;
    if (!bins) {
        uint64_t words = set->used_words & ~UINT64_C(1) << word;
        if (!words)
            return 0;
        word = (unsigned)__builtin_ctzll(words);
        bins = set->used_bins[word];
    }
    uint32_t id = set->roots[word * 64 + (unsigned)__builtin_ctzll(bins)];
    while (blocks[id].left)
        id = blocks[id].left;
    return id;
}

/* The first block of at least `size` bytes. */
static inline uint32_t free_set_find(const struct free_set *set, const struct block *blocks,
                                     uint64_t size)
{
    unsigned bin = bin_of(size);
    uint32_t best = 0;
    for (uint32_t id = set->roots[bin]; id;) {
        bool fits = blocks[id].size >= size;
        best = fits ? id : best;
        id = fits ? blocks[id].left : blocks[id].right;
    }
    return best ? best : free_set_first_above_bin(set, blocks, bin);
}

/* The block that follows one that is in the set. */
uint32_t free_set_next(const struct free_set *set, const struct block *blocks, uint32_t id);
