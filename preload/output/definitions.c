#include "preload/output/definitions.h"

#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "preload/base/hash.h"
#include "preload/base/lock.h"
#include "preload/base/map.h"
#include "preload/base/status.h"
#include "preload/output/file.h"
#include "preload/output/sink.h"

#define REMEMBERED_BYTES (2 << 20)
#define REMEMBERED_STACKS 98000
#define REMEMBERED_SHAPES 24000
/* In sixteenths of the cap: where the stream ends for each kind, and how much of it shapes may
 * take. Frames outlast stacks, because a site that must spell out its frames' texts is far longer.
 */
#define END_OF_STACKS 5
#define END_OF_FRAMES 7
#define END_OF_TEXTS 8
#define SHARE_OF_SHAPES 1

struct known {
    UT_hash_handle hh;
    uint32_t number;
    char key[];
};

enum kind {
    TEXTS,
    FRAMES,
    STACKS,
    SHAPES,
    KIND_COUNT
};

static struct definitions {
    struct lock lock;
    bool is_open, has_overflowed, has_noted_loss;
    uint32_t cut_stack;
    uint64_t shape_bytes;
    struct sink sink;
    uint32_t counts[KIND_COUNT];
    struct known *known[FRAMES + 1];
    size_t known_bytes[FRAMES + 1];
    struct map stacks, shapes;
} all;

bool definitions_open(void)
{
    HOLD(&all.lock);
    all.is_open = sink_init(&all.sink, TRACE_STREAM_DEFINITIONS);
    return all.is_open;
}

void definitions_close(void)
{
    HOLD(&all.lock);
    all.is_open = false;
}

void definitions_forget(void)
{
    all = (struct definitions){0};
    overflow_forget();
}

static uint32_t write_text(const char *text, size_t length)
{
    uint8_t *at = sink_reserve(&all.sink, RECORD_MAX_SIZE(0) + length);
    at = put_varint(put_varint(at, TRACE_TEXT << TRACE_FORM_BITS | TRACE_FORM_TYPED), length);
    sink_commit(&all.sink, mempcpy(at, text, length));
    return ++all.counts[TEXTS];
}

static void note_loss(void)
{
    static const char note[] = "The trace had no room for some stacks, shapes or labels. Such a "
                               "stack shows as " TRACE_CUT_MARK ". Raise VRAMTRACE_MAX_SIZE.";
    if (all.is_open && !all.has_noted_loss) {
        all.has_noted_loss = true;
        uint32_t text = write_text(note, strlen(note));
        sink_record(&all.sink, TRACE_NOTE, FIELDS(text));
    }
}

void definitions_note_loss(void)
{
    HOLD(&all.lock);
    note_loss();
}

/* The margin is for a frame's texts, the mark and the note. */
static bool has_room(enum kind kind, uint64_t sixteenths)
{
    return all.is_open && all.sink.chunks_in_epoch < file_chunk_limit() * sixteenths / 16 &&
           all.counts[kind] < TRACE_MAX_DEFINITIONS - 8;
}

static uint32_t write_stack(uint32_t caller, uint32_t frame)
{
    uint32_t number = ++all.counts[STACKS];
    sink_record(&all.sink, TRACE_STACK, FIELDS(number - caller, frame));
    return number;
}

static uint32_t cut_stack(void)
{
    if (all.is_open && !all.cut_stack) {
        uint32_t text = write_text(TRACE_CUT_MARK, strlen(TRACE_CUT_MARK));
        sink_record(&all.sink, TRACE_PYTHON_FRAME, FIELDS(text, text, 0, 0, 0));
        all.cut_stack = write_stack(0, ++all.counts[FRAMES]);
    }
    return all.cut_stack;
}

static uint32_t recall(enum kind kind, const void *key, size_t size)
{
    struct known *known = NULL;
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): the analyser cannot read words as bytes */
    HASH_FIND(hh, all.known[kind], key, size, known);
    return known ? known->number : 0;
}

static void forget_known(enum kind kind)
{
    struct known *known = all.known[kind];
    HASH_CLEAR(hh, all.known[kind]);
    while (known) {
        struct known *next = known->hh.next;
        free(known);
        known = next;
    }
    all.known_bytes[kind] = 0;
}

static uint32_t remember(enum kind kind, const void *key, size_t size, uint32_t number)
{
    if (all.known_bytes[kind] > REMEMBERED_BYTES)
        forget_known(kind);
    struct known *known = malloc(sizeof *known + size);
    if (known) {
        known->number = number;
        memcpy(known->key, key, size);
        HASH_ADD_KEYPTR(hh, all.known[kind], known->key, size, known);
        all.known_bytes[kind] += sizeof *known + size;
    }
    return number;
}

/* False if the text is new and may not be written. */
static bool number_text(const char *text, bool may_write, uint64_t *number)
{
    size_t length = text ? strlen(text) : 0;
    if (length > TRACE_MAX_TEXT)
        length = TRACE_MAX_TEXT;
    *number = length ? recall(TEXTS, text, length) : 0;
    if (length && !*number && may_write)
        *number = remember(TEXTS, text, length, write_text(text, length));
    return *number || !length;
}

uint32_t define_text(const char *text)
{
    HOLD(&all.lock);
    uint64_t number = 0;
    if (!number_text(text, has_room(TEXTS, END_OF_TEXTS), &number))
        note_loss();
    return (uint32_t)number;
}

static bool has_room_for_frame(void)
{
    return has_room(TEXTS, END_OF_FRAMES) && has_room(FRAMES, END_OF_FRAMES);
}

/* The two types of frame have different counts of fields, so their keys never meet. */
static uint32_t number_frame(enum trace_definition type, bool may_write, const uint64_t *fields,
                             size_t count)
{
    uint32_t number = recall(FRAMES, fields, count * sizeof *fields);
    if (number || !may_write)
        return number;
    sink_record(&all.sink, type, fields, count);
    return remember(FRAMES, fields, count * sizeof *fields, ++all.counts[FRAMES]);
}

uint32_t define_python_frame(const char *function, const char *file, uint32_t line,
                             const char *self_class, const char *self_ancestry)
{
    HOLD(&all.lock);
    const char *const texts[] = {function, file, self_class, self_ancestry};
    uint64_t fields[5] = {[2] = line};
    bool may_write = has_room_for_frame();
    uint32_t number = 0;
    if (number_text(function, may_write, &fields[0]) && number_text(file, may_write, &fields[1]) &&
        number_text(self_class, may_write, &fields[3]) &&
        number_text(self_ancestry, may_write, &fields[4]))
        number = number_frame(TRACE_PYTHON_FRAME, may_write, fields, LENGTH_OF(fields));
    return number ?: overflow_frame(TRACE_SITE_PYTHON_FRAME, line, texts, LENGTH_OF(texts));
}

uint32_t define_native_frame(const char *symbol, const char *module, uint64_t offset)
{
    HOLD(&all.lock);
    const char *const texts[] = {symbol, module};
    uint64_t fields[3] = {[2] = offset};
    bool may_write = has_room_for_frame();
    uint32_t number = 0;
    if (number_text(symbol, may_write, &fields[0]) && number_text(module, may_write, &fields[1]))
        number = number_frame(TRACE_NATIVE_FRAME, may_write, fields, LENGTH_OF(fields));
    return number ?: overflow_frame(TRACE_SITE_NATIVE_FRAME, offset, texts, LENGTH_OF(texts));
}

uint32_t define_stack(uint32_t caller, uint32_t frame)
{
    if (!frame)
        return caller;
    HOLD(&all.lock);
    uint64_t key = (uint64_t)caller << 32 | frame;
    const struct map_entry *entry = map_find(&all.stacks, key);
    if (entry)
        return entry->value;
    if ((caller | frame) & OVERFLOW_BIT || !has_room(STACKS, END_OF_STACKS))
        return overflow_stack(caller, frame) ?: cut_stack();
    uint32_t number = write_stack(caller, frame);
    map_add_within(&all.stacks, REMEMBERED_STACKS, key, number);
    return number;
}

uint32_t stack_in_file(uint32_t stack)
{
    if (!(stack & OVERFLOW_BIT))
        return stack;
    HOLD(&all.lock);
    return cut_stack();
}

/* Returns how many, and 0 for a shape that says nothing. */
static size_t shape_fields(const struct shape_key *shape, uint64_t fields[3 + TRACE_MAX_RANK])
{
    int rank = shape->rank <= TRACE_MAX_RANK ? shape->rank : -1;
    if (!shape->requested && rank < 0 && !shape->dtype)
        return 0;
    size_t count = 0;
    fields[count++] = shape->requested;
    fields[count++] = shape->dtype;
    fields[count++] = (uint64_t)rank + 1;
    for (int i = 0; i < rank; i++)
        fields[count++] = (uint64_t)shape->dims[i];
    return count;
}

uint32_t define_shape(const struct shape_key *shape)
{
    uint64_t fields[3 + TRACE_MAX_RANK];
    size_t count = shape->number ? 0 : shape_fields(shape, fields);
    if (!count)
        return shape->number;
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = hash_pair(hash, fields[i]);

    HOLD(&all.lock);
    const struct map_entry *entry = map_find(&all.shapes, hash_key(hash));
    if (entry)
        return entry->value;
    uint64_t share = (uint64_t)file_chunk_limit() * file_chunk_size() / 16 * SHARE_OF_SHAPES;
    if (all.shape_bytes >= share || !has_room(SHAPES, END_OF_STACKS + SHARE_OF_SHAPES))
        return 0;
    uint8_t *start = sink_reserve(&all.sink, RECORD_MAX_SIZE(count));
    uint8_t *end = put_record(start, TRACE_SHAPE, fields, count);
    sink_commit(&all.sink, end);
    all.shape_bytes += (uint64_t)(end - start);
    map_add_within(&all.shapes, REMEMBERED_SHAPES, hash_key(hash), ++all.counts[SHAPES]);
    return all.counts[SHAPES];
}

struct site_details *define_details(uint32_t stack, const struct shape_key *shape)
{
    uint64_t fields[3 + TRACE_MAX_RANK];
    size_t count = shape ? shape_fields(shape, fields) : 0;
    if (!count && !(stack & OVERFLOW_BIT))
        return NULL;
    HOLD(&all.lock);
    if (!all.is_open)
        return NULL;
    if (!all.has_overflowed)
        sink_record(&all.sink, TRACE_OVERFLOWED, NULL, 0);
    all.has_overflowed = true;
    return overflow_details(stack, cut_stack(), fields, count);
}

bool definitions_have_room(uint64_t bytes, unsigned sixteenths)
{
    HOLD(&all.lock);
    return all.is_open && all.sink.chunks_in_epoch + bytes / file_chunk_size() <
                              (uint64_t)file_chunk_limit() * sixteenths / 16;
}

void define_record(enum trace_definition type, const uint64_t *fields, size_t count)
{
    HOLD(&all.lock);
    if (all.is_open)
        sink_record(&all.sink, type, fields, count);
}
