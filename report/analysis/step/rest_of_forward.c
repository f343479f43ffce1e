#include "report/analysis/step/rest_of_forward.h"

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/precedent.h"
#include "report/analysis/step/projection.h"

/* A pooler, a transform and the logits: BERT's head has three. */
#define MOST_MATRICES_IN_HEAD 3

static uint32_t module_index(const struct inventory *inventory, const struct sample_block *block)
{
    const struct listed_module *module = inventory_module(inventory, block->module);
    return module ? (uint32_t)(module - inventory->modules.items) : NOT_LISTED;
}

static bool modules_alike(const struct inventory *inventory, size_t left, size_t right)
{
    if (right >= inventory->modules.count)
        return false;
    const struct listed_module *a = &inventory->modules.items[left];
    const struct listed_module *b = &inventory->modules.items[right];
    uint32_t tensors = a->end_tensor - a->first_tensor;
    if (a->class_name != b->class_name || tensors != b->end_tensor - b->first_tensor)
        return false;
    const struct listed_tensor *all = inventory->tensors.items;
    for (uint32_t i = 0; i < tensors; i++)
        if (all[a->first_tensor + i].elements != all[b->first_tensor + i].elements)
            return false;
    return true;
}

/* The last `matched` blocks are each like the one `length` before it, but `stride` modules on. */
struct period {
    size_t length, matched;
    uint32_t stride;
};

/* 0 unless the blocks come from like modules that are further on in the model. */
static uint32_t stride_of(const struct sample *draft, const struct inventory *inventory,
                          struct period period)
{
    const struct sample_block *last = &draft->blocks.items[draft->blocks.count - 1];
    for (size_t i = 0; i < MIN(period.matched, period.length); i++) {
        uint32_t now = module_index(inventory, last - i);
        uint32_t before = module_index(inventory, last - i - period.length);
        if (now != before)
            return before < now && modules_alike(inventory, before, now) ? now - before : 0;
    }
    return 0;
}

static bool blocks_alike(const struct sample *draft, const struct sample_block *left,
                         const struct sample_block *right)
{
    return block_request(draft, left) == block_request(draft, right) &&
           same_work(draft, left, right);
}

/* The period that covers most of the pass's end, by the Z algorithm on the blocks, last first. */
static struct period find_period(const struct sample *draft, size_t first,
                                 const struct inventory *inventory)
{
    size_t count = draft->blocks.count - first, left = 0, right = 0;
    const struct sample_block *last = &draft->blocks.items[draft->blocks.count - 1];
    AUTO_FREE size_t *matched = xcalloc(count, sizeof *matched);
    struct period best = {0};
    for (size_t length = 1; length < count; length++) {
        size_t same = length < right ? MIN(right - length, matched[length - left]) : 0;
        while (length + same < count && blocks_alike(draft, last - same, last - same - length))
            same++;
        matched[length] = same;
        if (length + same > right) {
            left = length;
            right = length + same;
        }
        struct period period = {length, same, 0};
        /* One that has not come round twice may be a chance likeness, so the longest match wins. */
        if (same > best.matched && (period.stride = stride_of(draft, inventory, period)))
            best = period;
    }
    return best;
}

/* Each block goes on as did its like a period before. */
static void repeat_fates(struct sample *draft, size_t real, struct period period, uint32_t duration,
                         uint32_t failed_at)
{
    for (size_t i = real - period.matched; i < draft->blocks.count; i++) {
        struct sample_block *block = &draft->blocks.items[i];
        const struct sample_block *like = block - period.length;
        if (!block_is_held(block))
            continue;
        block->bucket = like->bucket;
        block->verdict = like->verdict;
        block->roles = like->roles;
        if (!block_is_held(like) && like->dies + duration <= draft->end)
            block->dies = MAX(like->dies + duration, MAX(failed_at, block->born) + 1);
    }
}

struct rest_of_forward forward_add_layers(struct sample *draft, size_t first,
                                          const struct inventory *inventory)
{
    struct rest_of_forward rest = {.reached = NOT_LISTED};
    struct period period = find_period(draft, first, inventory);
    size_t real = draft->blocks.count;
    ARRAY(uint32_t) modules = {0};
    for (size_t i = first; i < real; i++)
        *ARRAY_AT(&modules, i) = module_index(inventory, &draft->blocks.items[i]);
    uint32_t failed_at = draft->end;
    uint32_t duration = failed_at - draft->blocks.items[real - 1 - period.length].born;
    for (size_t i = real; period.length && i < SAMPLE_MOST_BLOCKS; i++) {
        struct sample_block like = draft->blocks.items[i - period.length];
        uint32_t module = modules.items[i - period.length];
        /* What the layers' parent makes between them stays the parent's. */
        bool moves_on =
            module != NOT_LISTED && inventory->modules.items[module].end - module <= period.stride;
        if (moves_on && !modules_alike(inventory, module, (size_t)module + period.stride))
            break;
        *ARRAY_AT(&modules, i) = moves_on ? module + period.stride : module;
        like.module =
            moves_on ? inventory->modules.items[module + period.stride].number : like.module;
        draft->end = MAX(draft->end, like.born + duration - 1);
        projection_add(draft, like);
    }
    if (period.length) {
        repeat_fates(draft, real, period, duration, failed_at);
        rest.layers = (draft->blocks.count - real + period.length - 1) / period.length;
    }
    for (size_t i = draft->blocks.count - period.length; i < draft->blocks.count; i++) {
        const struct sample_block *block = &draft->blocks.items[i];
        rest.recomputed += block->roles & BLOCK_PACKED ? block->bytes : 0;
    }
    for (size_t i = first; i < modules.count; i++)
        if (modules.items[i] != NOT_LISTED &&
            (rest.reached == NOT_LISTED || modules.items[i] > rest.reached))
            rest.reached = modules.items[i];
    ARRAY_FREE(&modules);
    return rest;
}

/* The latest tensor that a weight with this many inputs could be applied to: its rows, or 0. */
static uint64_t rows_for(const struct sample *draft, uint64_t inputs)
{
    for (size_t i = draft->blocks.count; i-- > 0 && draft->blocks.items[i].born;) {
        const struct sample_block *block = &draft->blocks.items[i];
        const struct shape *shape = block_shape(draft, block);
        if (block->bucket == BUCKET_ACTIVATION && shape->rank >= 2 && inputs &&
            shape->dims[shape->rank - 1] == inputs)
            return shape->elements / inputs;
    }
    return 0;
}

bool forward_add_head(struct sample *draft, uint32_t reached, const struct inventory *inventory,
                      const struct traits *traits)
{
    if (reached == NOT_LISTED)
        return false;
    const struct listed_module *root = &inventory->modules.items[reached];
    while (root->parent != NOT_LISTED)
        root = &inventory->modules.items[root->parent];
    const struct shape *head[MOST_MATRICES_IN_HEAD];
    size_t matrices = 0;
    for (uint32_t i = root->first_tensor; i < root->end_tensor; i++) {
        const struct listed_tensor *tensor = &inventory->tensors.items[i];
        const struct shape *shape = &draft->catalog->shapes.items[tensor->shape];
        if (tensor->role != TENSOR_WEIGHT || tensor->module <= reached || shape->rank < 2)
            continue;
        if (shape->rank > 2 || matrices == MOST_MATRICES_IN_HEAD)
            return false;
        head[matrices++] = shape;
    }
    uint64_t rows = matrices ? rows_for(draft, head[0]->dims[1]) : 0;
    for (size_t i = 0; i < matrices; i++) {
        bool is_last = i + 1 == matrices;
        /* Autocast has losses work in fp32. */
        enum dtype dtype = is_last ? traits->dtype : traits->autocast ?: traits->dtype;
        double bytes = (double)rows * (double)head[i]->dims[0] * dtype_size(dtype);
        size_t added = projection_add_bytes(draft, estimate_bytes(bytes), 0,
                                            is_last ? VERDICT_LOSS : VERDICT_SAVED, PHASE_FORWARD);
        draft->blocks.items[added].roles = BLOCK_SAVED;
    }
    return rows || !matrices;
}
