/* Which weights belong to modules that were seen to run as part of the steps. */
#pragma once

#include "report/model/survey.h"

/* Call after steps_decide(). */
void running_weights_find(struct survey *survey, const struct source *source, size_t device);

/* False also where no inventory lists the block. */
bool is_running_weight(const struct survey *survey, uint64_t address, uint32_t shape);

/* Whether weights that did not show as running are known to be idle. */
static inline bool idle_weights_show(const struct survey *survey)
{
    return survey->running_weights.count && !(survey->evidence & SEEN_COMPILED);
}
