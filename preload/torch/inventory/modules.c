/* The trees of modules, each under the user's name for its root. */
#include "preload/torch/inventory/listing.h"

#define DEEPEST_MODULE 48

struct branch_walk {
    struct listing *listing;
    uint32_t parent; /* its number as an object, or 0 */
    unsigned depth;
};

static const struct node *node_of(const struct walk *walk, const char *object)
{
    return &walk->nodes[walk_find(walk, object)];
}

static bool is_module(struct walk *walk, const char *object)
{
    return object && walk_classify(walk, object) & NODE_MODULE;
}

/* TorchScript wraps the dict. */
static const char *children_of(const char *module)
{
    const char *children = python_attribute(module, "_modules");
    return python_is(children, PYTHON_DICT) ? children
                                            : python_attribute(children, "_python_modules");
}

/* What DDP, FSDP, DeepSpeed or torch.compile has wrapped in this module, or NULL. */
static const char *wrapped_in(const char *module)
{
    const char *children = children_of(module);
    if (python_length(children) != 1)
        return NULL;
    return python_dict_get(children, "module")
               ?: python_dict_get(children, "_orig_mod")
                      ?: python_dict_get(children, "_fsdp_wrapped_module");
}

static bool has_better_name(const struct walk *walk, const char *object, const char *other)
{
    char path[PATH_SIZE], other_path[PATH_SIZE];
    if (!walk_path(walk, object, path, sizeof path) ||
        !walk_path(walk, other, other_path, sizeof other_path))
        return false;
    int lead = node_of(walk, other)->cost - node_of(walk, object)->cost;
    return lead ? lead > 0 : strlen(path) < strlen(other_path);
}

/* The user's `model` stays a root when a trainer wraps it, or a library's module refers to it. */
static bool outranks(const struct walk *walk, const char *child, const char *parent)
{
    const struct node *node = node_of(walk, child);
    if (node->object && node->cost < COST_OF(STAGE_LIBRARY_FRAMES) &&
        node_of(walk, parent)->cost >= COST_OF(STAGE_LIBRARY_FRAMES))
        return true;
    if (child != wrapped_in(parent))
        return false;
    for (int depth = 0; child && depth < DEEPEST_MODULE; depth++, child = wrapped_in(child))
        if (has_better_name(walk, child, parent))
            return true;
    return false;
}

static void note_children(struct walk *walk, const char *module, void *data)
{
    struct listing *listing = data;
    const char *children = children_of(module), *key = NULL, *child = NULL;
    for (size_t position = 0; inventory_may_go_on(&listing->inventory) &&
                              python_dict_next(children, &position, &key, &child);)
        if (child != module && is_module(walk, child) && !outranks(walk, child, module))
            set_add(listing, &listing->children, child, child == wrapped_in(module));
}

/* A wrapper around a layer is part of a model, whatever variable has that layer. */
static void note_inner_wrapper(struct walk *walk, const char *module, void *data)
{
    (void)walk;
    struct listing *listing = data;
    const char *wrapped = wrapped_in(module);
    const struct map_entry *entry = wrapped ? set_find(&listing->children, module) : NULL;
    if (entry && !entry->value)
        set_add(listing, &listing->children, wrapped, 0);
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_MODULE bounds it
static bool list_branch(void *data, const char *name, const char *module)
{
    const struct branch_walk *above = data;
    struct listing *listing = above->listing;
    struct inventory_draft *inventory = &listing->inventory;
    bool is_root_elsewhere =
        above->parent && !set_find(&listing->children, module) && walk_find(listing->walk, module);
    if (!inventory_may_go_on(inventory))
        return true;
    if (!is_module(listing->walk, module) || is_root_elsewhere || above->depth == DEEPEST_MODULE ||
        !set_add(listing, &listing->modules, module, 0))
        return false;
    uint64_t distance = above->parent ? inventory->objects + 1 - above->parent : 0;
    bool is_training = python_is_true(python_attribute(module, "training"));
    struct branch_walk below = {
        listing,
        inventory_add_object(inventory, TRACE_OBJECT_MODULE, name, module,
                             distance << 1 | is_training),
        above->depth + 1,
    };
    list_module_settings(listing, module);
    list_weights(listing, module);
    return python_dict_names(children_of(module), list_branch, &below);
}

static void list_unlisted(struct walk *walk, const char *module, void *data)
{
    struct listing *listing = data;
    char path[PATH_SIZE];
    /* DataParallel's copies last for one pass. */
    if (set_find(&listing->modules, module) || listing->inventory.is_broken ||
        python_is_true(python_attribute(module, "_is_replica")))
        return;
    walk_path(walk, module, path, sizeof path);
    map_deinit(&listing->configs);
    list_branch(&(struct branch_walk){.listing = listing}, path, module);
}

static void list_root(struct walk *walk, const char *module, void *data)
{
    const struct listing *listing = data;
    if (!set_find(&listing->children, module))
        list_unlisted(walk, module, data);
}

void list_modules(struct listing *listing)
{
    walk_each(listing->walk, "torch.nn.", "Module", note_children, listing);
    walk_each(listing->walk, "torch.nn.", "Module", note_inner_wrapper, listing);
    walk_each(listing->walk, "torch.nn.", "Module", list_root, listing);
    /* Where a child refers back to its parent, neither was a root. */
    walk_each(listing->walk, "torch.nn.", "Module", list_unlisted, listing);
}
