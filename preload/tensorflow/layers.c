#include "preload/tensorflow/layers.h"

#include <stdlib.h>

#include "preload/census/inventory.h"
#include "preload/census/schedule.h"
#include "preload/session.h"

#define DEEPEST_LAYER 48
#define MOST_DIMS 8
/* Models lie near the user's variables, and the graphs behind them are large. */
#define LONGEST_WALK UINT64_C(50000000)

struct listing {
    struct inventory_draft inventory;
    struct map children, listed, optimized; /* sets of objects */
};

static unsigned classify(const char *object)
{
    return python_derives_from(object, "keras.", "Layer") ? NODE_MODULE : 0;
}

static const struct walk_framework keras_objects = {
    .classify = classify,
    .parts = (const char *const[]){NULL},
    .hooks = (const char *const[]){NULL},
};

/* False if it was there already. */
static bool add_once(struct listing *listing, struct map *set, const char *object)
{
    if (!object || map_find(set, (uintptr_t)object))
        return false;
    bool is_added = map_add(set, (uintptr_t)object, 0);
    listing->inventory.is_broken |= !is_added;
    return is_added;
}

/* TensorFlow may have wrapped the list. */
static const char *list_in(const char *object, const char *name)
{
    const char *list = python_attribute(object, name);
    return python_attribute(list, "_storage") ?: list;
}

#define FOR_EACH_ITEM(item, list)                                                                  \
    for (size_t i_ = 0, once_ = 1; once_; once_ = 0)                                               \
        for (const char *list_ = (list), *(item) = NULL; ((item) = python_item(list_, i_)); i_++)

/* Of no bytes where its type or its shape is not known. */
static struct shape_key shape_of(const char *variable, int64_t dims[MOST_DIMS])
{
    static const struct {
        const char *name;
        uint8_t dtype, size;
    } dtypes[] = {
        {"float32", TRACE_DTYPE_FP32, 4},  {"float16", TRACE_DTYPE_FP16, 2},
        {"bfloat16", TRACE_DTYPE_BF16, 2}, {"float64", TRACE_DTYPE_FP64, 8},
        {"int8", TRACE_DTYPE_INT8, 1},     {"uint8", TRACE_DTYPE_UINT8, 1},
        {"int32", TRACE_DTYPE_INT32, 4},   {"int64", TRACE_DTYPE_INT64, 8},
    };
    const char *name = python_ascii(python_attribute(variable, "_dtype")) ?: "";
    struct shape_key shape = {.dims = dims};
    for (size_t i = 0; i < LENGTH_OF(dtypes); i++)
        if (!strcmp(name, dtypes[i].name))
            shape = (struct shape_key){dtypes[i].size, dims, .dtype = dtypes[i].dtype};
    FOR_EACH_ITEM (dim, python_attribute(variable, "_shape")) {
        if (shape.rank == MOST_DIMS || !python_integer(dim, &dims[shape.rank]) ||
            __builtin_mul_overflow(shape.requested, dims[shape.rank++], &shape.requested))
            return (struct shape_key){.rank = -1};
    }
    return shape;
}

static void list_weight(struct listing *listing, const char *variable, enum trace_tensor role)
{
    int64_t dims[MOST_DIMS];
    bool is_trained =
        role == TRACE_TENSOR_WEIGHT && python_is_true(python_attribute(variable, "_trainable"));
    struct inventory_tensor tensor = {
        .role = role,
        .name = python_ascii(python_attribute(variable, "_name")) ?: "",
        .class_name = python_type_name(variable),
        .flags = TRACE_IS_MOVING | (is_trained ? TRACE_IS_TRAINED : 0) |
                 (map_find(&listing->optimized, (uintptr_t)variable) ? TRACE_IS_OPTIMIZED : 0) |
                 (add_once(listing, &listing->listed, variable) ? 0 : TRACE_IS_REPEAT),
        .device = listing->inventory.census->blocks[0].device,
        .shape = shape_of(variable, dims),
    };
    if (tensor.shape.requested && tensor.shape.requested < TRACE_MAX_BLOCK)
        inventory_add_tensor(&listing->inventory, &tensor);
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_LAYER bounds it
static void list_layer(struct listing *listing, const char *layer, const char *name,
                       uint32_t parent, unsigned depth)
{
    struct inventory_draft *inventory = &listing->inventory;
    if (!inventory_may_go_on(inventory) || depth == DEEPEST_LAYER || !classify(layer) ||
        !add_once(listing, &listing->listed, layer))
        return;
    uint64_t distance = parent ? inventory->objects + 1 - parent : 0;
    uint32_t number =
        inventory_add_object(inventory, TRACE_OBJECT_MODULE, name, layer, distance << 1 | 1);
    const char *dtype =
        python_attribute(python_attribute(layer, "_dtype_policy"), "_compute_dtype");
    if (dtype)
        inventory_add_plain(inventory, 0, "compute_dtype", dtype);
    FOR_EACH_ITEM (variable, list_in(layer, "_trainable_variables"))
        list_weight(listing, variable, TRACE_TENSOR_WEIGHT);
    FOR_EACH_ITEM (variable, list_in(layer, "_non_trainable_variables"))
        list_weight(listing, variable, TRACE_TENSOR_BUFFER);
    FOR_EACH_ITEM (child, list_in(layer, "_layers"))
        list_layer(listing, child, python_ascii(python_attribute(child, "name")) ?: "layer", number,
                   depth + 1);
}

static void note_children(struct walk *walk, const char *layer, void *data)
{
    (void)walk;
    struct listing *listing = data;
    FOR_EACH_ITEM (child, list_in(layer, "_layers"))
        add_once(listing, &listing->children, child);
    /* A Sequential runs its layers through a model of its own making. */
    add_once(listing, &listing->children, python_attribute(layer, "_functional"));
}

static void list_root(struct walk *walk, const char *layer, void *data)
{
    struct listing *listing = data;
    char path[PATH_SIZE];
    if (!map_find(&listing->children, (uintptr_t)layer) &&
        walk_path(walk, layer, path, sizeof path))
        list_layer(listing, layer, path, 0, 0);
}

static void note_optimized(struct walk *walk, const char *optimizer, void *data)
{
    (void)walk;
    struct listing *listing = data;
    FOR_EACH_ITEM (variable, list_in(optimizer, "_trainable_variables"))
        add_once(listing, &listing->optimized, variable);
}

static void list_optimizer(struct walk *walk, const char *optimizer, void *data)
{
    struct listing *listing = data;
    char path[PATH_SIZE];
    /* One that scales the loss leaves the work to the one inside it. */
    if (python_attribute(optimizer, "inner_optimizer") ||
        !walk_path(walk, optimizer, path, sizeof path))
        return;
    uint64_t elements = 0;
    FOR_EACH_ITEM (variable, list_in(optimizer, "_trainable_variables")) {
        int64_t dims[MOST_DIMS];
        struct shape_key shape = shape_of(variable, dims);
        uint64_t count = shape.requested != 0;
        for (int axis = 0; axis < shape.rank; axis++)
            count *= (uint64_t)dims[axis];
        elements += count;
    }
    inventory_add_object(&listing->inventory, TRACE_OBJECT_OPTIMIZER, path, optimizer, elements);
    static const char *const settings[] = {"momentum", "amsgrad", "gradient_accumulation_steps"};
    for (size_t i = 0; i < LENGTH_OF(settings); i++)
        if (python_attribute(optimizer, settings[i]))
            inventory_add_plain(&listing->inventory, 0, settings[i],
                                python_attribute(optimizer, settings[i]));
}

static void list_all(struct census *census)
{
    struct listing listing = {.inventory.census = census};
    struct walk *walk = &census->walk;
    walk_each(walk, "keras.", "BaseOptimizer", note_optimized, &listing);
    walk_each(walk, "keras.", "Layer", note_children, &listing);
    walk_each(walk, "keras.", "Layer", list_root, &listing);
    walk_each(walk, "keras.", "BaseOptimizer", list_optimizer, &listing);
    inventory_finish(&listing.inventory);
    map_deinit(&listing.children);
    map_deinit(&listing.listed);
    map_deinit(&listing.optimized);
}

static void take_inventory(enum trace_census reason, uint64_t deadline)
{
    struct census *census = calloc(1, sizeof *census);
    if (!census)
        return;
    uint64_t soon = walk_clock() + LONGEST_WALK;
    if (census_list_blocks(census, TRACE_LAYER_TENSORFLOW_TENSOR) &&
        walk_begin(&census->walk, &keras_objects, reason, soon < deadline ? soon : deadline)) {
        walk_through(&census->walk, STAGE_LIBRARY_FRAMES);
        census->walk.deadline = deadline;
        census->walk.is_partial = false;
        if (tracer_enter()) {
            list_all(census);
            tracer_leave();
        }
    }
    census_deinit(census);
    free(census);
}

void layers_request(enum trace_census reason)
{
    if (census_is_free_for(take_inventory))
        census_ask(take_inventory, reason);
}
