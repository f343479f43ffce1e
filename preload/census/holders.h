/* Which object on the way to a tensor is worth naming: `meter.history`, and neither `meter` nor
 * `meter.history[3]['loss']`. It is the collection in which the ways to tensors branch most. */
#pragma once

#include "preload/census/census.h"

struct branch {
    uint32_t fan;    /* of its referents, how many lead to a block */
    uint32_t holder; /* of what lies beyond it; 0 for none yet */
    uint32_t below;
    uint32_t group; /* for the caller */
    uint8_t depth, traits;
    bool leads_to_block, is_decided, is_final;
};

/* One for each node, or NULL. The caller frees them. */
struct branch *branches_count(const struct census *census);
/* With its `holder` and `traits` filled in. */
const struct branch *branch_of(const struct walk *walk, struct branch *branches, uint32_t tensor);

/* How many entries the holder has, and can come to have, or 0. */
uint64_t holder_length(const struct walk *walk, uint32_t holder);
uint64_t holder_bound(const struct walk *walk, uint32_t holder);

/* The hooks that the user's code has put on modules. */
struct hooks {
    struct hook {
        const char *function, *arguments;
        uint32_t table;
    } hooks[64];
    uint32_t crowded[64]; /* tables with many hooks */
    size_t count, crowded_count;
};

void hooks_find(const struct walk *walk, struct hooks *hooks);
/* The table of a hook whose code refers to this holder, or 0. */
uint32_t hooks_feeding(const struct hooks *hooks, const struct walk *walk, uint32_t holder,
                       const char *name);
