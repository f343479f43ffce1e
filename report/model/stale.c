/* The inventories say which blocks and modules make up a model, and the events when it ran. */
#include "report/model/stale.h"

#include <string.h>

#include "report/model/model.h"

/* `model = build()` leaves the old one to its optimizer and its last loss until the new one's first
 * step is over. */
#define STEPS_OF_GRACE 2

/* One model, through all the inventories that list it. Times are events' indices plus one. */
struct instance {
    const struct inventory *inventory; /* the latest to list it */
    const struct listed_model *listed;
    uint64_t born, last_run;
    uint32_t birth_step;
    uint32_t live_weights;
    bool was_trained;
    /* Its modules were not found though its weights live, so their numbers may be others' now. */
    bool is_dismantled;
    bool is_orphaned; /* it was so while it had weights */
    const struct instance *successor;
    uint32_t number; /* among the stale ones, plus one */
};

struct block {
    uint64_t bytes; /* 0 in an empty slot */
    uint64_t address, born, died;
    uint32_t slot, stack, birth_step, death_step;
    uint32_t instance; /* plus one */
    uint8_t bucket;
    bool is_weight;
};

struct stale_walk {
    const struct source *source;
    int device;
    size_t next_inventory;
    ARRAY(struct instance) instances;
    ARRAY(struct block) live;  /* by slot */
    ARRAY(struct block) ended; /* those that may be a model's */
    struct intern_table modules;
    ARRAY(uint64_t) last_runs; /* by module's id */
    const struct origins *origins;
    uint32_t step;
    uint64_t making_since; /* the first allocation for a new model after the last pass, or 0 */
    uint32_t failed_stack;
    bool ends_in_failure; /* no pass began after the last one */
};

static void note_runs(const struct stale_walk *walk, struct instance *instance)
{
    const struct listed_module *modules = instance->inventory->modules.items;
    uint32_t root = instance->listed->module, id = 0;
    for (uint32_t i = root; i < modules[root].end && !instance->is_dismantled; i++)
        if (intern_find(&walk->modules, &modules[i].number, sizeof modules[i].number, &id) &&
            walk->last_runs.items[id] > instance->born)
            instance->last_run = MAX(instance->last_run, walk->last_runs.items[id]);
}

struct addresses {
    struct intern_table table;
    ARRAY(struct block *) blocks;
};

static struct block *block_of(const struct stale_walk *walk, const struct addresses *addresses,
                              const struct listed_tensor *tensor)
{
    uint32_t id = 0;
    return tensor->device == walk->device && addresses->blocks.count &&
                   intern_find(&addresses->table, &tensor->address, sizeof tensor->address, &id)
               ? addresses->blocks.items[id]
               : NULL;
}

/* A wrapper that is put around a model later takes its place. Returns the number plus one, or 0. */
static uint32_t see_model(struct stale_walk *walk, const struct addresses *addresses,
                          const struct inventory *inventory, const struct listed_model *model)
{
    const struct listed_module *root = &inventory->modules.items[model->module];
    const struct listed_tensor *first = inventory->tensors.items + root->first_tensor,
                               *end = inventory->tensors.items + root->end_tensor;
    struct block *youngest = NULL;
    for (const struct listed_tensor *tensor = first; tensor < end; tensor++) {
        struct block *block = block_of(walk, addresses, tensor);
        if (block && tensor->role == TENSOR_WEIGHT && (!youngest || block->born > youngest->born))
            youngest = block;
    }
    if (!youngest)
        return 0;
    uint32_t number = youngest->is_weight ? youngest->instance : 0;
    if (!number) {
        *ARRAY_PUSH(&walk->instances) =
            (struct instance){.born = youngest->born, .birth_step = youngest->birth_step};
        number = (uint32_t)walk->instances.count;
    }
    struct instance *instance = &walk->instances.items[number - 1];
    instance->inventory = inventory;
    instance->listed = model;
    instance->is_dismantled = false;
    for (const struct listed_tensor *tensor = first; tensor < end; tensor++) {
        struct block *block = block_of(walk, addresses, tensor);
        instance->was_trained |= tensor->is_optimized;
        if (!block)
            continue;
        /* A backbone that several share belongs to the latest. */
        if (block->is_weight && block->instance > number)
            continue;
        if (block->is_weight)
            walk->instances.items[block->instance - 1].live_weights--;
        block->instance = number;
        block->is_weight = true;
        instance->live_weights++;
    }
    note_runs(walk, instance);
    return number;
}

static void see_inventory(struct stale_walk *walk, const struct inventory *inventory)
{
    struct addresses addresses = {0};
    ARRAY_FOREACH (block, &walk->live)
        if (block->bytes)
            *ARRAY_AT(&addresses.blocks,
                      intern(&addresses.table, &block->address, sizeof block->address).id) = block;
    ARRAY_FOREACH (model, &inventory->models)
        see_model(walk, &addresses, inventory, model);
    ARRAY_FOREACH (instance, &walk->instances) {
        instance->is_dismantled |= instance->inventory != inventory;
        instance->is_orphaned |= instance->is_dismantled && instance->live_weights;
    }
    ARRAY_FOREACH (tensor, &inventory->tensors) {
        if (tensor->role != TENSOR_STATE || tensor->weight == NOT_LISTED)
            continue;
        struct block *state = block_of(walk, &addresses, tensor);
        const struct block *weight =
            block_of(walk, &addresses, &inventory->tensors.items[tensor->weight]);
        if (state && weight && !state->is_weight)
            state->instance = weight->instance;
    }
    intern_deinit(&addresses.table);
    ARRAY_FREE(&addresses.blocks);
}

static void end_block(struct stale_walk *walk, struct block *block, uint64_t time)
{
    struct instance *instance =
        block->is_weight ? &walk->instances.items[block->instance - 1] : NULL;
    if (instance && !--instance->live_weights) {
        note_runs(walk, instance);
        instance->is_dismantled = true;
    }
    block->died = time;
    block->death_step = walk->step;
    bool has_lasted = time == NO_EVENT || walk->step >= block->birth_step + STEPS_OF_GRACE;
    if (block->instance ||
        (block->bucket <= BUCKET_OPTIMIZER && (has_lasted || walk->ends_in_failure)))
        *ARRAY_PUSH(&walk->ended) = *block;
    block->bytes = 0;
}

static void see_inventories_before(struct stale_walk *walk, uint64_t time_ns)
{
    const struct source *source = walk->source;
    while (walk->next_inventory < source->inventories.count &&
           source->inventories.items[walk->next_inventory].time_ns < time_ns)
        see_inventory(walk, &source->inventories.items[walk->next_inventory++]);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t index)
{
    struct stale_walk *walk = state;
    for (const struct event *event = events; event < events + count; event++) {
        index++;
        bool is_real = event->kind != EVENT_GAP && !(event->flags & EVENT_RESTORED);
        if (is_real)
            see_inventories_before(walk, event->time_ns);
        walk->step = event->step;
        walk->ends_in_failure =
            event->kind == EVENT_OUT_OF_MEMORY || (walk->ends_in_failure && !event->starts);
        walk->making_since = event->starts ? 0 : walk->making_since;
        if (event->kind == EVENT_OUT_OF_MEMORY)
            walk->failed_stack = event->stack;
        if (!walk->making_since &&
            (event->kind == EVENT_ALLOC || event->kind == EVENT_OUT_OF_MEMORY) &&
            origin_of(walk->origins, event->stack)->evidence & SEEN_MODEL_MAKING)
            walk->making_since = index;
        if (event->kind == EVENT_FREE)
            end_block(walk, ARRAY_AT(&walk->live, event->slot), index);
        if (event->kind != EVENT_ALLOC)
            continue;
        *ARRAY_AT(&walk->live, event->slot) = (struct block){.bytes = event->bytes,
                                                             .address = event->address,
                                                             .born = index,
                                                             .slot = event->slot,
                                                             .stack = event->stack,
                                                             .birth_step = event->step,
                                                             .bucket = event->bucket};
        uint64_t evidence = origin_of(walk->origins, event->stack)->evidence;
        if (is_real && event->module && !(evidence & (SEEN_MODEL_MAKING | SEEN_DEEPCOPY)))
            *ARRAY_AT(&walk->last_runs,
                      intern(&walk->modules, &event->module, sizeof event->module).id) = index;
    }
}

/* Trials differ in size, but an encoder that made the features is no earlier trial of their head.
 */
static bool succeeds(const struct stale_walk *walk, const struct instance *later,
                     const struct instance *earlier)
{
    bool is_cut_short = walk->ends_in_failure && !later->last_run;
    bool is_like = !strcmp(earlier->listed->class_name, later->listed->class_name);
    return earlier->last_run && later->born > earlier->last_run &&
           (later->last_run || is_cut_short) &&
           ((earlier->was_trained && later->was_trained) ||
            (is_like &&
             (earlier->listed->parameters == later->listed->parameters || is_cut_short)));
}

static bool is_being_made(const struct stale_walk *walk, const struct instance *like)
{
    const struct catalog *catalog = &walk->source->catalog;
    for (uint32_t stack = walk->failed_stack; stack; stack = stack_caller(catalog, stack))
        if (!strcmp(stack_frame(catalog, stack)->self_class, like->listed->class_name))
            return true;
    return false;
}

/* The failure came while a model was being made, which need not have got into an inventory. */
static bool died_making_its_like(const struct stale_walk *walk, const struct instance *earlier)
{
    if (!walk->ends_in_failure || !earlier->last_run || walk->making_since <= earlier->last_run ||
        !(origin_of(walk->origins, walk->failed_stack)->evidence & SEEN_MODEL_MAKING))
        return false;
    bool is_class_known = false;
    ARRAY_FOREACH (instance, &walk->instances)
        is_class_known |= is_being_made(walk, instance);
    return is_class_known ? is_being_made(walk, earlier) : earlier->was_trained;
}

/* No inventory lists a gradient, or the state of an optimizer whose model is gone. Such a block is
 * the latest model's, unless one that went on training could have it. */
static struct instance *owner_of(const struct stale_walk *walk, const struct block *block)
{
    if (block->instance)
        return &walk->instances.items[block->instance - 1];
    struct instance *latest = NULL;
    ARRAY_FOREACH (instance, &walk->instances) {
        if (instance->born > block->born || !instance->was_trained)
            continue;
        if (!instance->successor && instance->last_run > block->born)
            return NULL;
        if (!latest || instance->born > latest->born)
            latest = instance;
    }
    bool is_of_its_time = latest && latest->successor && block->bucket != BUCKET_PARAMETER &&
                          block->born < latest->successor->born;
    return is_of_its_time ? latest : NULL;
}

COMPARATOR(by_slot_and_time, struct stale_block,
           COMPARE(a->slot, b->slot) ?: COMPARE(a->from, b->from))

static void judge(struct stale_walk *walk, struct stale_models *stale, uint64_t last_failure)
{
    ARRAY_FOREACH (earlier, &walk->instances)
        ARRAY_FOREACH (later, &walk->instances)
            if (succeeds(walk, later, earlier) &&
                (!earlier->successor || later->born < earlier->successor->born))
                earlier->successor = later;
    const struct instance unfinished = {.born = walk->making_since, .birth_step = walk->step};
    ARRAY_FOREACH (earlier, &walk->instances)
        if (!earlier->successor && died_making_its_like(walk, earlier))
            earlier->successor = &unfinished;
    ARRAY_FOREACH (block, &walk->ended) {
        struct instance *owner = owner_of(walk, block);
        const struct instance *successor = owner ? owner->successor : NULL;
        if (!successor || block->died <= successor->born)
            continue;
        bool saw_the_end =
            block->died == NO_EVENT || (walk->ends_in_failure && block->died > last_failure);
        if (!saw_the_end && block->death_step < successor->birth_step + STEPS_OF_GRACE)
            continue;
        /* Weights that outlive their modules, and go while the run goes on, were results. */
        if (!saw_the_end && block->death_step < walk->step && block->is_weight &&
            owner->is_orphaned)
            continue;
        if (!owner->number) {
            *ARRAY_PUSH(&stale->models) = (struct stale_model){
                owner->listed->class_name, owner->listed->parameters, !successor->last_run};
            owner->number = (uint32_t)stale->models.count;
        }
        *ARRAY_PUSH(&stale->blocks) = (struct stale_block){
            .slot = block->slot,
            .stack = block->stack,
            .from = MAX(block->born, successor->born) - 1,
            .until = block->died == NO_EVENT ? NO_EVENT : block->died - 1,
            .bytes = block->bytes,
            .model = owner->number - 1,
            .is_weight = block->is_weight,
        };
    }
    ARRAY_SORT(&stale->blocks, by_slot_and_time);
}

static bool has_several_models(const struct source *source, int device)
{
    uint64_t seen = 0;
    ARRAY_FOREACH (inventory, &source->inventories)
        ARRAY_FOREACH (model, &inventory->models) {
            const struct listed_module *root = &inventory->modules.items[model->module];
            for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
                const struct listed_tensor *tensor = &inventory->tensors.items[i];
                if (tensor->device != device)
                    continue;
                if (seen && tensor->address != seen)
                    return true;
                seen = tensor->address;
                break;
            }
        }
    return false;
}

void stale_models_find(struct stale_models *stale, const struct model *model)
{
    struct stale_walk walk = {.source = model->source,
                              .device = model->source->devices.items[model->device].index,
                              .origins = model->origins};
    bool may_have_died =
        model->totals.failures && model->forward_passes && walk.source->inventories.count;
    if (!may_have_died && !has_several_models(walk.source, walk.device))
        return;
    model_walk(model, consume, &walk);
    see_inventories_before(&walk, UINT64_MAX);
    ARRAY_FOREACH (block, &walk.live)
        if (block->bytes)
            end_block(&walk, block, NO_EVENT);
    judge(&walk, stale, model->totals.last_failure);
    ARRAY_FREE(&walk.instances);
    ARRAY_FREE(&walk.live);
    ARRAY_FREE(&walk.ended);
    ARRAY_FREE(&walk.last_runs);
    intern_deinit(&walk.modules);
}

void stale_models_deinit(struct stale_models *stale)
{
    ARRAY_FREE(&stale->models);
    ARRAY_FREE(&stale->blocks);
}

bool is_stale_block(const struct stale_models *stale, uint32_t slot, uint64_t event)
{
    struct stale_block key = {.slot = slot, .from = event};
    size_t low = 0, high = stale->blocks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (by_slot_and_time(&stale->blocks.items[middle], &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    const struct stale_block *block = low ? &stale->blocks.items[low - 1] : NULL;
    return block && block->slot == slot && event < block->until;
}
