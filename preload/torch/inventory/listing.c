#include "preload/torch/inventory/listing.h"

#include <stdlib.h>

#include "preload/session.h"

bool set_add(struct listing *listing, struct map *set, const char *object, uint32_t value)
{
    if (!object || set_find(set, object))
        return false;
    bool is_added = map_add(set, (uintptr_t)object, value);
    listing->inventory.is_broken |= !is_added;
    return is_added;
}

static bool write_roles(struct device *device, void *data)
{
    const struct census *census = data;
    for (const struct census_block *block = census->blocks;
         block < census->blocks + census->block_count; block++)
        if (block->roles && block->device == device->index)
            events_role(&device->events, block->address, block->roles);
    return false;
}

static void list_all(struct listing *listing)
{
    find_stand_ins(listing);
    find_optimized(listing);
    list_modules(listing);
    list_optimizers(listing);
    list_trainer(listing);
    list_server(listing);
    inventory_finish(&listing->inventory);
    struct map *maps[] = {&listing->children,  &listing->modules,         &listing->configs,
                          &listing->optimized, &listing->states,          &listing->weights,
                          &listing->storages,  &listing->stand_in_numbers};
    for (size_t i = 0; i < LENGTH_OF(maps); i++)
        map_deinit(maps[i]);
    free(listing->stand_ins);
}

void list_inventory(struct census *census, uint64_t deadline)
{
    if (!tracer_enter())
        return;
    struct walk *walk = &census->walk;
    bool was_partial = walk->is_partial;
    walk->deadline = deadline;
    walk->is_partial = false;
    list_all(&(struct listing){.inventory.census = census, .walk = walk});
    walk->is_partial = was_partial;
    tracer_leave();
    session_visit_devices(0, write_roles, census);
}
