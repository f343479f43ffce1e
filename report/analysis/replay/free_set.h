/* The free blocks of one pool, in the order that best fit searches them: by size, then by the rank
 * of their segment, then by address. Blocks are numbers into one array, and 0 is no block.
 *
 * Sizes fall into bins, and a bitmap finds the next bin in use. Most bins hold one block, so most
 * operations take a few instructions; each is a treap, so 50,000 equal holes cost little more. A
 * block waits in a list until its bin is searched, as many are joined to a neighbour before that.
 */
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
    uint32_t left, right;   /* its children in its bin, or its neighbours while it waits */
    uint32_t idle_since;    /* the allocator's count of searches when it became free */
    uint16_t pool;
    uint16_t bin;
    uint8_t state;
    bool expandable, waits;
};

/* All zeros is an empty set. */
struct free_set {
    uint64_t used_words, used_bins[BIN_WORDS];
    struct bin {
        uint32_t root;    /* 0 only in an empty bin */
        uint32_t waiting; /* the first */
    } bins[BIN_COUNT];
};

static inline unsigned bin_of(uint64_t size)
{
    uint64_t units = size >> 9;
    unsigned shift = 63 - BIN_STEP_BITS - (unsigned)__builtin_clzll(units | 1U << BIN_STEP_BITS);
    unsigned bin = (shift << BIN_STEP_BITS) + (unsigned)(units >> shift);
    return bin < BIN_COUNT ? bin : BIN_COUNT - 1;
}

void bin_remove(struct bin *bin, struct block *blocks, uint32_t id);
void bin_sort_waiting(struct bin *bin, struct block *blocks);

/* The root of a treap that has all of the bin's blocks. */
static inline uint32_t bin_root(struct bin *bin, struct block *blocks)
{
    if (bin->waiting)
        bin_sort_waiting(bin, blocks);
    return bin->root;
}

/* A block's size, rank and address must not change while it is in the set. */
static inline void free_set_insert(struct free_set *set, struct block *blocks, uint32_t id)
{
    unsigned number = bin_of(blocks[id].size);
    struct bin *bin = &set->bins[number];
    blocks[id].bin = (uint16_t)number;
    blocks[id].left = 0;
    blocks[id].right = bin->waiting;
    blocks[id].waits = bin->root;
    if (bin->root) {
        blocks[bin->waiting].left = id;
        bin->waiting = id;
        return;
    }
    bin->root = id;
    set->used_bins[number / 64] |= UINT64_C(1) << number % 64;
    set->used_words |= UINT64_C(1) << number / 64;
}

static inline void free_set_remove(struct free_set *set, struct block *blocks, uint32_t id)
{
    unsigned number = blocks[id].bin;
    struct bin *bin = &set->bins[number];
    if (bin->root != id || blocks[id].left | blocks[id].right | bin->waiting) {
        bin_remove(bin, blocks, id);
        return;
    }
    bin->root = 0;
    set->used_bins[number / 64] &= ~(UINT64_C(1) << number % 64);
    set->used_words &= ~((uint64_t)!set->used_bins[number / 64] << number / 64);
}

static inline uint32_t free_set_first_above_bin(struct free_set *set, struct block *blocks,
                                                unsigned bin)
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
    uint32_t id = bin_root(&set->bins[word * 64 + (unsigned)__builtin_ctzll(bins)], blocks);
    while (blocks[id].left)
        id = blocks[id].left;
    return id;
}

/* The first block of at least `size` bytes. */
static inline uint32_t free_set_find(struct free_set *set, struct block *blocks, uint64_t size)
{
    unsigned bin = bin_of(size);
    uint32_t best = 0;
    for (uint32_t id = bin_root(&set->bins[bin], blocks); id;) {
        bool fits = blocks[id].size >= size;
        best = fits ? id : best;
        id = fits ? blocks[id].left : blocks[id].right;
    }
    return best ? best : free_set_first_above_bin(set, blocks, bin);
}

/* The block that follows one that is in the set. */
uint32_t free_set_next(struct free_set *set, struct block *blocks, uint32_t id);
