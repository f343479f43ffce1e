#include "preload/census/holders.h"

#include <stdlib.h>

#define DEEPEST_HOLDER 40
/* From an instance through its dict and a list to the next of its kind. */
#define LONGEST_LINK 3

struct branch *branches_count(const struct census *census)
{
    const struct node *nodes = census->walk.nodes;
    struct branch *branches = calloc(census->walk.count, sizeof *branches);
    for (size_t i = 0; branches && i < census->block_count; i++)
        for (uint32_t node = census->blocks[i].tensor; node && !branches[node].leads_to_block;
             node = nodes[node].owner) {
            branches[node].leads_to_block = true;
            branches[nodes[node].owner].fan++;
        }
    return branches;
}

static bool is_cache(const char *object)
{
    return !strcmp(python_type_name(object), "_lru_cache_wrapper");
}

static const char *owner_object(const struct walk *walk, uint32_t node)
{
    const struct node *owner = &walk->nodes[walk->nodes[node].owner];
    return owner->kind == NODE_OBJECT ? owner->object : NULL;
}

static int find_entries(const char *referent, void *cache)
{
    const char **object = cache;
    bool is_entries = python_is(referent, PYTHON_DICT) && referent != python_own_dict(*object);
    if (is_entries)
        *object = referent;
    return is_entries;
}

uint64_t holder_length(const struct walk *walk, uint32_t holder)
{
    const char *object = walk->nodes[holder].object;
    if (is_cache(object))
        python_traverse(object, find_entries, (void *)&object);
    return python_length(object);
}

uint64_t holder_bound(const struct walk *walk, uint32_t holder)
{
    const char *object = walk->nodes[holder].object;
    struct python_search limit = {"maxsize", NULL};
    if (is_cache(object)) {
        python_closure_variables(python_attribute(object, "cache_parameters"), python_match_name,
                                 &limit);
    } else if (python_is_collection(object)) {
        /* queue.Queue, be its attributes in a dict or not. */
        uint32_t owner = walk->nodes[holder].owner;
        const char *queue = owner_object(walk, holder);
        if (python_is(queue, PYTHON_DICT))
            queue = owner_object(walk, owner);
        if (python_derives_from(queue, "queue", "Queue"))
            limit.value = python_attribute(queue, "maxsize");
    }
    int64_t bound = 0;
    return python_integer(limit.value, &bound) && bound > 0 ? (uint64_t)bound
                                                            : python_bound(object);
}

/* The start of a linked list or a tree of which this node is a later link, or 0. */
static uint32_t earlier_link(const struct walk *walk, uint32_t node)
{
    const char *object = walk->nodes[node].object;
    if (walk->nodes[node].flags || !python_is(object, PYTHON_HEAP_TYPE) ||
        python_is_collection(object))
        return 0;
    for (int i = 0; i < LONGEST_LINK && owner_object(walk, node); i++) {
        node = walk->nodes[node].owner;
        if (python_type(walk->nodes[node].object) == python_type(object))
            return node;
    }
    return 0;
}

static uint32_t whole_of(const struct walk *walk, uint32_t node)
{
    while (walk->nodes[node].flags & (NODE_PART | NODE_PARTS))
        node = walk->nodes[node].owner;
    return node;
}

/* The holder of everything beyond this node, if that is settled here. */
static uint32_t final_holder(const struct walk *walk, const struct branch *branches,
                             uint32_t number)
{
    const struct node *node = &walk->nodes[number];
    const struct branch *branch = &branches[number];
    if (node->flags & NODE_TENSOR) {
        uint32_t whole = whole_of(walk, number);
        return branches[whole].holder ?: whole;
    }
    if (is_cache(node->object) || holder_bound(walk, number))
        return number;
    if (python_is(node->object, PYTHON_EXCEPTION) || branch->traits & TRACE_TRAIT_TRACEBACK ||
        branch->depth > DEEPEST_HOLDER)
        return branch->holder ?: number;
    uint32_t link = earlier_link(walk, number);
    return link ? branches[link].holder ?: link : 0;
}

/* A tensor ends a path, but for a pile that hangs on it, as its hooks can be. */
static bool is_pile_on_tensor(const struct walk *walk, const struct branch *branches,
                              uint32_t number)
{
    const struct node *node = &walk->nodes[number], *tensor = &walk->nodes[node->owner];
    return tensor->flags & NODE_TENSOR && !branches[tensor->owner].is_final &&
           branches[number].fan > 1 && python_is_collection(node->object) &&
           node->object != python_own_dict(tensor->object);
}

static void decide(const struct walk *walk, struct branch *branches, uint32_t number)
{
    const struct node *node = &walk->nodes[number];
    const struct branch *above = &branches[node->owner];
    struct branch *branch = &branches[number];
    branch->is_decided = true;
    if (node->kind != NODE_OBJECT)
        return;
    branch->holder = above->holder;
    branch->is_final = above->is_final;
    branch->traits = above->traits;
    if (python_type(node->object) == python_api.PyTraceBack_Type)
        branch->traits |= TRACE_TRAIT_TRACEBACK;
    if (is_pile_on_tensor(walk, branches, number))
        branch->holder = number;
    if (branch->is_final)
        return;
    branch->depth = above->depth + 1;
    if (is_cache(node->object))
        branch->traits |= TRACE_TRAIT_CACHE;
    uint32_t final = final_holder(walk, branches, number);
    uint32_t fan_to_beat = branch->holder ? branches[branch->holder].fan : 1;
    branch->is_final = final;
    if (final)
        branch->holder = final;
    else if (branch->fan > fan_to_beat && !(node->flags & NODE_PARTS) &&
             python_is_collection(node->object) &&
             node->object != python_own_dict(owner_object(walk, number)))
        branch->holder = number;
}

const struct branch *branch_of(const struct walk *walk, struct branch *branches, uint32_t tensor)
{
    uint32_t top = 0;
    for (uint32_t node = tensor; node && !branches[node].is_decided;
         node = walk->nodes[node].owner) {
        branches[node].below = top;
        top = node;
    }
    for (; top; top = branches[top].below)
        decide(walk, branches, top);
    return &branches[tensor];
}
