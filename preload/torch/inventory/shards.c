/* FSDP swaps a module's weights for gathered ones while it runs, and a census may come at any time.
 * So what a module shows is looked up here, to list the shard that stays. */
#include <stdlib.h>

#include "preload/torch/inventory/listing.h"

#define STAND_INS_AT_ONCE 1024

static void add_stand_in(struct listing *listing, const char *shown, struct stand_in stand_in)
{
    if (!stand_in.shard || !inventory_may_go_on(&listing->inventory))
        return;
    uint32_t count = listing->stand_in_count;
    if (count % STAND_INS_AT_ONCE == 0) {
        struct stand_in *larger =
            reallocarray(listing->stand_ins, count + STAND_INS_AT_ONCE, sizeof *larger);
        listing->inventory.is_broken |= !larger;
        if (!larger)
            return;
        listing->stand_ins = larger;
    }
    if (set_add(listing, &listing->stand_in_numbers, shown, count))
        listing->stand_ins[listing->stand_in_count++] = stand_in;
}

static void add_fsdp2_weight(struct walk *walk, const char *record, void *data)
{
    (void)walk;
    const char *weight = python_attribute(record, "sharded_param");
    struct stand_in stand_in = {.weight = weight, .shard = weight};
    add_stand_in(data, python_attribute(record, "_unsharded_param"), stand_in);
    const char *resharded = python_attribute(record, "_sharded_post_forward_param");
    if (!python_is_none(resharded))
        add_stand_in(data, resharded, stand_in);
}

static uint64_t count_of(const char *object)
{
    int64_t count = 0;
    return python_integer(object, &count) && count > 0 ? (uint64_t)count : 0;
}

static void add_fsdp1_unit(struct walk *walk, const char *handle, void *data)
{
    /* Places in the named tuples ParamInfo and _ShardParamInfo. */
    enum {
        NAME = 0,
        MODULE = 1,
        ELEMENTS_IN_SHARD = 2
    };
    (void)walk;
    const char *flat = python_attribute(handle, "flat_param");
    const char *shard = python_attribute(flat, "_local_shard") ?: flat;
    const char *sizes = python_attribute(flat, "_numels");
    const char *originals = python_attribute(flat, "_params");
    const char *places = python_attribute(flat, "_param_infos");
    const char *parts = python_attribute(flat, "_shard_param_infos");
    uint64_t whole = 0;
    for (size_t i = 0; i < python_length(sizes); i++) {
        const char *place = python_item(places, i), *name = python_ascii(python_item(place, NAME));
        const char *weights = python_attribute(python_item(place, MODULE), "_parameters");
        struct stand_in part = {python_item(originals, i), shard, true,
                                count_of(python_item(python_item(parts, i), ELEMENTS_IN_SHARD)),
                                count_of(python_item(sizes, i))};
        whole += part.whole_elements;
        if (part.weight && name && parts)
            add_stand_in(data, python_dict_get(weights, name), part);
    }
    /* With use_orig_params the parts are the weights, and the whole would count them twice. */
    add_stand_in(data, flat,
                 (struct stand_in){.weight = python_length(originals) ? NULL : flat,
                                   .shard = shard,
                                   .whole_elements = whole});
}

void find_stand_ins(struct listing *listing)
{
    walk_each(listing->walk, "torch.distributed.", "FSDPParam", add_fsdp2_weight, listing);
    walk_each(listing->walk, "torch.distributed.", "FlatParamHandle", add_fsdp1_unit, listing);
}
