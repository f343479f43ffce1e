/* Weights, buffers and state as this process stores them: the shard of a sharded tensor, and the
 * packed bytes and scales of a quantized one. */
#include "preload/torch/inventory/listing.h"
#include "preload/torch/tensor_object.h"

#define MOST_PARTS 12
#define DEEPEST_PART 3

/* A tensor as the user sees it, and the plain ones that it is made of, the largest first. */
struct stored {
    struct tensor_object outer;
    struct part {
        const char *name, *object;
        struct tensor_object tensor;
    } parts[MOST_PARTS];
    char names[MOST_PARTS][32];
    size_t count;
    unsigned depth, flags;
    uint64_t whole_elements;
};

struct owner {
    struct listing *listing;
    const char *object; /* the module, or the weight that the state is for */
    enum trace_tensor role;
    unsigned depth;
};

static uint64_t bytes_of(const struct tensor_object *tensor)
{
    return tensor->elements * tensor->element_size;
}

static uint64_t count_in(const char *object, const char *name)
{
    int64_t count = 0;
    return python_integer(python_attribute(object, name), &count) && count > 0 ? (uint64_t)count
                                                                               : 0;
}

static bool is_plain(const char *object)
{
    const char *name = python_type_name(object);
    return !strcmp(name, "Tensor") || !strcmp(name, "Parameter");
}

static void add_part(struct stored *stored, const char *name, const char *object)
{
    for (size_t i = 0; i < stored->count; i++)
        if (stored->parts[i].object == object)
            return;
    struct part *part = &stored->parts[stored->count];
    if (stored->count == MOST_PARTS || !is_tensor_object(object) ||
        !tensor_object_read(object, &part->tensor))
        return;
    char *copy = stored->names[stored->count++];
    *copy = '\0';
    part->name = strncat(copy, name, sizeof *stored->names - 1);
    part->object = object;
}

/* A subclass such as DTensor or torchao's has no memory of its own, only tensors as attributes. */
// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_PART bounds it
static bool unwrap(void *data, const char *name, const char *object)
{
    struct stored *stored = data;
    struct tensor_object tensor;
    size_t before = stored->count;
    if (!is_tensor_object(object) || !tensor_object_read(object, &tensor))
        return false;
    if (!tensor.address && !is_plain(object) && stored->depth < DEEPEST_PART &&
        !python_is_a(object, "Int8Params")) {
        stored->depth++;
        python_attributes(object, unwrap, stored);
        stored->depth--;
    }
    if (stored->count == before)
        add_part(stored, name, object);
    return false;
}

static void put_largest_first(struct stored *stored)
{
    for (size_t i = 1; i < stored->count; i++) {
        if (bytes_of(&stored->parts[i].tensor) > bytes_of(&stored->parts[0].tensor)) {
            struct part first = stored->parts[0];
            stored->parts[0] = stored->parts[i];
            stored->parts[i] = first;
        }
    }
}

static void add_bitsandbytes_parts(struct stored *stored, const char *weight, const char *module)
{
    const char *state = python_attribute(weight, "quant_state");
    const char *shape = python_attribute(state, "shape");
    if (python_length(shape)) {
        stored->flags |= TRACE_IS_QUANTIZED;
        stored->whole_elements = 1;
    }
    for (size_t i = 0; i < python_length(shape); i++) {
        int64_t length = 0;
        python_integer(python_item(shape, i), &length);
        stored->whole_elements *= (uint64_t)length;
    }
    /* The scales may be quantized in their turn. */
    for (int level = 0; level < 2; level++, state = python_attribute(state, "state2")) {
        add_part(stored, "absmax", python_attribute(state, "absmax"));
        add_part(stored, "code", python_attribute(state, "code"));
        add_part(stored, "offset", python_attribute(state, "offset"));
    }
    if (python_is_a(weight, "Int8Params") && stored->outer.dtype == TRACE_DTYPE_INT8) {
        stored->flags |= TRACE_IS_QUANTIZED;
        add_part(stored, "SCB", python_attribute(weight, "SCB"));
        add_part(stored, "SCB", python_attribute(python_attribute(module, "state"), "SCB"));
    }
}

/* `module` may be NULL. False for what is no tensor. */
static bool read_stored(struct stored *stored, const char *name, const char *object,
                        const char *module)
{
    stored->count = stored->depth = stored->flags = 0;
    if (!is_tensor_object(object) || !tensor_object_read(object, &stored->outer))
        return false;
    const char *zero_shard = python_attribute(object, "ds_tensor");
    bool has_zero_shard = is_tensor_object(zero_shard);
    stored->whole_elements = has_zero_shard ? count_in(object, "ds_numel") : stored->outer.elements;
    unwrap(stored, name, has_zero_shard ? zero_shard : object);
    if (!stored->count)
        return false;
    put_largest_first(stored);
    const struct tensor_object *first = &stored->parts[0].tensor;
    if (has_zero_shard || python_is_a(object, "DTensor"))
        stored->flags |= first->elements != stored->whole_elements ? TRACE_IS_SHARDED : 0;
    if (first->dtype != stored->outer.dtype && bytes_of(first) < bytes_of(&stored->outer))
        stored->flags |= TRACE_IS_QUANTIZED;
    if (python_is_true(python_attribute(object, "is_paged")))
        stored->flags |= TRACE_IS_PAGED;
    add_bitsandbytes_parts(stored, object, module);
    return true;
}

static void give_role(struct listing *listing, int device, uint64_t address, enum trace_role role)
{
    struct census_block *block = census_find_block(listing->inventory.census, device, address);
    if (block)
        block->roles |= role;
}

static uint32_t list_part(struct listing *listing, const struct tensor_object *tensor,
                          struct inventory_tensor entry)
{
    bool fills_storage = tensor->address && bytes_of(tensor) == tensor->storage_bytes;
    if (fills_storage && !set_add(listing, &listing->storages, (const char *)tensor->address, 0))
        entry.flags |= TRACE_IS_REPEAT;
    entry.device = tensor->device;
    entry.address = tensor->address;
    entry.shape =
        (struct shape_key){bytes_of(tensor), tensor->dims, tensor->rank, tensor->dtype, 0};
    /* What functional_call() puts in a weight's place may be the result of a pass. */
    if (!tensor->grad_fn)
        give_role(listing, tensor->device, tensor->address,
                  entry.role == TRACE_TENSOR_STATE ? TRACE_ROLE_STATE : TRACE_ROLE_WEIGHT);
    return inventory_add_tensor(&listing->inventory, &entry);
}

static uint32_t list_stored(struct listing *listing, const struct stored *stored,
                            struct inventory_tensor entry)
{
    entry.flags |= stored->flags;
    if (stored->whole_elements != stored->parts[0].tensor.elements)
        entry.whole_elements = stored->whole_elements;
    uint32_t number = list_part(listing, &stored->parts[0].tensor, entry);
    bool is_state = entry.role == TRACE_TENSOR_STATE;
    for (const struct part *part = stored->parts + 1; part < stored->parts + stored->count; part++)
        list_part(listing, &part->tensor,
                  (struct inventory_tensor){
                      .role = is_state ? TRACE_TENSOR_STATE : TRACE_TENSOR_QUANTIZATION,
                      .name = part->name,
                      .class_name = python_type_name(part->object),
                      .flags = entry.flags & TRACE_IS_REPEAT,
                      .weight = is_state ? entry.weight : number,
                  });
    return number;
}

static void apply_stand_in(struct stored *stored, const struct stand_in *stand_in)
{
    struct tensor_object *shard = &stored->parts[0].tensor;
    if (stand_in->is_flat) {
        shard->rank = 1;
        shard->dims[0] = (int64_t)(shard->elements = stand_in->elements);
    }
    stored->whole_elements = stand_in->whole_elements ?: stored->whole_elements;
    stored->flags |= shard->elements < stored->whole_elements ? TRACE_IS_SHARDED : 0;
    struct tensor_object weight;
    stored->outer.requires_grad =
        tensor_object_read(stand_in->weight, &weight) && weight.requires_grad;
}

/* GPTQ, AWQ and compressed-tensors keep a layer's packed matrix under a name of their own. */
static uint64_t packed_elements(const char *module, const char *name)
{
    if (strcmp(name, "qweight") != 0 && strcmp(name, "weight_packed") != 0)
        return 0;
    return (count_in(module, "in_features") ?: count_in(module, "infeatures")) *
           (count_in(module, "out_features") ?: count_in(module, "outfeatures"));
}

static bool list_weight(void *data, const char *name, const char *shown)
{
    const struct owner *module = data;
    struct listing *listing = module->listing;
    const struct map_entry *found = set_find(&listing->stand_in_numbers, shown);
    const struct stand_in *stand_in = found ? &listing->stand_ins[found->value] : NULL;
    const char *weight = stand_in ? stand_in->weight : shown;
    struct stored stored;
    if (!weight || !read_stored(&stored, name, stand_in ? stand_in->shard : shown, module->object))
        return false;
    if (stand_in)
        apply_stand_in(&stored, stand_in);
    struct inventory_tensor entry = {module->role, name, .class_name = python_type_name(weight)};
    if (packed_elements(module->object, name)) {
        stored.whole_elements = packed_elements(module->object, name);
        stored.flags |= TRACE_IS_QUANTIZED;
        entry.role = TRACE_TENSOR_WEIGHT;
    }
    entry.flags = (stored.outer.requires_grad ? TRACE_IS_TRAINED : 0) |
                  (set_find(&listing->optimized, weight) ? TRACE_IS_OPTIMIZED : 0) |
                  (set_find(&listing->weights, weight) ? TRACE_IS_REPEAT : 0);
    set_add(listing, &listing->weights, weight, list_stored(listing, &stored, entry));
    give_role(listing, stored.outer.device, stored.outer.grad_address, TRACE_ROLE_GRADIENT);
    return !inventory_may_go_on(&listing->inventory);
}

void list_weights(struct listing *listing, const char *module)
{
    python_dict_names(python_attribute(module, "_parameters"), list_weight,
                      &(struct owner){listing, module, TRACE_TENSOR_WEIGHT, 0});
    python_dict_names(python_attribute(module, "_buffers"), list_weight,
                      &(struct owner){listing, module, TRACE_TENSOR_BUFFER, 0});
}

uint64_t note_optimized(struct listing *listing, const char *weight)
{
    struct stored stored;
    if (!read_stored(&stored, "", weight, NULL))
        return 0;
    const struct tensor_object *tensor = &stored.parts[0].tensor;
    if (!set_find(&listing->weights, weight)) {
        give_role(listing, tensor->device, tensor->address, TRACE_ROLE_STATE);
        give_role(listing, tensor->device, tensor->grad_address, TRACE_ROLE_GRADIENT);
    }
    return tensor->elements;
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_PART bounds it
static bool list_state_entry(void *data, const char *name, const char *value)
{
    const struct owner *weight = data;
    struct listing *listing = weight->listing;
    struct owner inner = {listing, weight->object, weight->role, weight->depth + 1};
    struct stored stored;
    if (read_stored(&stored, name, value, NULL)) {
        const struct map_entry *number = set_find(&listing->weights, weight->object);
        /* The count of steps is mostly on the host. */
        if (stored.parts[0].tensor.address || stored.whole_elements > 1)
            list_stored(listing, &stored,
                        (struct inventory_tensor){TRACE_TENSOR_STATE, name, python_type_name(value),
                                                  .weight = number ? number->value : 0});
    } else if (weight->depth < DEEPEST_PART) {
        python_dict_names(value, list_state_entry, &inner);
        for (size_t i = 0; python_item(value, i) && inventory_may_go_on(&listing->inventory); i++)
            list_state_entry(&inner, name, python_item(value, i));
    }
    return !inventory_may_go_on(&listing->inventory);
}

void list_state(struct listing *listing, const char *name, const char *value, const char *weight)
{
    list_state_entry(&(struct owner){listing, weight, TRACE_TENSOR_STATE, 0}, name, value);
}
