#include "report/analysis/advice/change.h"

#include <stddef.h>

const struct change_kind change_kinds[CHANGE_COUNT] = {
    [CHANGE_FUSED_OPTIMIZER] = {"fused_optimizer", NULL, "nothing"},
    [CHANGE_EXPANDABLE_SEGMENTS] = {"expandable_segments", NULL, "nothing"},
    [CHANGE_CHUNKED_LOSS] = {"chunked_loss", "parts", "a little time"},
    [CHANGE_ACCUMULATION] = {"accumulation", "parts", "time"},
    [CHANGE_CHECKPOINTING] = {"checkpointing", "layers", "time"},
    [CHANGE_MIXED_PRECISION] = {"mixed_precision", NULL, "precision"},
    [CHANGE_FROZEN_16BIT] = {"frozen_16bit", NULL, "precision"},
    [CHANGE_FROZEN_4BIT] = {"frozen_4bit", NULL, "accuracy and time"},
    [CHANGE_LIGHTER_OPTIMIZER] = {"lighter_optimizer", NULL, "tuning again"},
    [CHANGE_SHARDING] = {"sharding", "gpus", "more GPUs"},
    [CHANGE_DATA_PARALLEL] = {"data_parallel", "gpus", "more GPUs"},
};

bool changes_touch_script(const struct changes *changes)
{
    for (int change = 0; change < CHANGE_COUNT; change++)
        if (changes->of[change] && change != CHANGE_EXPANDABLE_SEGMENTS)
            return true;
    return false;
}
