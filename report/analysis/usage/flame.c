#include "report/analysis/usage/flame.h"

struct grower {
    struct flame flame;
    const struct device_report *device;
    enum frame_level deepest;
    size_t most_nodes;
    struct intern_table node_ids, leaf_ids;
    ARRAY(uint32_t) path;
};

static enum frame_level level_of(const struct origins *origins, uint32_t stack)
{
    const struct origin *origin = origin_of(origins, stack);
    return origin->user == stack     ? FRAME_USER
           : origin->model == stack  ? FRAME_MODEL
           : origin->python == stack ? FRAME_PYTHON
                                     : FRAME_NATIVE;
}

static uint32_t node_of(struct grower *grower, uint32_t stack)
{
    const struct device_report *device = grower->device;
    const struct origin *origin = origin_of(device->origins, stack);
    bool has_name = origin->python || origin->operator_name[0];
    grower->path.count = 0;
    for (; stack; stack = stack_caller(device->catalog, stack))
        if (!has_name || level_of(device->origins, stack) <= grower->deepest)
            *ARRAY_PUSH(&grower->path) = stack;

    uint32_t node = 0;
    while (grower->path.count) {
        stack = grower->path.items[--grower->path.count];
        const struct frame *frame = stack_frame(device->catalog, stack);
        struct line_key key[] = {line_key(frame), {.line = node}};
        uint32_t id = 0;
        if (!intern_find(&grower->node_ids, &key, sizeof key, &id)) {
            if (grower->flame.nodes.count >= grower->most_nodes)
                break;
            id = intern(&grower->node_ids, &key, sizeof key).id;
            *ARRAY_PUSH(&grower->flame.nodes) =
                (struct flame_node){node, frame, level_of(device->origins, stack)};
        }
        node = id + 1;
    }
    return node;
}

static void add_blocks(struct grower *grower, const struct holding *holding)
{
    const struct live_block *block = &holding->block;
    const struct {
        const char *operator_name;
        uint32_t node, bucket;
    } key = {origin_of(grower->device->origins, block->stack)->operator_name,
             node_of(grower, block->stack), block->bucket};
    struct flame_leaf *leaf =
        ARRAY_AT(&grower->flame.leaves, intern(&grower->leaf_ids, &key, sizeof key).id);
    *leaf = (struct flame_leaf){key.node, key.bucket, key.operator_name,
                                leaf->bytes + holding->bytes, leaf->blocks + holding->count};
}

struct flame flame_of(const struct device_report *device, enum frame_level deepest,
                      size_t most_nodes)
{
    struct grower grower = {.device = device, .deepest = deepest, .most_nodes = most_nodes};
    const struct moment *peak = &device->usage->peak;
    ARRAY_PUSH(&grower.flame.nodes);
    uint64_t shown = 0;
    ARRAY_FOREACH (holding, &peak->holdings) {
        add_blocks(&grower, holding);
        shown += holding->bytes;
    }
    /* What the allocator counted and no event showed. */
    if (peak->mark.allocated > shown)
        add_blocks(&grower, &(struct holding){.block.bucket = BUCKET_OTHER,
                                              .bytes = peak->mark.allocated - shown});
    intern_deinit(&grower.node_ids);
    intern_deinit(&grower.leaf_ids);
    ARRAY_FREE(&grower.path);
    return grower.flame;
}

void flame_deinit(struct flame *flame)
{
    ARRAY_FREE(&flame->nodes);
    ARRAY_FREE(&flame->leaves);
}
