#include "preload/census/inventory.h"

#include <stdlib.h>

#include "preload/base/hash.h"
#include "preload/output/sink.h"

/* A longer one is a path, a prompt or a key, and says nothing about memory. */
#define LONGEST_TEXT 32
#define TYPICAL_RECORD_SIZE 20
/* In sixteenths of the cap: how far the definitions may have come. */
#define ROOM_FOR_AN_INVENTORY 3
#define ROOM_WHEN_PRESSING 5

static uint64_t last_hash;

void inventory_forget_parent(void)
{
    last_hash = 0;
}

bool inventory_may_go_on(struct inventory_draft *inventory)
{
    inventory->is_broken |= !walk_may_go_on(&inventory->census->walk);
    return !inventory->is_broken;
}

static void add_record(struct inventory_draft *inventory, enum trace_definition type,
                       const uint64_t *fields, size_t count)
{
    if (inventory->word_count + 2 + count > inventory->word_capacity) {
        size_t capacity = 2 * inventory->word_capacity + 4096;
        uint64_t *words = reallocarray(inventory->words, capacity, sizeof *words);
        inventory->is_broken |= !words;
        if (!words)
            return;
        inventory->words = words;
        inventory->word_capacity = capacity;
    }
    inventory->words[inventory->word_count++] = type;
    inventory->words[inventory->word_count++] = count;
    for (size_t i = 0; i < count; i++) {
        inventory->words[inventory->word_count++] = fields[i];
        inventory->hash = hash_pair(inventory->hash, fields[i]);
    }
    inventory->records++;
}

uint32_t inventory_add_object(struct inventory_draft *inventory, enum trace_object kind,
                              const char *name, const char *object, uint64_t detail)
{
    char ancestry[1024];
    python_ancestry(object, ancestry, sizeof ancestry);
    uint32_t texts[] = {define_text(name), define_text(python_type_name(object)),
                        define_text(ancestry)};
    add_record(inventory, TRACE_OBJECT,
               FIELDS(kind, texts[0], texts[1], texts[2], trace_module_number(object), detail));
    return ++inventory->objects;
}

uint32_t inventory_add_tensor(struct inventory_draft *inventory,
                              const struct inventory_tensor *tensor)
{
    bool is_on_gpu = (tensor->address || tensor->flags & TRACE_IS_MOVING) &&
                     (unsigned)tensor->device < TRACE_MAX_DEVICES;
    uint32_t name = define_text(tensor->name), class_name = define_text(tensor->class_name);
    uint32_t shape = define_shape(&tensor->shape);
    /* Without its shape it would count for nothing, and the sums would be wrong. */
    inventory->is_broken |= !shape && tensor->shape.requested;
    add_record(inventory, TRACE_TENSOR,
               FIELDS(tensor->role, name, class_name, tensor->flags, tensor->weight,
                      is_on_gpu ? tensor->device + 1 : 0, is_on_gpu ? tensor->address : 0, shape,
                      tensor->whole_elements < TRACE_MAX_BLOCK ? tensor->whole_elements : 0));
    /* Another block at the same address is news. */
    const struct census_block *block =
        census_find_block(inventory->census, tensor->device, tensor->address);
    inventory->hash = hash_pair(inventory->hash, block ? block->serial : 0);
    return ++inventory->tensors;
}

void inventory_add_value(struct inventory_draft *inventory, unsigned depth, const char *key,
                         enum trace_value type, uint64_t value)
{
    uint32_t text = define_text(key);
    add_record(inventory, TRACE_SETTING, FIELDS(depth, text, type, value));
}

bool inventory_add_plain(struct inventory_draft *inventory, unsigned depth, const char *key,
                         const char *object)
{
    const char *text = python_ascii(object);
    int64_t integer = 0;
    union {
        double number;
        uint64_t bits;
    } real = {0};
    if (python_is_none(object))
        inventory_add_value(inventory, depth, key, TRACE_VALUE_NONE, 0);
    else if (python_type(object) == python_type(python_api._Py_TrueStruct))
        inventory_add_value(inventory, depth, key, TRACE_VALUE_FLAG, python_is_true(object));
    else if (python_integer(object, &integer))
        inventory_add_value(inventory, depth, key, TRACE_VALUE_INTEGER, trace_zigzag(integer));
    else if (python_number(object, &real.number))
        inventory_add_value(inventory, depth, key, TRACE_VALUE_REAL, real.bits);
    else if (text && strnlen(text, LONGEST_TEXT + 1) <= LONGEST_TEXT)
        inventory_add_value(inventory, depth, key, TRACE_VALUE_TEXT, define_text(text));
    else
        return false;
    return true;
}

static void write_records(const struct inventory_draft *inventory)
{
    uint64_t microseconds = 0;
    for (int device = 0; device < TRACE_MAX_DEVICES; device++)
        if (inventory->census->devices[device].microseconds > microseconds)
            microseconds = inventory->census->devices[device].microseconds;
    define_record(TRACE_INVENTORY, FIELDS(microseconds, inventory->records));
    for (const uint64_t *at = inventory->words; at < inventory->words + inventory->word_count;
         at += 2 + at[1])
        define_record((enum trace_definition)at[0], at + 2, at[1]);
}

void inventory_finish(struct inventory_draft *inventory)
{
    bool is_pressing = !last_hash || inventory->census->walk.reason != TRACE_CENSUS_GROWTH;
    if (inventory->records && !inventory->is_broken && hash_key(inventory->hash) != last_hash &&
        definitions_have_room((uint64_t)inventory->records * TYPICAL_RECORD_SIZE,
                              is_pressing ? ROOM_WHEN_PRESSING : ROOM_FOR_AN_INVENTORY)) {
        write_records(inventory);
        last_hash = hash_key(inventory->hash);
    }
    free(inventory->words);
}
