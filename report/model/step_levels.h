/* How high memory stands in each step, and how it grows from one to the next. */
#pragma once

#include "report/base/memory.h"
#include "report/model/ledger.h"
#include "report/model/origin.h"

/* Step 1 makes the optimizer's state, so step 2 is the first that starts with it. */
#define FIRST_STEADY_STEP 2

struct step_levels {
    uint64_t lowest, highest; /* allocated */
    uint64_t highest_event;
    uint64_t reserved; /* at its end */
    uint64_t allocations, requested;
    uint64_t evidence; /* SEEN_ bits */
    bool seems_to_update;
};

/* Set `origins` and zero the rest. */
struct step_table {
    const struct origins *origins;
    ARRAY(struct step_levels) steps; /* by number: 0 is the loading, and the last is under way */
    uint32_t first_whole;            /* since the last gap */
    struct ledger ledger;
};

/* Takes each event of a walk. */
void step_table_see(struct step_table *table, const struct event *event, uint64_t index);

/* The number of the last step that is over. */
static inline uint32_t step_table_completed(const struct step_table *table)
{
    return (uint32_t)less_or_zero(table->steps.count, 2);
}

/* Bytes a step, over the later half of the whole steady steps. */
struct step_growth {
    uint32_t steps; /* that it rests on; with fewer than two, the rest is zeros */
    double kept;    /* of what stays allocated throughout a step */
    double reserved;
    bool is_steady; /* `kept` rose in each of them, and they are enough to tell */
};

struct step_growth step_table_growth(const struct step_table *table);

/* Whether the latest steps update the weights and are all alike, so that more should need no more.
 */
bool step_table_repeats(const struct step_table *table);
