/* Joins the holders whose paths differ only in their indices, and writes the largest. */
#include <stdlib.h>

#include "preload/base/hash.h"
#include "preload/census/holders.h"
#include "preload/output/definitions.h"
#include "preload/session.h"

#define MOST_GROUPS 4096
#define MOST_WRITTEN 200
#define BLOCKS_IN_RECORD 256
/* In sixteenths of the cap: how far the definitions may have come. Frames end at seven. */
#define ROOM_FOR_A_CENSUS 3
#define ROOM_FOR_A_FAILURE 6

struct group {
    struct path path;
    uint32_t node, hook, traits;
    uint64_t length, bound;
    bool is_folded;
    /* Of the device that is being written. */
    uint64_t bytes, blocks, graph_bytes, spanned_bytes;
};

struct grouping {
    struct census *census;
    const struct walk *walk;
    struct branch *branches;
    struct hooks hooks;
    struct map numbers;
    /* The first is for the blocks that nobody claims. */
    struct group groups[MOST_GROUPS];
    uint32_t count;
    struct group *order[MOST_GROUPS];
};

static uint64_t key_of(const struct walk *walk, const struct path *path, uint32_t traits)
{
    const struct node *root = &walk->nodes[path->root];
    uint64_t hash =
        hash_pair(root->kind == NODE_FRAME ? (uintptr_t)python_frame_code(root->object) : 0,
                  (uint64_t)root->root << 32 | traits);
    for (const char *letter = path->folded; *letter; letter++)
        hash = hash_pair(hash, (uint8_t)*letter);
    return hash_key(hash);
}

static uint32_t own_traits(const struct walk *walk, uint32_t node, const char *name)
{
    uint32_t traits = walk->nodes[node].flags & NODE_MODULE            ? TRACE_TRAIT_MODULE
                      : python_is_collection(walk->nodes[node].object) ? TRACE_TRAIT_COLLECTION
                                                                       : 0;
    for (const char *const *table = walk->framework->hooks; *table; table++)
        traits |= strcmp(*table, name) ? 0 : TRACE_TRAIT_HOOKS;
    return traits | (strcmp(name, TENSOR_HOOKS) ? 0 : TRACE_TRAIT_HOOKS);
}

/* MOST_GROUPS where there is no room. */
static uint32_t group_of_holder(struct grouping *grouping, uint32_t node, uint32_t traits)
{
    const struct walk *walk = grouping->walk;
    struct branch *branch = &grouping->branches[node];
    if (branch->group || grouping->count == MOST_GROUPS)
        return branch->group ?: MOST_GROUPS;
    struct group *group = &grouping->groups[grouping->count];
    walk_owner_path(walk, node, &group->path);
    uint64_t key = key_of(walk, &group->path, traits);
    const struct map_entry *entry =
        map_find(&grouping->numbers, key) ?: map_add(&grouping->numbers, key, grouping->count);
    if (!entry)
        return MOST_GROUPS;
    branch->group = entry->value;
    if (branch->group == grouping->count) {
        grouping->count++;
        group->node = node;
        group->traits = traits | own_traits(walk, node, group->path.name);
        group->bound = holder_bound(walk, node);
    } else {
        struct group *first = &grouping->groups[branch->group];
        first->is_folded |= strcmp(first->path.text, group->path.text) != 0;
        group = first;
    }
    uint64_t length = holder_length(walk, node);
    group->length = length > group->length ? length : group->length;
    group->hook = group->hook ?: hooks_feeding(&grouping->hooks, walk, node, group->path.name);
    return branch->group;
}

static void join_groups(struct grouping *grouping)
{
    const struct census *census = grouping->census;
    for (struct census_block *block = census->blocks; block < census->blocks + census->block_count;
         block++) {
        if (!block->tensor)
            continue;
        const struct branch *branch = branch_of(grouping->walk, grouping->branches, block->tensor);
        block->holder = group_of_holder(grouping, branch->holder, branch->traits);
    }
    for (size_t i = 0; i < grouping->hooks.crowded_count; i++)
        group_of_holder(grouping, grouping->hooks.crowded[i], 0);
}

static void add_up(struct grouping *grouping, int device)
{
    const struct census *census = grouping->census;
    for (struct group *group = grouping->groups; group < grouping->groups + grouping->count;
         group++)
        group->bytes = group->blocks = group->graph_bytes = group->spanned_bytes = 0;
    for (const struct census_block *block = census->blocks;
         block < census->blocks + census->block_count; block++) {
        if (block->device != device || block->holder == MOST_GROUPS)
            continue;
        struct group *group = &grouping->groups[block->holder];
        group->bytes += block->bytes;
        group->blocks++;
        group->graph_bytes += block->claim == CLAIM_GRAPH ? block->bytes : 0;
    }
    for (const struct census_tensor *tensor = census->tensors;
         tensor < census->tensors + census->tensor_count; tensor++) {
        uint32_t holder = branch_of(grouping->walk, grouping->branches, tensor->node)->holder;
        uint32_t number = grouping->branches[holder].group;
        if (number && tensor->graph)
            grouping->groups[number].traits |= TRACE_TRAIT_GRAD_FN;
        if (number && tensor->block && tensor->block->device == device &&
            tensor->block->holder == number)
            grouping->groups[number].spanned_bytes += tensor->bytes;
    }
}

static uint32_t define_str(const char *str)
{
    char text[512];
    python_copy_text(str, text, sizeof text);
    return define_text(text);
}

static void write_holder(const struct walk *walk, const struct group *group)
{
    const struct node *root = &walk->nodes[group->path.root];
    const char *code = root->kind == NODE_FRAME ? python_frame_code(root->object) : NULL;
    struct path hook = {0};
    if (group->hook)
        walk_owner_path(walk, group->hook, &hook);
    uint32_t path = define_text(group->is_folded ? group->path.folded : group->path.text);
    uint32_t function = code ? define_str(python_code_name(code)) : 0;
    uint32_t file = code ? define_str(python_code_file(code)) : 0;
    uint32_t type = define_text(python_type_name(walk->nodes[group->node].object));
    uint32_t hook_path = define_text(hook.text);
    define_record(TRACE_HOLDER,
                  FIELDS(path, function, file, type, hook_path, root->root, group->traits,
                         group->bytes, group->blocks, group->graph_bytes, group->spanned_bytes,
                         group->length, group->bound));
}

static void write_blocks(const struct census *census, int device, uint32_t holder)
{
    uint64_t fields[BLOCKS_IN_RECORD], last = 0;
    size_t count = 0;
    for (const struct census_block *block = census->blocks;
         block < census->blocks + census->block_count; block++) {
        if (block->holder != holder || block->device != device)
            continue;
        fields[count++] = (block->address - last) << 1 | (block->claim == CLAIM_GRAPH);
        last = block->address;
        if (count == BLOCKS_IN_RECORD) {
            define_record(TRACE_HELD, fields, count);
            count = last = 0;
        }
    }
    if (count)
        define_record(TRACE_HELD, fields, count);
}

/* Tables of hooks may hold nothing, and must not fall off the end. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
    return (int)(b->traits & TRACE_TRAIT_HOOKS) - (int)(a->traits & TRACE_TRAIT_HOOKS)
               ?: (a->bytes < b->bytes) - (a->bytes > b->bytes)
               ?: (a > b) - (a < b);
}

static void write_device(struct grouping *grouping, int device)
{
    enum {
        TYPICAL_HOLDER_SIZE = 100,
        TYPICAL_BLOCK_SIZE = 4
    };
    const struct census *census = grouping->census;
    unsigned room =
        census->walk.reason == TRACE_CENSUS_FAILURE ? ROOM_FOR_A_FAILURE : ROOM_FOR_A_CENSUS;
    size_t count = grouping->count < MOST_WRITTEN ? grouping->count : MOST_WRITTEN;
    if (!definitions_have_room(count * TYPICAL_HOLDER_SIZE, room))
        return;
    bool lists_blocks = definitions_have_room(
        count * TYPICAL_HOLDER_SIZE + census->block_count * TYPICAL_BLOCK_SIZE, room);
    add_up(grouping, device);
    for (uint32_t i = 0; i < grouping->count; i++)
        grouping->order[i] = &grouping->groups[i];
    qsort((void *)grouping->order, grouping->count, sizeof(void *), compare_groups);
    define_record(TRACE_CENSUS,
                  FIELDS(device, census->devices[device].microseconds, census->walk.reason,
                         census->walk.is_partial ? TRACE_SEARCH_PARTIAL : census->search,
                         census->walk.count - 1, (walk_clock() - census->began) / 1000));
    for (struct group **group = grouping->order; group < grouping->order + count; group++) {
        if (!(*group)->blocks && !((*group)->traits & TRACE_TRAIT_HOOKS))
            continue;
        write_holder(grouping->walk, *group);
        if (lists_blocks)
            write_blocks(census, device, (uint32_t)(*group - grouping->groups));
    }
}

void census_write(struct census *census)
{
    struct grouping *grouping = calloc(1, sizeof *grouping);
    struct branch *branches = branches_count(census);
    if (grouping && branches) {
        grouping->census = census;
        grouping->walk = &census->walk;
        grouping->branches = branches;
        grouping->count = 1;
        hooks_find(&census->walk, &grouping->hooks);
        join_groups(grouping);
        for (int device = 0; device < TRACE_MAX_DEVICES; device++)
            if (census->devices[device].is_used && tracer_enter()) {
                write_device(grouping, device);
                tracer_leave();
            }
        map_deinit(&grouping->numbers);
    }
    free(branches);
    free(grouping);
}
