#include "report/model/leaves.h"

bool is_trained_leaf(const struct survey *survey, uint64_t allocation, uint32_t stack,
                     uint32_t shape)
{
    unsigned roles = *survey_roles(survey, allocation);
    uint64_t evidence = origin_of(survey->origins, stack)->evidence;
    if (!(roles & BLOCK_LEAF) || evidence & SEEN_COMMUNICATION)
        return false;
    /* An optimizer's master weights may be leaves too, but take no part in a pass. */
    if (evidence & SEEN_OPTIMIZER && roles & BLOCK_STATE && !(roles & (BLOCK_WEIGHT | BLOCK_SAVED)))
        return false;
    if (roles & (BLOCK_WEIGHT | BLOCK_STATE) ||
        evidence & (SEEN_MODEL_MAKING | SEEN_DEEPCOPY | SEEN_OPTIMIZER))
        return true;
    enum fate fate = *survey_note(survey, allocation) & NOTE_FATE;
    bool made_once = survey->stacks[stack].made.rounds == 1;
    if (fate == FATE_SAVED || evidence & SEEN_BATCH_LOADING)
        return false;
    if (!survey->shapes[shape].batch_like)
        return made_once || fate >= FATE_LONG;
    /* An inventory would have shown that an optimizer has it. */
    bool may_be_optimized = survey->evidence & SEEN_OPTIMIZER && !(survey->roles & BLOCK_WEIGHT);
    return made_once && (may_be_optimized || !survey->trains_modules);
}
