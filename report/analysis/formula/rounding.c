#include "report/analysis/formula/rounding.h"

#include <math.h>

#include "report/analysis/replay/allocator.h"

/* The first step makes the optimizer's state, and the second finds its place around it. */
#define STEPS 3

struct move {
    uint32_t tick;
    uint32_t is_free; /* after the tick's allocations */
    uint32_t storage;
};

typedef ARRAY(struct move) move_list;

COMPARATOR(in_order, struct move, COMPARE(a->tick, b->tick) ?: COMPARE(a->is_free, b->is_free) ?: COMPARE(a->storage, b->storage))

static move_list list_moves(const struct autograd *tape)
{
    move_list moves = {0};
    for (uint32_t i = 0; i < tape->storages.count; i++) {
        const struct storage *storage = autograd_storage(tape, i);
        if (storage->bytes < 1)
            continue;
        bool is_state = storage->bucket == BUCKET_OPTIMIZER;
        *ARRAY_PUSH(&moves) = (struct move){is_state ? tape->now - 1 : storage->born, 0, i};
        if (storage->born || storage->dies != TICK_FOREVER)
            *ARRAY_PUSH(&moves) = (struct move){storage->dies, 1, i};
    }
    ARRAY_SORT(&moves, in_order);
    return moves;
}

uint64_t rounding_peak(const struct autograd *tape)
{
    ARRAY_FOREACH (storage, &tape->storages)
        if (storage->bytes > (double)LARGEST_REQUEST)
            return 0;
    struct allocator allocator;
    allocator_init(&allocator);
    allocator_add_arena(&allocator, false);
    move_list moves = list_moves(tape);
    AUTO_FREE uint32_t *blocks = xcalloc(tape->storages.count, sizeof *blocks);
    uint64_t live = 0, peak = 0;
    for (int step = 0; step < STEPS; step++) {
        ARRAY_FOREACH (move, &moves) {
            uint32_t *block = &blocks[move->storage];
            if (move->is_free && *block) {
                live -= allocator.blocks.items[*block].size;
                allocator_give_back(&allocator, *block);
                *block = 0;
            } else if (!move->is_free && !*block) {
                uint64_t bytes = (uint64_t)ceil(autograd_storage(tape, move->storage)->bytes);
                *block = allocator_take(&allocator, 0, bytes);
                live += *block ? allocator.blocks.items[*block].size : 0;
                peak = MAX(live, peak);
            }
        }
    }
    ARRAY_FREE(&moves);
    allocator_deinit(&allocator);
    return peak;
}
