/* Which blocks are variables: weights, and an optimizer's slots.
 *
 * The stack tells this of a variable's first block only. An assignment moves the variable into a
 * block that any operator may have made, on a thread with no Python frames, and frees the old one.
 * So when a variable's block dies, its place goes to the block of the same size, among those then
 * live, that lives longest. */
#pragma once

#include "report/model/verdict.h"
#include "report/read/source.h"

struct variables {
    ARRAY(uint8_t) verdicts; /* by allocation; VERDICT_NO_EVIDENCE for what is no variable */
};

/* Reads the events once. `allocations` is how many the device has. */
void variables_find(struct variables *variables, struct source *source, size_t device,
                    uint64_t allocations);

/* The allocation's verdict if it is a variable's, and else `otherwise`. */
static inline enum verdict variables_verdict(const struct variables *variables, uint64_t allocation,
                                             enum verdict otherwise)
{
    if (allocation < variables->verdicts.count && variables->verdicts.items[allocation])
        return variables->verdicts.items[allocation];
    return otherwise;
}
