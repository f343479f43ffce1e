/* What follows from an inventory's modules and tensors: ranges, rows of layers, and models. */
#include <string.h>

#include "report/read/inventory.h"

static void close_ranges(struct inventory *inventory)
{
    struct listed_module *modules = inventory->modules.items;
    for (uint32_t i = (uint32_t)inventory->modules.count; i-- > 0;) {
        modules[i].end = MAX(modules[i].end, i + 1);
        if (modules[i].parent == NOT_LISTED)
            continue;
        struct listed_module *parent = &modules[modules[i].parent];
        parent->end = MAX(parent->end, modules[i].end);
        parent->end_tensor = MAX(parent->end_tensor, modules[i].end_tensor);
    }
}

size_t module_stem_length(const struct listed_module *module)
{
    const char *name = module->name, *bracket = strrchr(name, '[');
    const char *number = bracket && module->parent == NOT_LISTED ? bracket + 1 : name;
    size_t digits = strspn(number, "0123456789");
    return digits && !strcmp(number + digits, number == name ? "" : "]") ? (size_t)(number - name)
                                                                         : NOT_NUMBERED;
}

static void find_rows(struct inventory *inventory, struct catalog *catalog)
{
    struct intern_table rows = {0};
    ARRAY(uint32_t) lengths = {0};
    AUTO_FREE uint32_t *row_of = xcalloc(inventory->modules.count, sizeof *row_of);
    ARRAY_FOREACH (module, &inventory->modules) {
        size_t stem = module_stem_length(module);
        if (stem == NOT_NUMBERED)
            continue;
        const uintptr_t key[] = {module->parent, (uintptr_t)module->class_name,
                                 catalog_add_text(catalog, module->name, stem)};
        uint32_t row = row_of[module - inventory->modules.items] =
            intern(&rows, key, sizeof key).id + 1;
        (*ARRAY_AT(&lengths, row))++;
    }
    for (size_t i = 0; i < inventory->modules.count; i++)
        if (row_of[i] && *ARRAY_AT(&lengths, row_of[i]) > 1)
            inventory->modules.items[i].repeats = lengths.items[row_of[i]];
    intern_deinit(&rows);
    ARRAY_FREE(&lengths);
}

static void sort_settings(struct listed_module *module)
{
    json_t *config = json_object_get(module->settings, "config");
    if (json_is_object(config)) {
        module->config = json_incref(config);
        /* The saved name is that of the class that wrote the checkpoint. FSDP2 prefixes its own. */
        const char *name = module->class_name + (strncmp(module->class_name, "FSDP", 4) ? 0 : 4);
        json_object_set_new(config, "architectures", json_pack("[s]", name));
    }
    json_object_del(module->settings, "config");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (module->settings, key, value)
        module->has_checkpointing |= json_is_true(value) && strcmp(key, "sparse") != 0;
    module->has_checkpointing |= strstr(module->ancestry, " CheckpointWrapper ") != NULL;
    if (!json_object_size(module->settings)) {
        json_decref(module->settings);
        module->settings = NULL;
    }
}

static bool names_adapter(const char *name)
{
    static const char *const prefixes[] = {"lora_", "ia3_", "lokr_", "hada_", "oft_", "vera_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

static void mark_adapters(struct inventory *inventory)
{
    ARRAY_FOREACH (module, &inventory->modules)
        if (module->parent != NOT_LISTED && names_adapter(module->name))
            for (uint32_t i = module->first_tensor; i < module->end_tensor; i++)
                inventory->tensors.items[i].is_adapter = true;
    ARRAY_FOREACH (tensor, &inventory->tensors)
        tensor->is_adapter |= names_adapter(tensor->name);
}

/* Past DDP, FSDP and torch.compile, each of which keeps the model under a name of its own. */
static const struct listed_module *unwrap(const struct inventory *inventory, uint32_t index)
{
    static const char *const names[] = {"module", "_orig_mod", "_fsdp_wrapped_module"};
    const struct listed_module *module = &inventory->modules.items[index];
    for (bool wraps = true; wraps && ++index < module->end && module[1].end == module->end;) {
        wraps = false;
        for (size_t i = 0; i < COUNT_OF(names); i++)
            wraps |= !strcmp(module[1].name, names[i]);
        module += wraps;
    }
    return module;
}

static void add_model(struct inventory *inventory, uint32_t index)
{
    const struct listed_module *modules = inventory->modules.items, *root = &modules[index];
    const struct listed_module *inner = unwrap(inventory, index);
    struct listed_model model = {root->name, inner->class_name, index,
                                 .is_training = inner->is_training};
    bool has_weights = false;
    for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        if (tensor->role != TENSOR_WEIGHT || tensor->is_repeat)
            continue;
        has_weights = true;
        model.parameters += tensor->whole_elements;
        model.trained += tensor->is_trained ? tensor->whole_elements : 0;
        model.has_adapters |= tensor->is_adapter;
        model.is_quantized |= tensor->is_quantized;
        model.is_sharded |= tensor->is_sharded;
    }
    for (uint32_t i = index; i < root->end; i++) {
        model.config = model.config ?: modules[i].config;
        model.has_checkpointing |= modules[i].has_checkpointing;
    }
    if (has_weights)
        *ARRAY_PUSH(&inventory->models) = model;
}

COMPARATOR(by_value, uint64_t, COMPARE(*a, *b))

static void index_numbers(struct inventory *inventory)
{
    ARRAY(uint64_t) pairs = {0};
    for (size_t i = 0; i < inventory->modules.count; i++)
        *ARRAY_PUSH(&pairs) = (uint64_t)inventory->modules.items[i].number << 32 | i;
    ARRAY_SORT(&pairs, by_value);
    ARRAY_FOREACH (pair, &pairs)
        *ARRAY_PUSH(&inventory->by_number) = (uint32_t)*pair;
    ARRAY_FREE(&pairs);
}

void inventory_complete(struct inventory *inventory, struct catalog *catalog)
{
    close_ranges(inventory);
    find_rows(inventory, catalog);
    ARRAY_FOREACH (module, &inventory->modules)
        sort_settings(module);
    mark_adapters(inventory);
    for (uint32_t i = 0; i < inventory->modules.count; i = inventory->modules.items[i].end)
        add_model(inventory, i);
    index_numbers(inventory);
}
