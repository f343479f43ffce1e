/* The sums of a memory map: what the reserved bytes are doing, and whose lines are behind them. */
#pragma once

#include "report/analysis/cache/map.h"
#include "report/analysis/usage/breakdown.h"

#define ACCOUNT_MOST_LINES 8

struct account {
    bool reached; /* false where the run has no such moment */
    struct level_mark mark;
    uint32_t stream;            /* the one at work */
    uint64_t parts[PART_COUNT]; /* they add up to `mark.reserved` */
    uint64_t cached;            /* reserved and not allocated */
    uint64_t pinned_for_long;   /* of PART_PINNED, by blocks from an earlier step */
    uint64_t largest_free;      /* in one piece, for the stream at work */
    /* The lines behind each part: those that allocated the live, pending or pinning blocks, or
     * else reserved the segments. Rounding has none. */
    site_list lines[PART_COUNT];
    struct memory_map map;
};

struct occasion {
    uint64_t event, time_ns;
    uint32_t step, stream; /* the one at work */
    enum phase phase;
};

/* Takes over the map. */
struct account account_of(const struct device_report *device, struct memory_map map,
                          const struct occasion *when);
void account_deinit(struct account *account);

/* Bytes laid at the door of blocks or segments. All zeros is empty. */
struct blame {
    struct live_set set;
    uint64_t bytes;
    uint64_t last_block;
};

/* Charges `bytes` to the block that the map names for `block`: itself, or the one that pins it.
 * Charges to one block must come in a row, for it to count once. */
void blame_block(struct blame *blame, const struct map_block *block, uint64_t bytes);
void blame_stack(struct blame *blame, uint32_t stack, uint64_t bytes);
/* The lines with most to answer for. Frees `blame`, but for its `bytes`. */
site_list blame_lines(struct blame *blame, const struct device_report *device);

/* The same for the first of them alone. */
struct share blame_worst(struct blame *blame, const struct device_report *device);
