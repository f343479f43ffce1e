/* Which of a run's inventories describes the peak. */
#pragma once

#include "report/model/totals.h"
#include "report/read/source.h"

/* NULL where there is none. Reads the events once more if the models changed around the peak. */
const struct inventory *peak_inventory(struct source *source, size_t device,
                                       const struct peak *peak);

/* Whether a block was there when the inventory was taken, so that its address means the same in
 * both. `died_ns` is UINT64_MAX for one that was not seen to be freed. */
static inline bool inventory_saw(const struct inventory *inventory, uint64_t born_ns,
                                 uint64_t died_ns)
{
    return born_ns <= inventory->time_ns && inventory->time_ns <= died_ns;
}

/* A block that a key frame restores may be of any age. */
static inline uint64_t birth_of(const struct event *allocation)
{
    return allocation->flags & EVENT_RESTORED ? 0 : allocation->time_ns;
}
