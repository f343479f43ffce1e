/* The blocks that a census looks for, and the claims to them. */
#include <stdlib.h>

#include "preload/census/census.h"
#include "preload/output/key_frame.h"
#include "preload/session.h"

struct listing {
    struct census *census;
    enum trace_layer layer;
};

static bool list_device(struct device *device, void *data)
{
    const struct listing *listing = data;
    struct census *census = listing->census;
    const struct event_writer *writer = &device->events;
    struct census_block *blocks =
        events_have_seen(writer, listing->layer)
            ? reallocarray(census->blocks, census->block_count + writer->places.count + 1,
                           sizeof *blocks)
            : NULL;
    if (!blocks)
        return false;
    census->blocks = blocks;
    MAP_FOREACH (place, &writer->places) {
        const struct site *site =
            place_state(place) == PLACE_LIVE ? &writer->sites[place_site(place)].site : NULL;
        if (site && site->layer == listing->layer)
            blocks[census->block_count++] = (struct census_block){
                .address = place_address(place),
                .bytes = site->bytes,
                .serial = writer->serials[place->value] & ((UINT64_C(1) << SERIAL_BITS) - 1),
                .device = (uint8_t)device->index,
            };
    }
    uint64_t now = moment_now(device, 0).microseconds;
    census->devices[device->index] =
        (struct census_device){now > writer->last.microseconds ? now : writer->last.microseconds,
                               writer->allocations, true};
    return false;
}

static int compare_blocks(const void *left, const void *right)
{
    const struct census_block *a = left, *b = right;
    return a->device - b->device ?: (a->address > b->address) - (a->address < b->address);
}

bool census_list_blocks(struct census *census, enum trace_layer layer)
{
    session_visit_devices(0, list_device, &(struct listing){census, layer});
    if (census->block_count)
        qsort(census->blocks, census->block_count, sizeof *census->blocks, compare_blocks);
    return census->block_count;
}

struct census_block *census_find_block(const struct census *census, int device, uint64_t address)
{
    struct census_block key = {.address = address, .device = (uint8_t)device};
    return address ? bsearch(&key, census->blocks, census->block_count, sizeof key, compare_blocks)
                   : NULL;
}

static enum claim claim_of(const struct walk *walk, uint32_t number)
{
    const struct node *node = &walk->nodes[number];
    if (node->flags & NODE_PART)
        return CLAIM_WEIGHT;
    if (node->root == TRACE_ROOT_NATIVE)
        return CLAIM_NATIVE;
    /* What the program's own frames do not reach comes later, and takes nothing from them. */
    bool is_member = node->owner && walk->nodes[node->owner].kind == NODE_OBJECT &&
                     node->cost < COST_OF(STAGE_LIBRARY_FRAMES);
    return is_member ? CLAIM_MEMBER : CLAIM_VARIABLE;
}

void census_add_tensor(struct census *census, struct census_tensor tensor)
{
    if (census->tensor_count == census->tensor_capacity) {
        size_t capacity = 2 * census->tensor_capacity + 256;
        struct census_tensor *tensors = reallocarray(census->tensors, capacity, sizeof *tensors);
        census->walk.is_partial |= !tensors;
        if (!tensors)
            return;
        census->tensors = tensors;
        census->tensor_capacity = capacity;
    }
    census->tensors[census->tensor_count++] = tensor;
    enum claim claim = claim_of(&census->walk, tensor.node);
    if (tensor.block && claim > tensor.block->claim) {
        tensor.block->claim = claim;
        tensor.block->tensor = tensor.node;
    }
}

void census_deinit(struct census *census)
{
    if (census->walk.nodes)
        walk_end(&census->walk);
    free(census->blocks);
    free(census->tensors);
}
