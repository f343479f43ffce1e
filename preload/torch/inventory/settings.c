/* The settings that matter for memory: a module's flags, its config, and a trainer's arguments. */
#include "preload/torch/inventory/listing.h"

#define MOST_ENTRIES 512
#define ACCUMULATION "gradient_accumulation_steps"

struct scope {
    struct listing *listing;
    unsigned depth;
};

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static bool is_config(const char *object)
{
    return python_derives_from(object, "transformers.", "PreTrainedConfig") ||
           python_derives_from(object, "transformers.", "PretrainedConfig");
}

/* A torch.dtype has its name inline, after one byte for its number. */
static const char *dtype_name(const char *object)
{
    const char *type = python_type(object);
    return type && !strcmp(pointer_at(type, PYTHON_TYPE_NAME), "torch.dtype")
               ? object + PYTHON_OBJECT_TYPE + sizeof(void *) + 1
               : NULL;
}

static bool add_entry(void *data, const char *key, const char *value);

// NOLINTNEXTLINE(misc-no-recursion): TRACE_MAX_SETTING_DEPTH bounds it
static void add_value(const struct scope *scope, const char *key, const char *value)
{
    struct inventory_draft *inventory = &scope->listing->inventory;
    struct scope inner = {scope->listing, scope->depth + 1};
    if (!value || inventory_add_plain(inventory, scope->depth, key, value))
        return;
    if (dtype_name(value)) {
        inventory_add_value(inventory, scope->depth, key, TRACE_VALUE_TEXT,
                            define_text(dtype_name(value)));
    } else if (inner.depth > TRACE_MAX_SETTING_DEPTH || python_length(value) > MOST_ENTRIES) {
        return;
    } else if (python_is(value, PYTHON_LIST | PYTHON_TUPLE)) {
        inventory_add_value(inventory, scope->depth, key, TRACE_VALUE_LIST, 0);
        for (size_t i = 0; i < python_length(value) && inventory_may_go_on(inventory); i++)
            add_value(&inner, NULL, python_item(value, i));
    } else if (python_is(value, PYTHON_DICT)) {
        inventory_add_value(inventory, scope->depth, key, TRACE_VALUE_TABLE, 0);
        python_dict_names(value, add_entry, &inner);
    } else if (is_config(value) ||
               python_derives_from(value, "transformers.", "QuantizationConfigMixin")) {
        inventory_add_value(inventory, scope->depth, key, TRACE_VALUE_TABLE, 0);
        add_value(&inner, "model_type", python_class_attribute(value, "model_type"));
        python_attributes(value, add_entry, &inner);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): as add_value()
static bool add_entry(void *data, const char *key, const char *value)
{
    static const char *const behind_properties[] = {"_load_in_4bit", "_load_in_8bit", NULL};
    const struct scope *scope = data;
    struct inventory_draft *inventory = &scope->listing->inventory;
    bool may_be_secret =
        python_is(value, PYTHON_STR) && (strcasestr(key, "token") || strcasestr(key, "key") ||
                                         strcasestr(key, "secret") || strcasestr(key, "passw"));
    if (!strcmp(key, "id2label"))
        inventory_add_value(inventory, scope->depth, "num_labels", TRACE_VALUE_INTEGER,
                            trace_zigzag((int64_t)python_length(value)));
    else if (!strcmp(key, "_attn_implementation_internal"))
        add_value(scope, "_attn_implementation", value);
    else if (is_one_of(key, behind_properties))
        add_value(scope, key + 1, value);
    else if (*key != '_' && strcmp(key, "label2id") != 0 && !may_be_secret)
        add_value(scope, key, value);
    return !inventory_may_go_on(inventory);
}

static bool add_module_setting(void *data, const char *name, const char *value)
{
    /* As transformers, timm, Swin, MMCV and others spell it. */
    static const char *const flags[] = {"sparse",
                                        "gradient_checkpointing",
                                        "grad_checkpointing",
                                        "use_checkpoint",
                                        "use_checkpointing",
                                        "use_gradient_checkpointing",
                                        "activation_checkpointing",
                                        "with_cp",
                                        NULL};
    static const char *const geometry[] = {"kernel_size", "stride",       "padding",
                                           "dilation",    "groups",       "output_padding",
                                           "output_size", "scale_factor", NULL};
    struct listing *listing = data;
    struct scope scope = {listing, 0};
    if (is_one_of(name, python_is_true(value) ? flags : geometry))
        add_value(&scope, name, value);
    /* The second is diffusers'. The parts of a model mostly share its config. */
    else if (((!strcmp(name, "config") && is_config(value)) ||
              (!strcmp(name, "_internal_dict") && python_is_a(value, "FrozenDict"))) &&
             set_add(listing, &listing->configs, value, 0))
        add_value(&scope, "config", value);
    return false;
}

void list_module_settings(struct listing *listing, const char *module)
{
    python_attributes(module, add_module_setting, listing);
}

static bool add_trainer(struct listing *listing, const char *trainer, const char *accumulation)
{
    char path[PATH_SIZE];
    if (listing->has_trainer || !accumulation)
        return false;
    listing->has_trainer = true;
    walk_path(listing->walk, trainer, path, sizeof path);
    inventory_add_object(&listing->inventory, TRACE_OBJECT_TRAINER, path, trainer, 0);
    inventory_add_plain(&listing->inventory, 0, ACCUMULATION, accumulation);
    return true;
}

static void add_transformers_trainer(struct walk *walk, const char *trainer, void *data)
{
    static const char *const names[] = {"per_device_train_batch_size",
                                        "per_device_eval_batch_size",
                                        "eval_accumulation_steps",
                                        "gradient_checkpointing",
                                        "auto_find_batch_size",
                                        "use_liger_kernel",
                                        "torch_compile",
                                        "bf16",
                                        "fp16",
                                        "optim"};
    (void)walk;
    struct listing *listing = data;
    const char *arguments = python_attribute(trainer, "args");
    if (add_trainer(listing, trainer, python_attribute(arguments, ACCUMULATION)))
        for (size_t i = 0; i < LENGTH_OF(names); i++)
            add_value(&(struct scope){listing, 0}, names[i], python_attribute(arguments, names[i]));
}

static void add_lightning_trainer(struct walk *walk, const char *trainer, void *data)
{
    (void)walk;
    add_trainer(data, trainer, python_attribute(trainer, "accumulate_grad_batches"));
}

static void add_accelerator(struct walk *walk, const char *accelerator, void *data)
{
    (void)walk;
    const char *state = python_attribute(accelerator, "gradient_state");
    add_trainer(data, accelerator,
                python_dict_get(python_attribute(state, "plugin_kwargs"), "num_steps"));
}

void list_trainer(struct listing *listing)
{
    walk_each(listing->walk, "transformers.", "Trainer", add_transformers_trainer, listing);
    walk_each(listing->walk, "lightning.", "Trainer", add_lightning_trainer, listing);
    walk_each(listing->walk, "pytorch_lightning.", "Trainer", add_lightning_trainer, listing);
    walk_each(listing->walk, "accelerate.", "Accelerator", add_accelerator, listing);
}
