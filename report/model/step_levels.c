#include "report/model/step_levels.h"

#include <string.h>

#include "report/base/bucket.h"
#include "report/model/evidence.h"

/* The first step makes the optimizer's state, and DDP rebuilds its buckets in the second. */
#define UNSETTLED_STEPS 2
#define LEAST_REPEATS 3

void step_table_see(struct step_table *table, const struct event *event, uint64_t index)
{
    bool is_new = event->step >= table->steps.count;
    struct step_levels *step = ARRAY_AT(&table->steps, event->step);
    const struct catalog *catalog = table->origins->catalog;
    ledger_apply(&table->ledger, event);
    step->lowest = is_new ? table->ledger.allocated : MIN(step->lowest, table->ledger.allocated);
    step->reserved = table->ledger.reserved;
    if (table->ledger.allocated > step->highest) {
        step->highest = table->ledger.allocated;
        step->highest_event = index;
    }
    if (event->kind == EVENT_ALLOC) {
        step->allocations++;
        step->requested += catalog->shapes.items[event->shape].requested;
        step->seems_to_update |=
            event->phase == PHASE_OPTIMIZER || event->bucket == BUCKET_GRADIENT;
    } else if (event->kind == EVENT_GAP) {
        table->first_whole = event->step + 1;
    }
    if (event->kind == EVENT_ALLOC ||
        (event->kind == EVENT_MARK && !strstr(catalog->texts.items[event->text], "zero_grad")))
        step->evidence |= origin_of(table->origins, event->stack)->evidence;
}

struct step_growth step_table_growth(const struct step_table *table)
{
    uint32_t last = step_table_completed(table), first = MAX(table->first_whole, FIRST_STEADY_STEP);
    if (last <= first)
        return (struct step_growth){.steps = last == first};
    first = MAX(first, (table->first_whole + last) / 2);
    const struct step_levels *steps = table->steps.items;
    struct step_growth growth = {
        .steps = last - first + 1,
        .kept = ((double)steps[last].lowest - (double)steps[first].lowest) / (last - first),
        .reserved = ((double)steps[last].reserved - (double)steps[first].reserved) / (last - first),
        .is_steady = last - first >= LEAST_REPEATS,
    };
    for (uint32_t i = first; i < last; i++)
        growth.is_steady &= steps[i + 1].lowest > steps[i].lowest;
    return growth;
}

/* A step with no update may be a micro-batch, or one that GradScaler skipped: the optimizer's state
 * is then still to come. A hand-written update shows by its scratch, or by gradients made anew. */
static bool updates(const struct step_levels *step)
{
    return step->evidence & SEEN_OPTIMIZER ||
           (step->seems_to_update && !(step->evidence & SEEN_GRADIENT_CARE));
}

/* Where steps have differed, a few alike may be chance, so as many must be alike as differed. */
bool step_table_repeats(const struct step_table *table)
{
    uint32_t last = step_table_completed(table), alike = 0;
    const struct step_levels *steps = table->steps.items;
    for (uint32_t i = last; i >= FIRST_STEADY_STEP && updates(&steps[i]); i--, alike++)
        if (steps[i].allocations != steps[last].allocations ||
            steps[i].requested != steps[last].requested ||
            steps[i].reserved != steps[last].reserved || steps[i].lowest < steps[last].lowest)
            break;
    return alike >= LEAST_REPEATS && 2 * alike + UNSETTLED_STEPS >= last;
}
