/* The keys "models", "optimizers", "trainer", "modules" and "module_tree". */
#include "report/analysis/usage/modules.h"

#include "report/view/json/json.h"

static json_t *json_model(const struct model_bytes *entry)
{
    const struct listed_model *model = entry->model;
    return json_pack(
        "{so so so so so so sb sb sb sb sb}", "name", json_text(model->name), "class",
        json_text(model->class_name), "parameters", json_count(model->parameters), "trained",
        json_count(model->trained), "bytes", json_count(entry->weights), "model_type",
        json_optional(json_string_value(json_object_get(model->config, "model_type"))), "training",
        model->is_training, "checkpointing", model->has_checkpointing, "adapters",
        model->has_adapters, "quantized", model->is_quantized, "sharded", model->is_sharded);
}

/* Whole numbers are written as such. */
static json_t *json_settings(json_t *settings)
{
    json_t *object = json_object(), *value = NULL;
    const char *key = NULL;
    json_object_foreach (settings, key, value) {
        double number = json_real_value(value);
        bool is_count = json_is_real(value) && number >= 0 && number <= UINT32_MAX &&
                        number == (uint32_t)number;
        SET(key, is_count ? json_count((uint32_t)number) : json_deep_copy(value));
    }
    return object;
}

static json_t *json_optimizer(const struct listed_optimizer *optimizer)
{
    return json_pack("{so so so so}", "name", json_text(optimizer->name), "class",
                     json_text(optimizer->class_name), "elements", json_count(optimizer->elements),
                     "settings", json_settings(optimizer->settings));
}

static json_t *json_held(const char *name, const struct listed_module *module,
                         const struct module_bytes *held)
{
    json_t *object = json_object();
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (held->buckets[bucket])
            SET(bucket_name(bucket), json_count(held->buckets[bucket]));
    return json_pack("{so so so so}", "name", json_text(name), "class",
                     json_text(module->class_name), "bytes", json_count(held->bytes), "buckets",
                     object);
}

static json_t *json_row(const struct module_row *row)
{
    json_t *object = json_held(row->path, row->first, &row->held);
    SET("label", json_text(row->name));
    SET("depth", json_count(row->depth));
    SET("repeats", json_count(row->repeats));
    SET("count", json_count(row->modules));
    return object;
}

static json_t *json_each_module(const struct module_usage *usage)
{
    json_t *array = json_array();
    for (size_t i = 0; usage->inventory && i < usage->inventory->modules.count; i++) {
        const struct listed_module *module = &usage->inventory->modules.items[i];
        if (!usage->by_module[i].bytes)
            continue;
        AUTO_FREE char *path = inventory_path(usage->inventory, module);
        json_array_append_new(array, json_held(path, module, &usage->by_module[i]));
    }
    return array;
}

void json_modules(json_t *object, const struct device_report *device)
{
    static const struct module_usage no_usage;
    static const struct inventory no_inventory;
    const struct module_usage *usage = device->modules ?: &no_usage;
    const struct inventory *inventory = usage->inventory ?: &no_inventory;
    SET("models", JSON_LIST(model, &usage->models, json_model(model)));
    SET("optimizers", JSON_LIST(optimizer, &inventory->optimizers, json_optimizer(optimizer)));
    SET("trainer", inventory->trainer ? json_settings(inventory->trainer) : json_null());
    SET("modules", json_each_module(usage));
    SET("module_tree", JSON_LIST(row, &usage->rows, json_row(row)));
    SET("modules_estimated", json_boolean(usage->is_estimated));
}
