#include "report/read/inventory.h"

const struct listed_module *inventory_module(const struct inventory *inventory, uint32_t number)
{
    size_t low = 0, high = inventory && number ? inventory->by_number.count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct listed_module *module =
            &inventory->modules.items[inventory->by_number.items[middle]];
        if (module->number == number)
            return module;
        if (module->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static const struct listed_module *parent_of(const struct inventory *inventory,
                                             const struct listed_module *module)
{
    return module->parent == NOT_LISTED ? NULL : &inventory->modules.items[module->parent];
}

const struct listed_module *inventory_layer(const struct inventory *inventory,
                                            const struct listed_module *module)
{
    const struct listed_module *layer = NULL;
    for (; module; module = parent_of(inventory, module))
        if (module->repeats)
            layer = module;
    return layer;
}

char *inventory_path(const struct inventory *inventory, const struct listed_module *module)
{
    char *path = xstrdup(module->name);
    while ((module = parent_of(inventory, module))) {
        AUTO_FREE char *rest = path;
        path = xasprintf("%s.%s", module->name, rest);
    }
    return path;
}

void inventory_deinit(struct inventory *inventory)
{
    ARRAY_FOREACH (module, &inventory->modules) {
        json_decref(module->settings);
        json_decref(module->config);
    }
    ARRAY_FOREACH (optimizer, &inventory->optimizers)
        json_decref(optimizer->settings);
    json_decref(inventory->trainer);
    json_decref(inventory->server);
    ARRAY_FREE(&inventory->models);
    ARRAY_FREE(&inventory->modules);
    ARRAY_FREE(&inventory->tensors);
    ARRAY_FREE(&inventory->optimizers);
    ARRAY_FREE(&inventory->by_number);
}
