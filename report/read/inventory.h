/* The models, optimizers and trainers that the process had at one moment, as its census saw them.
 * Texts belong to the catalog. Tensors on every device are listed, the host's too. */
#pragma once

#include <jansson.h>

#include "report/read/catalog.h"

/* In place of an index. */
#define NOT_LISTED UINT32_MAX

enum tensor_role {
    TENSOR_WEIGHT,
    TENSOR_BUFFER,
    TENSOR_QUANTIZATION, /* scales and codes that a quantized weight carries */
    TENSOR_STATE,        /* an optimizer's */
};

struct listed_tensor {
    const char *name;       /* the last part alone: "weight", "exp_avg" */
    const char *class_name; /* "Parameter", "Params4bit", "DTensor" */
    enum tensor_role role;
    uint32_t module; /* its index; for state, its weight's module or NOT_LISTED */
    uint32_t weight; /* for state and quantization, the index of their weight; else NOT_LISTED */
    int device;      /* the GPU's index, or -1: on the host, on `meta`, or without storage */
    uint64_t address;
    /* As this process stores it: a shard of a sharded tensor, packed bytes of a quantized one. */
    uint32_t shape; /* in the catalog */
    enum dtype dtype;
    uint64_t elements, bytes; /* from that shape and type, and not a block's size */
    uint64_t whole_elements;  /* of the tensor as the user thinks of it: all shards, unpacked */
    bool is_trained;          /* requires a gradient */
    bool is_optimized;        /* some optimizer has it */
    bool is_sharded, is_quantized;
    bool is_adapter; /* a LoRA matrix or the like */
    bool is_paged;   /* in managed memory, outside the allocator */
    bool is_moving;  /* from block to block, as TensorFlow's variables do: its address is 0 */
    bool is_repeat;  /* a tied or shared tensor that was listed before: leave it out of sums */
};

/* Modules are in the order of named_modules(), so a module's descendants, and their tensors, are
 * each one range. A module that has two parents is listed under the first. */
struct listed_module {
    const char *name; /* the last part alone: "mlp", "7"; for a root, the user's path to it */
    const char *class_name, *ancestry; /* as in struct frame */
    uint32_t number;                   /* as in struct event */
    uint32_t parent;                   /* NOT_LISTED for a root */
    uint32_t end;                      /* descendants are the modules after it, up to here */
    uint32_t first_tensor, end_tensor; /* its own and its descendants' */
    uint32_t repeats; /* the length of its row of like siblings, such as a stack's layers; or 0 */
    bool is_training;
    bool
        has_checkpointing; /* its flag is set or it is a wrapper for that, whether or not it acts */
    json_t *settings;      /* other attributes that matter for memory, or NULL: "sparse" */
    json_t *config;        /* its own Hugging Face config, as config.json would have it; or NULL */
};

/* A root module that has weights. */
struct listed_model {
    const char *name;
    const char *class_name;       /* of what a wrapper such as DDP wraps */
    uint32_t module;              /* the root's index */
    uint64_t parameters, trained; /* whole elements of weights, a tied one counted once */
    json_t *config;               /* the outermost of its modules', or NULL */
    bool is_training, has_checkpointing, has_adapters, is_quantized, is_sharded;
};

struct listed_optimizer {
    const char *name, *class_name, *ancestry;
    json_t
        *settings; /* of its first group: "fused", "foreach", "amsgrad", "momentum", "is_paged" */
    uint32_t first_tensor, end_tensor; /* its state */
    uint64_t elements;                 /* of its weights, as stored */
};

struct inventory {
    uint64_t time_ns;
    ARRAY(struct listed_model) models;
    ARRAY(struct listed_module) modules;
    ARRAY(struct listed_tensor) tensors;
    ARRAY(struct listed_optimizer) optimizers;
    /* A Trainer's arguments under their own names, or NULL: "per_device_train_batch_size",
     * "gradient_accumulation_steps", "gradient_checkpointing", "bf16", "optim". */
    json_t *trainer;
    json_t *server;            /* the same for vLLM: "gpu_memory_utilization", "block_size" */
    ARRAY(uint32_t) by_number; /* indices of modules */
};

/* The module that an event's `module` stands for, or NULL. `inventory` may be NULL. */
const struct listed_module *inventory_module(const struct inventory *inventory, uint32_t number);
/* The root above the module with this index. */
static inline const struct listed_module *inventory_root(const struct inventory *inventory,
                                                         uint32_t module)
{
    while (inventory->modules.items[module].parent != NOT_LISTED)
        module = inventory->modules.items[module].parent;
    return &inventory->modules.items[module];
}

/* The root above the module that an event's `module` stands for, or NULL. */
static inline const struct listed_module *inventory_root_of(const struct inventory *inventory,
                                                            uint32_t number)
{
    const struct listed_module *module = inventory_module(inventory, number);
    return module ? inventory_root(inventory, (uint32_t)(module - inventory->modules.items)) : NULL;
}

/* The outermost of a module and its ancestors that is one of a row, or NULL: its layer. */
const struct listed_module *inventory_layer(const struct inventory *inventory,
                                            const struct listed_module *module);
/* "policy.model.layers.3.mlp". The caller frees it. */
char *inventory_path(const struct inventory *inventory, const struct listed_module *module);

/* The length of a name before its number, as in "7" and "layers[7]"; or NOT_NUMBERED. */
#define NOT_NUMBERED SIZE_MAX
size_t module_stem_length(const struct listed_module *module);

/* For a reader that has added the modules, tensors and optimizers: works out the rest. */
void inventory_complete(struct inventory *inventory, struct catalog *catalog);
void inventory_deinit(struct inventory *inventory);

/* Numbers are reals, as in a config that was read from a file. `settings` may be NULL. */
static inline double setting_number(const json_t *settings, const char *key)
{
    const json_t *value = json_object_get(settings, key);
    return json_is_true(value) ? 1 : json_number_value(value);
}
