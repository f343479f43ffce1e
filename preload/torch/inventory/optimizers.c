/* Optimizers, their settings and their state. */
#include "preload/torch/inventory/listing.h"

/* Wrappers that only pass calls on have no groups of their own. */
static const char *groups_of(const char *optimizer)
{
    const char *groups = python_attribute(optimizer, "param_groups");
    return python_is(groups, PYTHON_LIST) ? groups : NULL;
}

#define FOR_EACH_WEIGHT(weight, groups)                                                            \
    for (size_t group_ = 0, i_ = 0; group_ < python_length(groups); group_++, i_ = 0)              \
        for (const char *list_ = python_dict_get(python_item(groups, group_), "params"),           \
                        *(weight) = NULL;                                                          \
             ((weight) = python_item(list_, i_)); i_++)

static void note_weights(struct walk *walk, const char *optimizer, void *data)
{
    (void)walk;
    struct listing *listing = data;
    const char *groups = groups_of(optimizer);
    FOR_EACH_WEIGHT (weight, groups)
        if (inventory_may_go_on(&listing->inventory))
            set_add(listing, &listing->optimized, weight, 0);
}

void find_optimized(struct listing *listing)
{
    walk_each(listing->walk, "torch.optim.", "Optimizer", note_weights, listing);
}

/* None that a schedule changes, or each inventory would be news. */
static void add_settings(struct inventory_draft *inventory, const char *optimizer,
                         const char *group)
{
    static const char *const names[] = {"fused",    "foreach",    "amsgrad", "centered",
                                        "is_paged", "capturable", "momentum"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        const char *value = python_dict_get(python_attribute(optimizer, "defaults"), names[i])
                                ?: python_dict_get(group, names[i])
                                       ?: python_attribute(optimizer, names[i]);
        if (value)
            inventory_add_plain(inventory, 0, names[i], value);
    }
    const char *bits = python_attribute(python_attribute(optimizer, "args"), "optim_bits");
    if (bits)
        inventory_add_plain(inventory, 0, "optim_bits", bits);
}

static void list_optimizer(struct walk *walk, const char *optimizer, void *data)
{
    struct listing *listing = data;
    struct inventory_draft *inventory = &listing->inventory;
    const char *groups = groups_of(optimizer), *state = python_attribute(optimizer, "state");
    if (!groups || !set_add(listing, &listing->states, state, 0))
        return;
    uint64_t elements = 0;
    FOR_EACH_WEIGHT (weight, groups)
        elements += inventory_may_go_on(inventory) ? note_optimized(listing, weight) : 0;
    char path[PATH_SIZE];
    walk_path(walk, optimizer, path, sizeof path);
    inventory_add_object(inventory, TRACE_OBJECT_OPTIMIZER, path, optimizer, elements);
    add_settings(inventory, optimizer, python_item(groups, 0));
    const char *weight = NULL, *value = NULL;
    for (size_t position = 0;
         inventory_may_go_on(inventory) && python_dict_next(state, &position, &weight, &value);)
        list_state(listing, "state", value, weight);
}

void list_optimizers(struct listing *listing)
{
    walk_each(listing->walk, "torch.optim.", "Optimizer", list_optimizer, listing);
}
