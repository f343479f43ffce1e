/* Finds PyTorch's modules, weights, optimizers and trainers among the objects that a census has
 * reached. As the census does, it reads their attributes in place. */
#pragma once

#include "preload/census/inventory.h"

/* What a module shows in place of a sharded weight while FSDP has that gathered or flattened. */
struct stand_in {
    const char *weight; /* the one that an optimizer would have */
    const char *shard;  /* the tensor whose storage it lies in */
    bool is_flat;       /* then it has so many of that tensor's elements */
    uint64_t elements, whole_elements;
};

struct listing {
    struct inventory_draft inventory;
    struct walk *walk;
    struct map children; /* modules that are no roots; 1 where the parent only wraps it */
    struct map modules, configs, optimized, states; /* sets of objects */
    struct map weights;                             /* from an object to its number */
    struct map storages; /* the addresses of those that one listed tensor fills */
    struct map stand_in_numbers;
    struct stand_in *stand_ins;
    uint32_t stand_in_count;
    bool has_trainer;
};

/* Writes the inventory, and the roles of the blocks in it. Stops at the deadline. */
void list_inventory(struct census *census, uint64_t deadline);

/* The rest is for this folder's files, in the order of its use. */
void find_stand_ins(struct listing *listing);
void find_optimized(struct listing *listing);
void list_modules(struct listing *listing);
void list_optimizers(struct listing *listing);
void list_trainer(struct listing *listing);
void list_server(struct listing *listing);

/* Of the module that was listed last. */
void list_weights(struct listing *listing, const char *module);
void list_module_settings(struct listing *listing, const char *module);
/* Of the optimizer that was listed last: the tensors in `value`, which it keeps for `weight`. */
void list_state(struct listing *listing, const char *name, const char *value, const char *weight);
/* Notes an optimizer's weight that no module has, and returns its elements as stored. */
uint64_t note_optimized(struct listing *listing, const char *weight);

static inline const struct map_entry *set_find(const struct map *set, const char *object)
{
    return object ? map_find(set, (uintptr_t)object) : NULL;
}

/* False if it was there already. */
bool set_add(struct listing *listing, struct map *set, const char *object, uint32_t value);
