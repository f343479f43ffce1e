/* A model of PyTorch's CUDA caching allocator, on a device that only counts bytes. */
#pragma once

#include "report/analysis/replay/free_set.h"
#include "report/base/memory.h"
#include "report/read/settings.h"

/* An arena is one stream's share of one memory pool. Blocks never pass between arenas. */
#define MAX_ARENAS 4096
/* Larger requests fail alike on any device, and would overflow sums. */
#define LARGEST_REQUEST (UINT64_C(1) << 46)
#define UNLIMITED_MEMORY (UINT64_C(1) << 60)

/* Which of two free blocks of one size is taken. */
enum tie_rule {
    TIES_BY_AGE,             /* the older segment's, from PyTorch 2.13 */
    TIES_BY_RISING_ADDRESS,  /* the lower one, where CUDA hands out rising addresses */
    TIES_BY_FALLING_ADDRESS, /* the same, where they fall */
};

/* The small or the large blocks of an arena. */
struct pool {
    struct free_set free;
    ARRAY(uint32_t) unmapped; /* stretches of expandable segments, by address */
    bool is_private;          /* a graph's or a MemPool's: a flush leaves it alone */
};

struct allocator {
    /* The caller sets these, and may change them at any time. */
    struct settings settings;
    enum tie_rule ties;
    uint64_t device_bytes; /* or UNLIMITED_MEMORY */
    uint64_t outside;      /* of the device's bytes, those that others hold */
    uint64_t asleep;       /* of those reserved, those that take no room */
    bool never_refused;    /* CUDA grants all, whatever the device's size */
    uint64_t next_segment; /* where the next new segment lies; 0 lets the model choose */

    uint64_t reserved, peak_reserved;
    uint64_t flushes; /* times that the whole cache was released to retry a request */

    ARRAY(struct block) blocks;
    ARRAY(struct pool) pools; /* an arena's small pool, then its large one */
    uint32_t spare_blocks;    /* linked by `higher` */
    uint32_t segments_made;
    uint32_t searches; /* of the large pools that are not private, while garbage is collected */
    uint64_t address_space_used;
};

void allocator_init(struct allocator *allocator);
void allocator_deinit(struct allocator *allocator);
/* Opens the next arena. They are numbered from 0, up to MAX_ARENAS. */
void allocator_add_arena(struct allocator *allocator, bool is_private);

/* The block that PyTorch would hand out, or 0 where it would run out of memory. */
uint32_t allocator_take(struct allocator *allocator, uint32_t arena, uint64_t requested);
/* The same for a request that already failed once: PyTorch does not search its cache again. */
uint32_t allocator_retake(struct allocator *allocator, uint32_t arena, uint64_t requested);
void allocator_give_back(struct allocator *allocator, uint32_t block);

/* What torch.cuda.empty_cache() does outside private pools. */
void allocator_empty_cache(struct allocator *allocator);
/* The same for one arena, private or not. */
void allocator_empty_arena(struct allocator *allocator, uint32_t arena);
/* Releases exactly this stretch, as a recording says. Returns false where it is not free. */
bool allocator_release_at(struct allocator *allocator, uint32_t arena, uint64_t address,
                          uint64_t size);

/* What the device has free, and as much of it as the memory fraction allows. */
uint64_t allocator_device_room(const struct allocator *allocator);
uint64_t allocator_room(const struct allocator *allocator);
/* What allocator_empty_cache() would release. */
uint64_t allocator_releasable(const struct allocator *allocator);

/* Building a state that a recording gives: forget all blocks, then add each in address order.
 * `lower` is the one before it in its range of reserved addresses, or 0. Returns the block, which
 * is part of `lower` if both are free. */
void allocator_clear(struct allocator *allocator);
uint32_t allocator_adopt(struct allocator *allocator, uint32_t lower, struct block block);

static inline uint16_t pool_number(uint32_t arena, bool small)
{
    return (uint16_t)(2 * arena + !small);
}
