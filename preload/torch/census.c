#include "preload/torch/census.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/census/schedule.h"
#include "preload/torch/abi.h"
#include "preload/torch/inventory/listing.h"
#include "preload/torch/savers.h"
#include "preload/torch/state.h"
#include "preload/torch/tensor_object.h"

/* Unclaimed blocks are worth a search of the whole heap from this part of all bytes on, or from
 * this many. Beyond what the last such search left, they must have grown by half. */
#define PARTS_WORTH_A_SEARCH 16
#define BLOCKS_WORTH_A_SEARCH 16

struct amount {
    uint64_t bytes, blocks;
};

static struct progress {
    uint64_t allocations[TRACE_MAX_DEVICES]; /* at the last census */
    struct amount left_by_search;
    unsigned optimizer_steps, new_leaves;    /* the second since the optimizer's last step */
    uint64_t leaf_level, highest_leaf_level; /* bytes at the latest new leaf, and at earlier ones */
    bool has_seen_end_of_step;
} progress;

void census_forget_progress(void)
{
    progress = (struct progress){0};
    census_forget_parent();
    inventory_forget_parent();
}

static unsigned classify(const char *object)
{
    return is_tensor_object(object) || is_storage_object(object) ? NODE_TENSOR
           : python_derives_from(object, "torch.nn.", "Module")  ? NODE_MODULE
                                                                 : 0;
}

static const struct walk_framework torch_objects = {
    .classify = classify,
    .parts = (const char *const[]){"_modules", "_parameters", "_buffers", NULL},
    .hooks = (const char *const[]){"_forward_hooks", "_forward_pre_hooks", "_backward_hooks", NULL},
};

static void add_tensor(struct census *census, uint32_t node)
{
    struct tensor_object tensor;
    if (!tensor_object_read(census->walk.nodes[node].object, &tensor))
        return;
    struct census_block *block = census_find_block(census, tensor.device, tensor.address);
    struct census_block *gradient = census_find_block(census, tensor.device, tensor.grad_address);
    uint64_t bytes = tensor.element_size ? tensor.elements * tensor.element_size : UINT64_MAX;
    if (block || tensor.grad_fn)
        census_add_tensor(census,
                          (struct census_tensor){
                              .node = node,
                              .block = block,
                              .bytes = bytes < tensor.storage_bytes ? bytes : tensor.storage_bytes,
                              .graph = tensor.grad_fn,
                              .age = graph_age(tensor.grad_fn),
                          });
    if (gradient)
        census_add_tensor(census, (struct census_tensor){
                                      .node = node, .block = gradient, .bytes = gradient->bytes});
}

/* Claims blocks for the tensors from node `*next` on. They get time of their own, since a walk that
 * used all of it would otherwise have been for nothing. */
static void claim_blocks(struct census *census, uint32_t *next, uint64_t deadline)
{
    struct walk *walk = &census->walk;
    uint64_t walk_deadline = walk->deadline;
    bool was_partial = walk->is_partial;
    walk->deadline = deadline;
    walk->is_partial = false;
    size_t first_tensor = census->tensor_count;
    for (; *next < walk->count && walk_may_go_on(walk); ++*next)
        if (walk->nodes[*next].flags & NODE_TENSOR)
            add_tensor(census, *next);
    savers_claim(census, first_tensor);
    walk->deadline = walk_deadline;
    walk->is_partial |= was_partial;
}

/* While the program runs, what is newer than the last census may be on its way to a variable.
 * What was not made as a tensor is mostly a workspace, and is sought only at a failure. */
static struct amount unclaimed(const struct census *census, bool counts_new)
{
    struct amount amount = {0};
    for (const struct census_block *block = census->blocks;
         block < census->blocks + census->block_count; block++)
        if (!block->claim && (!block->is_scratch || census->walk.reason == TRACE_CENSUS_FAILURE) &&
            (counts_new || block->serial < progress.allocations[block->device]))
            amount = (struct amount){amount.bytes + block->bytes, amount.blocks + 1};
    return amount;
}

static bool is_worth_a_search(const struct census *census)
{
    bool is_last = census->walk.reason >= TRACE_CENSUS_EXIT;
    struct amount amount = unclaimed(census, is_last);
    struct amount known = is_last ? (struct amount){0} : progress.left_by_search;
    uint64_t all_bytes = 0;
    for (size_t i = 0; i < census->block_count; i++)
        all_bytes += census->blocks[i].bytes;
    return amount.bytes > known.bytes + known.bytes / 2 + all_bytes / PARTS_WORTH_A_SEARCH ||
           amount.blocks >= known.blocks + known.blocks / 2 + BLOCKS_WORTH_A_SEARCH;
}

static bool could_claim(const char *object, void *data)
{
    struct tensor_object tensor;
    tensor_object_read(object, &tensor);
    const struct census_block *block = census_find_block(data, tensor.device, tensor.address);
    return block ? !block->claim : tensor.grad_fn;
}

static void search(struct census *census, uint64_t deadline)
{
    struct walk *walk = &census->walk;
    uint32_t next = 1;
    walk_through(walk, STAGE_TRACEBACKS);
    claim_blocks(census, &next, deadline);
    if (!is_worth_a_search(census))
        return;
    for (enum walk_stage stage = STAGE_LARGE; stage < STAGE_COUNT; stage++) {
        if (stage == STAGE_STRAYS)
            walk_strays(walk, could_claim, census);
        else
            walk_through(walk, stage);
        claim_blocks(census, &next, deadline);
        if (!unclaimed(census, true).blocks)
            break;
    }
    census->search = TRACE_SEARCH_WHOLE;
    /* The next census gets as far as this one at little cost, unless it had to go to the end. */
    progress.left_by_search = (struct amount){0};
    for (const struct census_block *block = census->blocks;
         block < census->blocks + census->block_count; block++) {
        const struct node *node = &walk->nodes[block->tensor];
        if (block->claim && node->cost / COSTS_IN_STAGE == STAGE_LIBRARIES)
            walk_remember_root(walk, block->tensor);
        if (!block->is_scratch && (!block->claim || node->cost >= COST_OF(STAGE_HUGE))) {
            progress.left_by_search.bytes += block->bytes;
            progress.left_by_search.blocks++;
        }
    }
}

static void take_census(enum trace_census reason, uint64_t deadline)
{
    struct census *census = tensor_objects_attach() ? calloc(1, sizeof *census) : NULL;
    if (!census)
        return;
    census->began = walk_clock();
    uint64_t time = deadline > census->began ? deadline - census->began : 0;
    if (census_list_blocks(census, TRACE_LAYER_TORCH_TENSOR) &&
        walk_begin(&census->walk, &torch_objects, reason, deadline - time / 4)) {
        savers_describe_blocks(census);
        search(census, deadline);
        census_write(census);
        list_inventory(census, deadline + time / 8);
        for (int device = 0; device < TRACE_MAX_DEVICES; device++)
            progress.allocations[device] = census->devices[device].allocations;
    }
    census_deinit(census);
    free(census);
}

void census_request(enum trace_census reason)
{
    census_ask(take_census, reason);
}

void census_note_new_leaf(uint64_t level)
{
    __atomic_add_fetch(&progress.new_leaves, 1, __ATOMIC_RELAXED);
    PUBLISH(progress.leaf_level, level);
}

/* As where the next fold's model has joined the last one's. One leaf alone is an input. */
static bool has_gained_a_model(void)
{
    uint64_t level = ACQUIRE(progress.leaf_level);
    if (__atomic_exchange_n(&progress.new_leaves, 0, __ATOMIC_RELAXED) < 2 ||
        level <= ACQUIRE(progress.highest_leaf_level))
        return false;
    PUBLISH(progress.highest_leaf_level, level);
    return true;
}

/* The optimizer's state is there once its first step is over, and the gradients at the second. */
void census_note_mark(const char *label)
{
    static const char step[] = "Optimizer.step#", clearing[] = "Optimizer.zero_grad#";
    if (!strncmp(label, step, sizeof step - 1)) {
        unsigned steps = __atomic_add_fetch(&progress.optimizer_steps, 1, __ATOMIC_RELAXED);
        if ((has_gained_a_model() && steps > 1) || steps == 2 || steps == 4)
            census_request(TRACE_CENSUS_STEP);
    } else if (ACQUIRE(progress.optimizer_steps) && !ACQUIRE(progress.has_seen_end_of_step) &&
               !strncmp(label, clearing, sizeof clearing - 1)) {
        PUBLISH(progress.has_seen_end_of_step, true);
        census_request(TRACE_CENSUS_STEP);
    }
}

/* The main thread runs no pending call while it waits for another. That one's safe point is where
 * PyTorch is about to make a Python object for a tensor. */
static COLD void offer_safe_point(void)
{
    if (!torch_thread.is_autograd_worker && syscall(SYS_gettid) != getpid())
        census_take_if_wanted();
}

#define WRAP_HOOK(name, symbol)                                                                    \
    EXPORT word name(word tensor) __asm__(symbol);                                                 \
    word name(word tensor)                                                                         \
    {                                                                                              \
        if (UNLIKELY(ACQUIRE(census_wanted)))                                                      \
            offer_safe_point();                                                                    \
        return ((__typeof__(&name))REAL(symbol))(tensor);                                          \
    }

WRAP_HOOK(wrap_hook, "_Z16THPVariable_WrapRKN2at10TensorBaseE")
WRAP_HOOK(wrap_moved_hook, "_Z16THPVariable_WrapON2at10TensorBaseE")
WRAP_HOOK(wrap_copy_hook, "_Z16THPVariable_WrapN2at10TensorBaseE")
