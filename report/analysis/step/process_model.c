#include "report/analysis/step/process_model.h"

#include <math.h>
#include <string.h>

#include "report/analysis/formula/estimate.h"
#include "report/analysis/formula/refined.h"
#include "report/read/inventory.h"

static bool config_of(const struct listed_model *model, struct model_config *config)
{
    AUTO_FREE char *text = model->config ? json_dumps(model->config, JSON_COMPACT) : NULL;
    struct error ignored;
    return text && config_parse(model->name, text, strlen(text), config, &ignored);
}

bool process_config(const struct device_report *device, struct model_config *config)
{
    const struct inventory *inventory = device->model.inventory;
    const struct listed_model *chosen = NULL;
    if (!inventory)
        return false;
    ARRAY_FOREACH (model, &inventory->models)
        if (!chosen || (COMPARE(model->trained, chosen->trained)
                            ?: COMPARE(model->parameters, chosen->parameters)) > 0)
            chosen = model;
    if (!chosen || !config_of(chosen, config))
        return false;
    const struct listed_module *root = &inventory->modules.items[chosen->module];
    double count = 0;
    for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (tensor->role == TENSOR_WEIGHT && !tensor->is_repeat && !tensor->is_adapter)
            count += (double)tensor->whole_elements;
    }
    return fabs(refined_count(config) - count) <= count / 100;
}

/* A model that is still being built lists only its first layers, but its config has them all. */
static double bytes_once_loaded(const struct device_report *device,
                                const struct listed_model *model, const struct shape *request)
{
    const struct inventory *inventory = device->model.inventory;
    const struct listed_module *root = &inventory->modules.items[model->module];
    double here = 0, to_come = 0, listed = 0;
    bool has_request = false, is_split = model->is_sharded;
    for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (tensor->is_repeat)
            continue;
        listed += (double)tensor->whole_elements;
        is_split |= tensor->device >= 0 && tensor->device != device->info->index;
        has_request |= tensor->device < 0 && tensor->elements == request->elements;
        if (tensor->device == device->info->index)
            here += (double)tensor->bytes;
        else
            to_come += (double)tensor->elements;
    }
    struct model_config config;
    bool has_config = config_of(model, &config);
    bool is_being_built = has_config && refined_count(&config) > listed;
    if (is_being_built)
        to_come += refined_count(&config) - listed;
    /* Quantized weights shrink on their way in, by a measure that is not known yet. */
    bool shrinks = model->is_quantized || !dtype_is_floating(request->dtype) ||
                   (has_config && config.quantization.bits);
    if (is_split || shrinks || !(has_request || is_being_built))
        return here;
    return here + to_come * dtype_size(request->dtype);
}

uint64_t process_weights_once_loaded(const struct device_report *device,
                                     const struct shape *request)
{
    const struct inventory *inventory = device->model.inventory;
    double here = 0, most_to_come = 0;
    if (!inventory)
        return 0;
    ARRAY_FOREACH (model, &inventory->models) {
        double its = bytes_once_loaded(device, model, &(struct shape){0});
        here += its;
        most_to_come = fmax(most_to_come, bytes_once_loaded(device, model, request) - its);
    }
    return estimate_bytes(here + most_to_come);
}
