#include "report/analysis/replay/free_set.h"

static bool precedes(const struct block *left, const struct block *right)
{
    if (left->size != right->size)
        return left->size < right->size;
    if (left->rank != right->rank)
        return left->rank < right->rank;
    /* Only a damaged input gives two blocks one address. */
    return left->address != right->address ? left->address < right->address : left < right;
}

static uint32_t priority(uint32_t id)
{
    id *= 0x9e3779b1U;
    return (id ^ id >> 15) * 0x85ebca6bU;
}

static void treap_insert(struct block *blocks, uint32_t *root, uint32_t id)
{
    struct block *block = &blocks[id];
    while (*root && priority(*root) > priority(id))
        root = precedes(block, &blocks[*root]) ? &blocks[*root].left : &blocks[*root].right;
    uint32_t *before = &block->left, *after = &block->right;
    for (uint32_t rest = *root; rest;) {
        if (precedes(&blocks[rest], block)) {
            *before = rest;
            before = &blocks[rest].right;
            rest = *before;
        } else {
            *after = rest;
            after = &blocks[rest].left;
            rest = *after;
        }
    }
    *before = *after = 0;
    *root = id;
}

static void treap_remove(struct block *blocks, uint32_t *root, uint32_t id)
{
    const struct block *block = &blocks[id];
    while (*root != id)
        root = precedes(block, &blocks[*root]) ? &blocks[*root].left : &blocks[*root].right;
    uint32_t before = block->left, after = block->right;
    while (before && after) {
        if (priority(before) > priority(after)) {
            *root = before;
            root = &blocks[before].right;
            before = *root;
        } else {
            *root = after;
            root = &blocks[after].left;
            after = *root;
        }
    }
    *root = before | after;
}

/* Block 0 absorbs the write to a neighbour that is not there. */
static void stop_waiting(struct bin *bin, struct block *blocks, uint32_t id)
{
    struct block *block = &blocks[id];
    *(bin->waiting == id ? &bin->waiting : &blocks[block->left].right) = block->right;
    blocks[block->right].left = block->left;
    block->waits = false;
}

static void sort_one(struct bin *bin, struct block *blocks)
{
    uint32_t id = bin->waiting;
    stop_waiting(bin, blocks, id);
    treap_insert(blocks, &bin->root, id);
}

void bin_sort_waiting(struct bin *bin, struct block *blocks)
{
    while (bin->waiting)
        sort_one(bin, blocks);
}

void bin_remove(struct bin *bin, struct block *blocks, uint32_t id)
{
    if (blocks[id].waits)
        stop_waiting(bin, blocks, id);
    else
        treap_remove(blocks, &bin->root, id);
    if (!bin->root)
        sort_one(bin, blocks);
}

uint32_t free_set_next(struct free_set *set, struct block *blocks, uint32_t id)
{
    uint32_t best = 0;
    for (uint32_t at = bin_root(&set->bins[blocks[id].bin], blocks); at;) {
        bool follows = precedes(&blocks[id], &blocks[at]);
        best = follows ? at : best;
        at = follows ? blocks[at].left : blocks[at].right;
    }
    return best ? best : free_set_first_above_bin(set, blocks, blocks[id].bin);
}
