#include "report/read/trace/inventory.h"

#include <math.h>
#include <string.h>

#include "report/base/utf8.h"

/* The tracer stays well within this. Paths are made for each module, so it bounds that work. */
#define DEEPEST_MODULE 64

static const char *field_text(const struct inventory_reader *reader, struct cursor *fields)
{
    const struct trace *trace = reader->source->state;
    return reader->source->catalog.texts.items[field_number(fields, &trace->texts)];
}

static void read_start(struct inventory_reader *reader, struct cursor *fields)
{
    inventory_reader_deinit(reader);
    reader->open.time_ns = 1000 * field_below(fields, INT64_MAX / 1000);
    reader->records_left = field_below(fields, TRACE_MAX_DEFINITIONS);
}

/* In preorder, a parent is the module before or one of its ancestors. */
static bool may_be_parent(const struct inventory *inventory, uint32_t parent)
{
    bool is_above = false;
    unsigned depth = 0;
    for (uint32_t at = (uint32_t)inventory->modules.count - 1; at != NOT_LISTED;
         at = inventory->modules.items[at].parent) {
        is_above |= at == parent;
        depth += is_above;
    }
    return is_above && depth < DEEPEST_MODULE;
}

static json_t **add_module(struct inventory_reader *reader, struct listed_module module,
                           uint64_t detail, struct cursor *fields)
{
    struct inventory *inventory = &reader->open;
    uint64_t distance = detail >> 1;
    module.is_training = detail & 1;
    module.first_tensor = module.end_tensor = (uint32_t)inventory->tensors.count;
    module.parent = distance && distance < reader->modules.count
                        ? reader->modules.items[reader->modules.count - 1 - distance]
                        : NOT_LISTED;
    fields->failed |=
        inventory->optimizers.count || (distance && !may_be_parent(inventory, module.parent));
    if (fields->failed)
        return NULL;
    reader->modules.items[reader->modules.count - 1] = (uint32_t)inventory->modules.count;
    struct listed_module *added = ARRAY_PUSH(&inventory->modules);
    *added = module;
    return &added->settings;
}

static void read_object(struct inventory_reader *reader, struct cursor *fields)
{
    struct inventory *inventory = &reader->open;
    reader->kind = (enum trace_object)field_below(fields, INT16_MAX);
    struct listed_module object = {.name = field_text(reader, fields)};
    object.class_name = field_text(reader, fields);
    object.ancestry = field_text(reader, fields);
    object.number = (uint32_t)cursor_varint(fields);
    uint64_t detail = cursor_varint(fields);
    uint32_t tensors = (uint32_t)inventory->tensors.count;
    *ARRAY_PUSH(&reader->modules) = NOT_LISTED;

    json_t **settings = NULL;
    if (reader->kind == TRACE_OBJECT_MODULE) {
        settings = add_module(reader, object, detail, fields);
    } else if (reader->kind == TRACE_OBJECT_OPTIMIZER) {
        struct listed_optimizer *optimizer = ARRAY_PUSH(&inventory->optimizers);
        *optimizer = (struct listed_optimizer){
            object.name, object.class_name,           object.ancestry, NULL, tensors,
            tensors,     MIN(detail, TRACE_MAX_BLOCK)};
        settings = &optimizer->settings;
    } else if (reader->kind == TRACE_OBJECT_TRAINER && !inventory->trainer) {
        settings = &inventory->trainer;
    } else if (reader->kind == TRACE_OBJECT_SERVER && !inventory->server) {
        settings = &inventory->server;
    }
    reader->scopes[0] = settings ? *settings = json_object() : NULL;
    reader->depth = 0;
}

static void read_storage(const struct inventory_reader *reader, struct listed_tensor *tensor,
                         struct cursor *fields)
{
    const struct trace *trace = reader->source->state;
    tensor->device = (int)field_below(fields, TRACE_MAX_DEVICES + 1) - 1;
    tensor->address = cursor_varint(fields);
    tensor->shape = field_number(fields, &trace->shapes);
    const struct shape *shape = &reader->source->catalog.shapes.items[tensor->shape];
    tensor->dtype = shape->dtype;
    tensor->elements = MIN(shape->elements, TRACE_MAX_BLOCK);
    tensor->bytes = shape->requested;
    tensor->whole_elements = field_below(fields, TRACE_MAX_BLOCK) ?: tensor->elements;
}

static void read_tensor(struct inventory_reader *reader, struct cursor *fields)
{
    _Static_assert((int)TRACE_TENSOR_STATE == TENSOR_STATE, "the two lists are in the same order");
    struct inventory *inventory = &reader->open;
    uint64_t role = cursor_varint(fields);
    struct listed_tensor tensor = {.name = field_text(reader, fields), .role = (uint8_t)role};
    tensor.class_name = field_text(reader, fields);
    uint64_t flags = cursor_varint(fields);
    tensor.is_trained = flags & TRACE_IS_TRAINED;
    tensor.is_optimized = flags & TRACE_IS_OPTIMIZED;
    tensor.is_sharded = flags & TRACE_IS_SHARDED;
    tensor.is_quantized = flags & TRACE_IS_QUANTIZED;
    tensor.is_paged = flags & TRACE_IS_PAGED;
    tensor.is_moving = flags & TRACE_IS_MOVING;
    tensor.is_repeat = flags & TRACE_IS_REPEAT;
    uint64_t weight = field_below(fields, reader->tensors.count + 1);
    tensor.weight = weight ? reader->tensors.items[weight - 1] : NOT_LISTED;
    read_storage(reader, &tensor, fields);

    bool is_state = role == TENSOR_STATE && reader->kind == TRACE_OBJECT_OPTIMIZER;
    bool is_weight = role < TENSOR_STATE && reader->kind == TRACE_OBJECT_MODULE;
    fields->failed |= !reader->modules.count;
    *ARRAY_PUSH(&reader->tensors) =
        is_state || is_weight ? (uint32_t)inventory->tensors.count : NOT_LISTED;
    if (fields->failed || !(is_state || is_weight))
        return;
    if (is_weight) {
        tensor.module = (uint32_t)inventory->modules.count - 1;
        inventory->modules.items[tensor.module].end_tensor++;
    } else {
        tensor.module = tensor.weight == NOT_LISTED
                            ? NOT_LISTED
                            : inventory->tensors.items[tensor.weight].module;
        inventory->optimizers.items[inventory->optimizers.count - 1].end_tensor++;
    }
    *ARRAY_PUSH(&inventory->tensors) = tensor;
}

static json_t *read_value(const struct inventory_reader *reader, struct cursor *fields)
{
    uint64_t type = cursor_varint(fields);
    if (type == TRACE_VALUE_TEXT) {
        AUTO_FREE char *text = utf8_repair(field_text(reader, fields));
        return json_string(text);
    }
    uint64_t value = cursor_varint(fields);
    double real = 0;
    memcpy(&real, &value, sizeof real);
    switch (type) {
    case TRACE_VALUE_FLAG:
        return json_boolean(value);
    case TRACE_VALUE_INTEGER:
        return json_real((double)trace_unzigzag(value));
    case TRACE_VALUE_REAL:
        return isfinite(real) ? json_real(real) : json_null();
    case TRACE_VALUE_LIST:
        return json_array();
    case TRACE_VALUE_TABLE:
        return json_object();
    default:
        return json_null();
    }
}

static void read_setting(struct inventory_reader *reader, struct cursor *fields)
{
    uint64_t depth = field_below(fields, reader->depth + 1);
    AUTO_FREE char *key = utf8_repair(field_text(reader, fields));
    json_t *value = read_value(reader, fields), *scope = reader->scopes[depth];
    bool opens = (json_is_array(value) || json_is_object(value)) && depth < TRACE_MAX_SETTING_DEPTH;
    /* These take the value, and free it if they fail. */
    bool is_lost = json_is_array(scope) ? json_array_append_new(scope, value)
                                        : json_object_set_new(scope, key, value);
    reader->depth = depth + opens;
    if (opens)
        reader->scopes[depth + 1] = is_lost ? NULL : value;
}

void inventory_read_record(struct inventory_reader *reader, uint64_t type, struct cursor *fields)
{
    if (type == TRACE_INVENTORY) {
        read_start(reader, fields);
        return;
    }
    fields->failed |= !reader->records_left;
    if (fields->failed)
        return;
    (type == TRACE_OBJECT   ? read_object
     : type == TRACE_TENSOR ? read_tensor
                            : read_setting)(reader, fields);
    if (!fields->failed && !--reader->records_left) {
        inventory_complete(&reader->open, &reader->source->catalog);
        *ARRAY_PUSH(&reader->source->inventories) = reader->open;
        reader->open = (struct inventory){0};
    }
}

void inventory_reader_deinit(struct inventory_reader *reader)
{
    inventory_deinit(&reader->open);
    ARRAY_FREE(&reader->modules);
    ARRAY_FREE(&reader->tensors);
    *reader = (struct inventory_reader){.source = reader->source};
}
