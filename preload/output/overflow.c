#include "preload/output/overflow.h"

#include <stdlib.h>
#include <string.h>

#include "preload/base/hash.h"
#include "preload/base/map.h"
#include "preload/output/sink.h"

/* A number:   1 | generation, 16 bits | index, 15 bits */
#define INDEX_BITS 15
#define GENERATION_MASK 0xffff
#define MOST_ENTRIES 24000
#define MOST_RECORD_BYTES (1 << 20)
/* Four such texts make a record that fits the smallest chunk. */
#define LONGEST_TEXT 1024
#define LONGEST_RECORD (RECORD_MAX_SIZE(1) + 4 * (LONGEST_TEXT + 1))
#define LONGEST_DETAILS (32 << 10)

/* A frame has a record, and a stack has none. */
struct entry {
    uint8_t *record;
    uint32_t caller, frame;
    uint16_t size;
};

struct generation {
    struct entry *entries;
    uint32_t count, record_bytes;
};

unsigned overflow_generation;

static struct overflow {
    struct generation generations[2];
    struct map frames, stacks; /* of this generation */
} overflow;

/* Too large for the stack of a thread that is not ours. */
static uint8_t gathered[LONGEST_DETAILS];

static struct generation *next_generation(void)
{
    PUBLISH(overflow_generation, overflow_generation + 1);
    struct generation *generation = &overflow.generations[overflow_generation % 2];
    while (generation->count)
        free(generation->entries[--generation->count].record);
    generation->record_bytes = 0;
    map_deinit(&overflow.frames);
    map_deinit(&overflow.stacks);
    return generation;
}

static uint32_t add(struct map *numbers, uint64_t key, struct entry entry)
{
    struct generation *generation = &overflow.generations[overflow_generation % 2];
    if (generation->count == MOST_ENTRIES || generation->record_bytes > MOST_RECORD_BYTES)
        generation = next_generation();
    if (!generation->entries && !(generation->entries = calloc(MOST_ENTRIES, sizeof entry))) {
        free(entry.record);
        return 0;
    }
    uint32_t number =
        OVERFLOW_BIT | (overflow_generation & GENERATION_MASK) << INDEX_BITS | generation->count;
    generation->entries[generation->count++] = entry;
    generation->record_bytes += entry.size;
    map_add(numbers, key, number);
    return number;
}

static const struct entry *find(uint32_t number)
{
    uint32_t age = (overflow_generation - (number >> INDEX_BITS)) & GENERATION_MASK;
    const struct generation *generation = &overflow.generations[(number >> INDEX_BITS) % 2];
    uint32_t index = number & ((1 << INDEX_BITS) - 1);
    return age < 2 && index < generation->count ? &generation->entries[index] : NULL;
}

uint32_t overflow_frame(enum trace_record type, uint64_t position, const char *const *texts,
                        size_t count)
{
    uint8_t *fields = gathered;
    uint8_t *end = put_varint(fields, position);
    for (size_t i = 0; i < count; i++) {
        const char *text = texts[i] ?: "";
        end = mempcpy(end, text, strnlen(text, LONGEST_TEXT));
        *end++ = 0;
    }
    uint64_t hash = type;
    for (const uint8_t *byte = fields; byte < end; byte++)
        hash = hash_pair(hash, *byte);
    const struct map_entry *known = map_find(&overflow.frames, hash_key(hash));
    if (known)
        return known->value;

    size_t length = (size_t)(end - fields);
    struct entry entry = {.record = malloc(RECORD_MAX_SIZE(0) + length)};
    if (!entry.record)
        return 0;
    uint8_t *at = put_varint(put_varint(entry.record, type << TRACE_FORM_BITS), length);
    entry.size = (uint16_t)((uint8_t *)mempcpy(at, fields, length) - entry.record);
    return add(&overflow.frames, hash_key(hash), entry);
}

uint32_t overflow_stack(uint32_t caller, uint32_t frame)
{
    uint64_t key = (uint64_t)caller << 32 | frame;
    const struct map_entry *known = map_find(&overflow.stacks, key);
    return known ? known->value
                 : add(&overflow.stacks, key, (struct entry){.caller = caller, .frame = frame});
}

/* A stack is known from its inner end, so records are gathered backwards. */
static uint8_t *prepend(uint8_t *start, const uint8_t *bytes, uint16_t size)
{
    start -= sizeof size + size;
    memcpy(mempcpy(start, &size, sizeof size), bytes, size);
    return start;
}

static uint8_t *prepend_record(uint8_t *start, enum trace_record type, const uint64_t *fields,
                               size_t count)
{
    uint8_t record[RECORD_MAX_SIZE(3 + TRACE_MAX_RANK)];
    return prepend(start, record, (uint16_t)(put_record(record, type, fields, count) - record));
}

static uint8_t *prepend_stack(uint8_t *start, uint32_t stack, uint32_t cut_stack)
{
    for (int depth = 0; stack & OVERFLOW_BIT; depth++) {
        const struct entry *entry = find(stack);
        const struct entry *frame =
            entry && entry->frame & OVERFLOW_BIT ? find(entry->frame) : NULL;
        bool has_room = depth < TRACE_MAX_STACK_DEPTH && start - gathered >= 2 * LONGEST_RECORD;
        if (!has_room || !entry || entry->record)
            break;
        if (!(entry->frame & OVERFLOW_BIT))
            start = prepend_record(start, TRACE_SITE_FRAME, FIELDS(entry->frame));
        else if (frame && frame->record)
            start = prepend(start, frame->record, frame->size);
        else
            break;
        stack = entry->caller;
    }
    return prepend_record(start, TRACE_SITE_STACK,
                          FIELDS(stack & OVERFLOW_BIT ? cut_stack : stack));
}

struct site_details *overflow_details(uint32_t stack, uint32_t cut_stack, const uint64_t *shape,
                                      size_t shape_fields)
{
    uint8_t *end = gathered + sizeof gathered;
    uint8_t *start = end;
    if (shape_fields)
        start = prepend_record(start, TRACE_SITE_SHAPE, shape, shape_fields);
    if (stack & OVERFLOW_BIT)
        start = prepend_stack(start, stack, cut_stack);
    size_t size = (size_t)(end - start);
    struct site_details *details = malloc(sizeof *details + size);
    if (details) {
        details->size = (uint32_t)size;
        memcpy(details->records, start, size);
    }
    return details;
}

void overflow_forget(void)
{
    overflow = (struct overflow){0};
}
