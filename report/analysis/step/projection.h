/* Writing on where a failure cut a step short. Blocks are named by their index, as they move. */
#pragma once

#include "report/analysis/step/sample.h"
#include "report/read/inventory.h"

/* Adds a block like this one, born at the next time and not yet freed. */
size_t projection_add(struct sample *draft, struct sample_block block);
/* The same for one without a stack. `shape` may be 0. */
size_t projection_add_bytes(struct sample *draft, uint64_t bytes, uint32_t shape,
                            enum verdict verdict, enum phase phase);
/* The same for one that forward makes in the module with this number, and saves. */
void projection_add_saved(struct sample *draft, double bytes, enum verdict verdict,
                          uint32_t module);
void projection_free(struct sample *draft, size_t block);
/* Has a block be there before the step, and after it. */
void projection_make_resident(struct sample *draft, size_t block);
/* Forgets the blocks from `count` on, and all that happened from their birth. */
void projection_truncate(struct sample *draft, size_t count);

/* What is live at a time, by bucket. Returns the sum. */
uint64_t projection_live(const struct sample *draft, uint32_t time, uint64_t buckets[BUCKET_COUNT]);
/* The first time at which most is live. */
uint32_t projection_peak(const struct sample *draft);

/* Puts the blocks in order of birth again, and sets the times of the passes. */
void projection_settle(struct sample *draft);

/* The index of the module that made it, or NOT_LISTED. */
static inline uint32_t block_module_index(const struct inventory *inventory,
                                          const struct sample_block *block)
{
    const struct listed_module *module = inventory_module(inventory, block->module);
    return module ? (uint32_t)(module - inventory->modules.items) : NOT_LISTED;
}

static inline bool block_is_held(const struct sample_block *block)
{
    return block->dies == SAMPLE_STILL_LIVE;
}
