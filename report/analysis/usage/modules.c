/* A weight or its state is known by its address, a gradient by its size, and any other block by the
 * module that was running when it was made. */
#include "report/analysis/usage/modules.h"

#include "report/analysis/usage/usage.h"
#include "report/model/peak_inventory.h"

struct block {
    uint64_t bytes; /* 0 in an empty slot, and once the block has found its module */
    uint64_t address;
    uint32_t shape, module;
    uint8_t bucket;
    bool was_seen; /* by the inventory */
};

struct modules_walk {
    struct module_usage usage;
    const struct device_report *device;
    ARRAY(struct block) blocks; /* by slot, as they stood at the peak */
    bool *is_gone;              /* by module */
};

static bool start(void *state, struct device_report *device)
{
    struct modules_walk *walk = state;
    walk->device = device;
    walk->usage.inventory = device->model.inventory;
    return device->model.inventory && device->info->framework->has_steps;
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct modules_walk *walk = state;
    const struct inventory *inventory = walk->usage.inventory;
    uint64_t peak = walk->device->model.totals.allocated.event;
    for (const struct event *event = events; event < events + count; event++) {
        bool is_past_peak = first_index++ > peak;
        if (is_past_peak && event->time_ns >= inventory->time_ns)
            return;
        if (event->kind == EVENT_ALLOC && !is_past_peak) {
            bool lasts = event->bucket == BUCKET_PARAMETER || event->bucket == BUCKET_OPTIMIZER;
            *ARRAY_AT(&walk->blocks, event->slot) = (struct block){
                event->bytes,
                event->address,
                event->shape,
                event->module,
                event->bucket,
                inventory_saw(inventory, birth_of(event), UINT64_MAX) && (lasts || birth_of(event))};
        } else if (event->kind == EVENT_FREE) {
            struct block *block = ARRAY_AT(&walk->blocks, event->slot);
            block->was_seen = false;
            block->bytes = is_past_peak ? block->bytes : 0;
        }
    }
}

static void charge(struct module_usage *usage, uint32_t module, struct block *block, uint64_t bytes)
{
    struct module_bytes *held = module == NOT_LISTED ? &usage->outside : &usage->by_module[module];
    held->bytes += bytes;
    held->buckets[block->bucket] += bytes;
    block->bytes -= bytes;
}

static bool is_here(const struct modules_walk *walk, const struct listed_tensor *tensor)
{
    return tensor->device == walk->device->info->index && !tensor->is_repeat;
}

/* Several tensors may lie in one block. Each takes its own bytes, and the last the rest. Marks the
 * modules that have a block. */
static void charge_by_address(struct modules_walk *walk, bool *has_block)
{
    struct intern_table addresses = {0};
    struct taker {
        struct block *block;
        uint32_t last_module;
        bool is_listed;
    };
    ARRAY(struct taker) takers = {0};
    ARRAY_FOREACH (block, &walk->blocks)
        if (block->bytes && block->was_seen)
            ARRAY_AT(&takers, intern(&addresses, &block->address, sizeof block->address).id)
                ->block = block;
    ARRAY_FOREACH (tensor, &walk->usage.inventory->tensors) {
        uint32_t id = 0;
        if (!is_here(walk, tensor) || tensor->module == NOT_LISTED ||
            !intern_find(&addresses, &tensor->address, sizeof tensor->address, &id))
            continue;
        struct taker *taker = ARRAY_AT(&takers, id);
        *taker = (struct taker){taker->block, tensor->module, true};
        has_block[tensor->module] = true;
        charge(&walk->usage, tensor->module, taker->block, MIN(tensor->bytes, taker->block->bytes));
    }
    ARRAY_FOREACH (taker, &takers)
        if (taker->is_listed)
            charge(&walk->usage, taker->last_module, taker->block, taker->block->bytes);
    intern_deinit(&addresses);
    ARRAY_FREE(&takers);
}

struct alike {
    ARRAY(uint32_t) modules; /* of the weights of one size that take blocks of the bucket */
    size_t next;
};

/* Weights without an address take the blocks of their size in turn, and so does their state. */
static void charge_by_size(struct modules_walk *walk, enum bucket bucket, bool *has_block)
{
    struct intern_table sizes = {0};
    ARRAY(struct alike) by_size = {0};
    ARRAY_FOREACH (weight, &walk->usage.inventory->tensors) {
        if (!weight->is_moving || !is_here(walk, weight) || weight->module == NOT_LISTED ||
            (bucket == BUCKET_OPTIMIZER && !weight->is_trained))
            continue;
        struct alike *alike =
            ARRAY_AT(&by_size, intern(&sizes, &weight->bytes, sizeof weight->bytes).id);
        *ARRAY_PUSH(&alike->modules) = weight->module;
    }
    ARRAY_FOREACH (block, &walk->blocks) {
        const uint64_t *size = &walk->device->catalog->shapes.items[block->shape].requested;
        uint32_t id = 0;
        if (!block->bytes || block->bucket != bucket || !by_size.items ||
            !intern_find(&sizes, size, sizeof *size, &id))
            continue;
        struct alike *alike = &by_size.items[id];
        uint32_t module = alike->modules.items[alike->next++ % alike->modules.count];
        has_block[module] = true;
        charge(&walk->usage, module, block, block->bytes);
    }
    ARRAY_FOREACH (alike, &by_size)
        ARRAY_FREE(&alike->modules);
    ARRAY_FREE(&by_size);
    intern_deinit(&sizes);
}

/* A model none of whose weights is there at the peak has come or gone since, and its modules'
 * numbers may be others' by then. */
static void list_models(struct modules_walk *walk, const bool *has_block)
{
    const struct inventory *inventory = walk->usage.inventory;
    ARRAY_FOREACH (model, &inventory->models) {
        const struct listed_module *root = &inventory->modules.items[model->module];
        uint64_t here = 0;
        bool is_elsewhere = false, is_there = false;
        for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
            const struct listed_tensor *tensor = &inventory->tensors.items[i];
            here += is_here(walk, tensor) ? tensor->bytes : 0;
            is_elsewhere |= tensor->device >= 0;
            is_there |= has_block[tensor->module];
        }
        for (uint32_t i = model->module; i < root->end; i++)
            walk->is_gone[i] = here && !is_there;
        if (here || !is_elsewhere)
            *ARRAY_PUSH(&walk->usage.models) = (struct model_bytes){model, here};
    }
}

/* A gradient may be made as the transpose of its weight. */
static struct interned intern_size(struct intern_table *sizes, const struct shape *shape)
{
    uint64_t key[2] = {shape->elements};
    for (int axis = 0; axis < shape->rank; axis++)
        key[1] = MAX(key[1], shape->dims[axis]);
    return intern(sizes, key, sizeof key);
}

struct gradients {
    ARRAY(struct block *) blocks; /* of one size */
    bool has_any;
};

static void charge_gradients(struct modules_walk *walk)
{
    const struct inventory *inventory = walk->usage.inventory;
    const struct shape *shapes = walk->device->catalog->shapes.items;
    struct intern_table sizes = {0};
    ARRAY(struct gradients) by_size = {0};
    ARRAY_FOREACH (block, &walk->blocks) {
        if (!block->bytes || block->bucket != BUCKET_GRADIENT || !shapes[block->shape].elements)
            continue;
        struct gradients *like = ARRAY_AT(&by_size, intern_size(&sizes, &shapes[block->shape]).id);
        *ARRAY_PUSH(&like->blocks) = block;
        like->has_any = true;
    }
    /* Weights that no optimizer has, such as a teacher's, come second. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = inventory->tensors.count; i-- > 0;) {
            const struct listed_tensor *weight = &inventory->tensors.items[i];
            if (weight->role != TENSOR_WEIGHT || !weight->is_trained || !is_here(walk, weight) ||
                walk->is_gone[weight->module] || weight->is_optimized == pass)
                continue;
            struct gradients *like =
                ARRAY_AT(&by_size, intern_size(&sizes, &shapes[weight->shape]).id);
            if (like->blocks.count) {
                struct block *block = like->blocks.items[--like->blocks.count];
                charge(&walk->usage, weight->module, block, block->bytes);
            } else if (like->has_any && (weight->is_optimized || !inventory->optimizers.count)) {
                walk->usage.is_estimated = true;
            }
        }
    }
    ARRAY_FOREACH (like, &by_size)
        ARRAY_FREE(&like->blocks);
    ARRAY_FREE(&by_size);
    intern_deinit(&sizes);
}

static void charge_the_rest(struct modules_walk *walk)
{
    const struct inventory *inventory = walk->usage.inventory;
    ARRAY_FOREACH (block, &walk->blocks) {
        const struct listed_module *module = inventory_module(inventory, block->module);
        uint32_t index = module ? (uint32_t)(module - inventory->modules.items) : NOT_LISTED;
        /* A library's workspace serves all modules, whichever was first to need it. */
        if (module && (walk->is_gone[index] || block->bucket == BUCKET_WORKSPACE))
            index = NOT_LISTED;
        charge(&walk->usage, index, block, block->bytes);
    }
}

COMPARATOR(by_weights, struct model_bytes,
           COMPARE(b->weights, a->weights) ?: COMPARE(a->model->module, b->model->module))

static void finish(void *state, struct device_report *device)
{
    struct modules_walk *walk = state;
    struct module_usage *usage = device->modules = &walk->usage;
    size_t count = usage->inventory->modules.count;
    AUTO_FREE bool *has_block = xcalloc(count, sizeof *has_block);
    walk->is_gone = own(device, xcalloc(count, sizeof *walk->is_gone));
    usage->by_module = own(device, xcalloc(count, sizeof *usage->by_module));
    charge_by_address(walk, has_block);
    charge_by_size(walk, BUCKET_PARAMETER, has_block);
    charge_by_size(walk, BUCKET_OPTIMIZER, has_block);
    list_models(walk, has_block);
    charge_gradients(walk);
    charge_the_rest(walk);
    ARRAY_FREE(&walk->blocks);
    for (size_t i = count; i-- > 0;) {
        uint32_t parent = usage->inventory->modules.items[i].parent;
        if (parent != NOT_LISTED)
            module_bytes_add(&usage->by_module[parent], &usage->by_module[i]);
    }
    ARRAY_SORT(&usage->models, by_weights);
    own(device, usage->models.items);
    module_rows_make(usage, device->usage->peak.mark.allocated);
    own(device, usage->rows.items);
    ARRAY_FOREACH (row, &usage->rows)
        own(device, row->path);
}

const struct analysis modules_analysis = {sizeof(struct modules_walk), start, consume, finish,
                                          NULL};
