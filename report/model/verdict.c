#include "report/model/verdict.h"

#include "report/base/memory.h"
#include "report/read/event.h"

#define GIVEN_TO_SAVE (BLOCK_SAVED | BLOCK_PACKED)

/* The first row of a verdict that has one of the block's roles, or that asks for none, holds. */
static const struct observation {
    enum verdict verdict;
    unsigned roles;
    const char *reason; /* NULL for the verdict's own */
} observations[] = {
    {VERDICT_HAS_GRADIENT, BLOCK_LEAF, "autograd trains it"},
    {VERDICT_MODEL_MAKING, BLOCK_WEIGHT, "a module has it as a weight or a buffer"},
    {VERDICT_WORKING_COPY, BLOCK_WEIGHT, "a weight or a buffer of a second model"},
    {VERDICT_LEFT_BY_BACKWARD, BLOCK_GRADIENT, "it is a parameter's .grad"},
    {VERDICT_OPTIMIZER_KEEPS, BLOCK_STATE, "an optimizer has it as state or as a master weight"},
    {VERDICT_RESUMED_STATE, BLOCK_STATE, "read from a file, and an optimizer has it as state"},
    {VERDICT_SAVED, GIVEN_TO_SAVE, "autograd saved it, and backward freed it"},
    {VERDICT_HELD_FROM_FORWARD, GIVEN_TO_SAVE, "autograd saved it, and no backward pass freed it"},
    {VERDICT_RECOMPUTED, GIVEN_TO_SAVE, "made inside backward, where autograd saved it"},
    {VERDICT_INFERENCE, BLOCK_SAVED, "autograd saved it, though no backward pass follows"},
    {VERDICT_AUTOCAST_WEIGHT, BLOCK_CAST, "autocast copied it from a weight"},
    {VERDICT_KEPT_UNSAVED, 0, NULL},
    {VERDICT_HELD_UNSAVED, 0, NULL},
    {VERDICT_INNER_GRADIENT, 0, NULL},
};

static const struct observation *observation_of(enum verdict verdict, unsigned roles)
{
    for (const struct observation *row = observations; row < observations + COUNT_OF(observations);
         row++)
        if (row->verdict == verdict && (!row->roles || row->roles & roles))
            return row;
    return NULL;
}

bool verdict_is_observed(enum verdict verdict, unsigned roles)
{
    return observation_of(verdict, roles);
}

const char *verdict_reason(enum verdict verdict, unsigned roles)
{
    static const char *const reasons[] = {
#define X(name, bucket, reason) reason,
        VERDICTS(X)
#undef X
    };
    const struct observation *observation = observation_of(verdict, roles);
    return observation && observation->reason ? observation->reason : reasons[verdict];
}
