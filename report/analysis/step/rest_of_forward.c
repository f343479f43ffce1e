#include "report/analysis/step/rest_of_forward.h"

#include "report/analysis/step/precedent.h"
#include "report/analysis/step/projection.h"

/* Of the trained weights: a value head or a projection beside the model. */
#define SLIGHT_SHARE 20

static bool modules_alike(const struct inventory *inventory, size_t left, size_t right)
{
    if (right >= inventory->modules.count)
        return false;
    const struct listed_module *a = &inventory->modules.items[left];
    const struct listed_module *b = &inventory->modules.items[right];
    uint32_t tensors = a->end_tensor - a->first_tensor;
    if (a->class_name != b->class_name || tensors != b->end_tensor - b->first_tensor)
        return false;
    if (a->settings != b->settings && !json_equal(a->settings, b->settings))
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
        uint32_t now = block_module_index(inventory, last - i);
        uint32_t before = block_module_index(inventory, last - i - period.length);
        if (now != before)
            return before < now && modules_alike(inventory, before, now) ? now - before : 0;
    }
    return 0;
}

/* The same work keeps far less under a checkpoint. */
static bool blocks_alike(const struct sample *draft, const struct sample_block *left,
                         const struct sample_block *right)
{
    uint64_t differences =
        block_origin(draft, left)->evidence ^ block_origin(draft, right)->evidence;
    return block_request(draft, left) == block_request(draft, right) &&
           !(differences & SEEN_CHECKPOINT) && same_work(draft, left, right);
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
    /* A layer's input was still in use at the failure. It goes once the next layer is done. */
    for (size_t i = real - period.matched - period.length; i < draft->blocks.count; i++) {
        struct sample_block *block = &draft->blocks.items[i];
        if (block_is_held(block) && block->bucket == BUCKET_TEMPORARY &&
            block->born + 2 * duration <= draft->end)
            block->dies = MAX(block->born + 2 * duration, failed_at + 1);
    }
}

/* In the model that ran last. A loss may be a module too, but has no weights. */
static uint32_t furthest_module(const struct sample *draft, size_t first,
                                const struct inventory *inventory)
{
    const struct listed_module *model = NULL;
    uint32_t furthest = NOT_LISTED;
    for (size_t i = draft->blocks.count; i-- > first;) {
        uint32_t module = block_module_index(inventory, &draft->blocks.items[i]);
        const struct listed_module *root =
            module == NOT_LISTED ? NULL : inventory_root(inventory, module);
        if (!root || root->first_tensor == root->end_tensor || (model && root != model))
            continue;
        furthest = model ? MAX(furthest, module) : module;
        model = root;
    }
    return furthest;
}

struct rest_of_forward forward_add_layers(struct sample *draft, size_t first,
                                          const struct inventory *inventory)
{
    struct rest_of_forward rest = {.reached = NOT_LISTED};
    struct period period = find_period(draft, first, inventory);
    size_t real = draft->blocks.count;
    ARRAY(uint32_t) modules = {0};
    for (size_t i = first; i < real; i++)
        *ARRAY_AT(&modules, i) = block_module_index(inventory, &draft->blocks.items[i]);
    uint32_t failed_at = draft->end;
    uint32_t duration = failed_at - draft->blocks.items[real - 1 - period.length].born;
    for (size_t i = real; period.length && i < SAMPLE_MOST_BLOCKS; i++) {
        struct sample_block like = draft->blocks.items[i - period.length];
        uint32_t module = *ARRAY_AT(&modules, i - period.length);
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
    rest.reached = furthest_module(draft, first, inventory);
    ARRAY_FREE(&modules);
    return rest;
}

bool forward_ran_all_trained(const struct sample *draft, size_t first,
                             const struct inventory *inventory)
{
    AUTO_FREE bool *ran = xcalloc(inventory->modules.count + 1, sizeof *ran);
    for (size_t i = first; i < draft->blocks.count; i++) {
        uint32_t module = block_module_index(inventory, &draft->blocks.items[i]);
        if (module != NOT_LISTED)
            ran[inventory_root(inventory, module) - inventory->modules.items] = true;
    }
    uint64_t trained = 0, idle = 0;
    ARRAY_FOREACH (tensor, &inventory->tensors) {
        if (tensor->role != TENSOR_WEIGHT || !tensor->is_trained || !tensor->is_optimized ||
            tensor->module == NOT_LISTED)
            continue;
        trained += tensor->elements;
        if (!ran[inventory_root(inventory, tensor->module) - inventory->modules.items])
            idle += tensor->elements;
    }
    return idle <= trained / SLIGHT_SHARE;
}
