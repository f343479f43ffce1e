#include "report/model/running_weights.h"

#include "report/model/steps.h"

void running_weights_find(struct survey *survey, const struct source *source, size_t device)
{
    ARRAY_FOREACH (inventory, &source->inventories) {
        ARRAY_FOREACH (module, &inventory->modules) {
            struct attendance worked = calls_attendance(&survey->calls, module->number);
            if (!worked.rounds || !runs_ahead_of_steps(survey, worked))
                continue;
            for (uint32_t i = module->first_tensor; i < module->end_tensor; i++) {
                const struct listed_tensor *tensor = &inventory->tensors.items[i];
                if (&inventory->modules.items[tensor->module] != module)
                    break;
                uint64_t key[] = {tensor->address, tensor->bytes};
                if (tensor->device == source->devices.items[device].index)
                    intern(&survey->running_weights, key, sizeof key);
            }
        }
    }
}

bool is_running_weight(const struct survey *survey, uint64_t address, uint32_t shape)
{
    uint64_t key[] = {address, survey->catalog->shapes.items[shape].requested};
    uint32_t id = 0;
    return intern_find(&survey->running_weights, key, sizeof key, &id);
}
