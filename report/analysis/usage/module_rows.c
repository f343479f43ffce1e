/* Folds the tree of modules, so that layers which are built alike take one row. */
#include <string.h>

#include "report/analysis/usage/modules.h"

#define MOST_TELLING_ROWS 10
/* A row tells nothing with less than this part of the peak, or where one child has all but this
 * part of its bytes. */
#define LEAST_PARTS_OF_PEAK 50
#define LEAST_PARTS_OF_ITS_OWN 10

struct node {
    struct module_row row;
    ARRAY(uint32_t) children;
};

struct tree {
    const struct module_usage *usage;
    ARRAY(struct node) nodes; /* the first stands above the roots */
};

/* A number for each module, equal for those of one class with weights and children alike. */
static uint32_t *number_builds(const struct inventory *inventory)
{
    const struct listed_module *modules = inventory->modules.items;
    uint32_t *builds = xcalloc(inventory->modules.count, sizeof *builds);
    struct intern_table known = {0};
    ARRAY(uintptr_t) key = {0};
    for (size_t i = inventory->modules.count; i-- > 0;) {
        key.count = 0;
        *ARRAY_PUSH(&key) = (uintptr_t)modules[i].class_name;
        for (size_t child = i + 1; child < modules[i].end; child = modules[child].end)
            *ARRAY_PUSH(&key) = builds[child];
        for (uint32_t at = modules[i].first_tensor;
             at < modules[i].end_tensor && inventory->tensors.items[at].module == i; at++)
            if (inventory->tensors.items[at].role == TENSOR_WEIGHT)
                *ARRAY_PUSH(&key) = ~inventory->tensors.items[at].whole_elements;
        builds[i] = intern(&known, key.items, key.count * sizeof *key.items).id;
    }
    intern_deinit(&known);
    ARRAY_FREE(&key);
    return builds;
}

static void add_to_node(struct tree *tree, uint32_t index, uint32_t parent,
                        const struct listed_module *module)
{
    struct node *node = ARRAY_AT(&tree->nodes, index);
    if (!node->row.first) {
        node->row.first = module;
        *ARRAY_PUSH(&tree->nodes.items[parent].children) = index;
    }
    node->row.modules++;
    node->row.repeats += module->parent == node->row.first->parent;
    module_bytes_add(&node->row.held,
                     &tree->usage->by_module[module - tree->usage->inventory->modules.items]);
}

static void fold(struct tree *tree)
{
    const struct inventory *inventory = tree->usage->inventory;
    AUTO_FREE uint32_t *builds = number_builds(inventory);
    AUTO_FREE uint32_t *node_of = xcalloc(inventory->modules.count, sizeof *node_of);
    struct intern_table names = {0}, keys = {0};
    for (size_t i = 0; i < inventory->modules.count; i++) {
        const struct listed_module *module = &inventory->modules.items[i];
        uint32_t parent = module->parent == NOT_LISTED ? 0 : node_of[module->parent];
        size_t length = module->repeats ? module_stem_length(module) : strlen(module->name);
        const uint32_t key[] = {parent, intern(&names, module->name, length).id, builds[i]};
        node_of[i] = intern(&keys, key, sizeof key).id + 1;
        add_to_node(tree, node_of[i], parent, module);
    }
    intern_deinit(&names);
    intern_deinit(&keys);
}

static void name_row(struct module_row *row, const char *above)
{
    const char *name = row->first->name;
    bool is_folded = row->repeats > 1 && row->first->repeats;
    size_t stem = is_folded ? module_stem_length(row->first) : strlen(name);
    row->path = xasprintf("%s%s%.*s%s", above ?: "", above ? "." : "", (int)stem, name,
                          !is_folded ? ""
                          : stem     ? "*]"
                                     : "*");
    row->name = row->path + (above ? strlen(above) + 1 : 0);
}

struct ranked {
    uint64_t bytes;
    uint32_t index;
};

COMPARATOR(by_bytes, struct ranked, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->index, b->index))

// NOLINTNEXTLINE(misc-no-recursion): the reader bounds the depth
static void add_rows(struct module_usage *usage, const struct tree *tree, const struct node *above,
                     const char *path, uint32_t depth)
{
    ARRAY(struct ranked) children = {0};
    ARRAY_FOREACH (child, &above->children)
        if (tree->nodes.items[*child].row.held.bytes)
            *ARRAY_PUSH(&children) =
                (struct ranked){tree->nodes.items[*child].row.held.bytes, *child};
    ARRAY_SORT(&children, by_bytes);
    ARRAY_FOREACH (child, &children) {
        const struct node *node = &tree->nodes.items[child->index];
        struct module_row row = node->row;
        row.depth = depth;
        name_row(&row, path);
        *ARRAY_PUSH(&usage->rows) = row;
        add_rows(usage, tree, node, row.path, depth + 1);
    }
    ARRAY_FREE(&children);
}

static void choose_telling(struct module_usage *usage, uint64_t peak)
{
    ARRAY(struct ranked) candidates = {0};
    for (uint32_t i = 0; i < usage->rows.count; i++) {
        const struct module_row *row = &usage->rows.items[i];
        uint64_t bytes = row->held.bytes;
        uint64_t in_child =
            i + 1 < usage->rows.count && row[1].depth > row->depth ? row[1].held.bytes : 0;
        if (bytes >= peak / LEAST_PARTS_OF_PEAK &&
            (!row->depth || row->repeats > 1 || bytes - in_child > bytes / LEAST_PARTS_OF_ITS_OWN))
            *ARRAY_PUSH(&candidates) = (struct ranked){bytes, i};
    }
    ARRAY_SORT(&candidates, by_bytes);
    for (size_t i = 0; i < candidates.count && i < MOST_TELLING_ROWS; i++)
        usage->rows.items[candidates.items[i].index].is_telling = true;
    ARRAY_FREE(&candidates);
}

void module_rows_make(struct module_usage *usage, uint64_t peak)
{
    struct tree tree = {.usage = usage};
    ARRAY_PUSH(&tree.nodes);
    fold(&tree);
    add_rows(usage, &tree, tree.nodes.items, NULL, 0);
    choose_telling(usage, peak);
    ARRAY_FOREACH (node, &tree.nodes)
        ARRAY_FREE(&node->children);
    ARRAY_FREE(&tree.nodes);
}
