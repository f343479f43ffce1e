/* The definitions stream, into the catalog. */
#include <inttypes.h>
#include <string.h>

#include "preload/base/secrets.h"
#include "report/read/trace/census.h"
#include "report/read/trace/inventory.h"

#define RECORDS_AHEAD 8
#define MAX_NOTES 256

_Static_assert((int)TRACE_DTYPE_COUNT == DTYPE_COUNT &&
                   (int)TRACE_DTYPE_COMPLEX128 == DTYPE_COMPLEX128,
               "the two lists of types are in the same order");
_Static_assert(TRACE_MAX_RANK <= SHAPE_MAX_RANK, "the catalog keeps every shape");

struct definer {
    struct source *source;
    struct trace *trace;
    number_list depths;          /* by the file's stack numbers */
    ARRAY(const char *) symbols; /* readable ones, by the catalog's text numbers */
    struct inventory_reader inventories;
    struct error *error;
    bool is_refused;
};

static void check_limit(struct definer *definer, uint64_t value, uint64_t limit, const char *what)
{
    if (value > limit) {
        definer->is_refused = true;
        fail(definer->error, "the trace is damaged: it passes the limit of %" PRIu64 " %s", limit,
             what);
    }
}

static void add_number(struct definer *definer, number_list *numbers, uint32_t number)
{
    check_limit(definer, numbers->count, TRACE_MAX_DEFINITIONS, "definitions of one kind");
    *ARRAY_PUSH(numbers) = number;
}

static const char *field_text(struct definer *definer, struct cursor *fields)
{
    return definer->source->catalog.texts.items[field_number(fields, &definer->trace->texts)];
}

static void read_text(struct definer *definer, struct cursor *fields)
{
    const char *text = (const char *)fields->at;
    check_limit(definer, cursor_left(fields), TRACE_MAX_TEXT, "bytes in a text");
    add_number(
        definer, &definer->trace->texts,
        catalog_add_text(&definer->source->catalog, text, strnlen(text, cursor_left(fields))));
}

static void add_frame(struct definer *definer, const struct cursor *fields, struct frame frame)
{
    if (!fields->failed)
        add_number(definer, &definer->trace->frames,
                   catalog_add_frame(&definer->source->catalog, frame));
}

static void read_python_frame(struct definer *definer, struct cursor *fields)
{
    struct frame frame = {.is_python = true};
    frame.function = field_text(definer, fields);
    frame.file = field_text(definer, fields);
    frame.line = (uint32_t)field_below(fields, INT32_MAX);
    frame.self_class = field_text(definer, fields);
    frame.self_ancestry = field_text(definer, fields);
    add_frame(definer, fields, frame);
}

static void read_native_frame(struct definer *definer, struct cursor *fields)
{
    struct catalog *catalog = &definer->source->catalog;
    uint32_t symbol = field_number(fields, &definer->trace->texts);
    struct frame frame = {.file = field_text(definer, fields)};
    uint64_t offset = cursor_varint(fields);
    const char **readable = ARRAY_AT(&definer->symbols, symbol);
    if (!*readable) {
        AUTO_FREE char *name = readable_symbol(catalog->texts.items[symbol]);
        *readable = catalog_keep(catalog, name);
    }
    AUTO_FREE char *unnamed = symbol ? NULL : unnamed_symbol(offset);
    frame.function = symbol ? *readable : unnamed;
    add_frame(definer, fields, frame);
}

static void read_stack(struct definer *definer, struct cursor *fields)
{
    struct trace *trace = definer->trace;
    uint64_t distance = field_below(fields, trace->stacks.count + 1);
    uint32_t frame = field_number(fields, &trace->frames);
    fields->failed |= !distance;
    if (fields->failed)
        return;
    size_t caller = trace->stacks.count - distance;
    uint32_t depth = definer->depths.items[caller] + 1;
    check_limit(definer, depth, TRACE_MAX_STACK_DEPTH, "frames in a stack");
    *ARRAY_PUSH(&definer->depths) = depth;
    add_number(definer, &trace->stacks,
               catalog_add_stack(&definer->source->catalog, trace->stacks.items[caller], frame));
}

static inline struct shape parse_shape(struct cursor *fields, uint64_t dims[TRACE_MAX_RANK])
{
    struct shape shape = {.requested = field_below(fields, TRACE_MAX_BLOCK + 1), .dims = dims};
    uint64_t dtype = cursor_varint(fields);
    shape.dtype = dtype < DTYPE_COUNT ? (enum dtype)dtype : DTYPE_UNKNOWN;
    shape.rank = (int)field_below(fields, TRACE_MAX_RANK + 2) - 1;
    for (int i = 0; i < shape.rank; i++)
        dims[i] = cursor_varint(fields);
    return shape;
}

uint32_t field_shape(struct cursor *fields, struct catalog *catalog)
{
    uint64_t dims[TRACE_MAX_RANK];
    struct shape shape = parse_shape(fields, dims);
    return fields->failed ? 0 : catalog_add_shape(catalog, shape);
}

/* A server's trace may define millions. */
static void look_ahead_for_shape(struct cursor *ahead, const struct catalog *catalog)
{
    if (ahead->failed || !cursor_left(ahead))
        return;
    bool is_shape = cursor_varint(ahead) == TRACE_SHAPE << TRACE_FORM_BITS;
    struct cursor fields = record_fields(ahead);
    if (!is_shape)
        return;
    uint64_t dims[TRACE_MAX_RANK];
    struct shape shape = parse_shape(&fields, dims);
    catalog_expect_shape(catalog, &shape);
}

static void read_shape(struct definer *definer, struct cursor *fields)
{
    struct cursor ahead = *fields;
    cursor_varint(&ahead);
    cursor_varint(&ahead);
    uint64_t stored_rank = cursor_varint(&ahead);
    check_limit(definer, stored_rank ? stored_rank - 1 : 0, TRACE_MAX_RANK,
                "dimensions in a shape");
    uint32_t shape = field_shape(fields, &definer->source->catalog);
    if (!fields->failed)
        add_number(definer, &definer->trace->shapes, shape);
}

static void read_fact(struct definer *definer, struct cursor *fields)
{
    struct run_info *run = &definer->source->run;
    const char **facts[TRACE_FACT_COUNT] = {
        [TRACE_FACT_COMMAND] = &run->command,
        [TRACE_FACT_DIRECTORY] = &run->directory,
        [TRACE_FACT_HOST] = &run->host,
        [TRACE_FACT_PYTHON] = &run->python_version,
        [TRACE_FACT_TORCH] = &run->torch_version,
        [TRACE_FACT_DRIVER] = &run->driver_version,
        [TRACE_FACT_SIMULATED_GPU] = &run->simulated_gpu,
    };
    uint64_t fact = cursor_varint(fields);
    const char *text = field_text(definer, fields);
    if (fact == TRACE_FACT_COMMAND) { /* an older tracer wrote it unmasked */
        char masked[2 * TRACE_MAX_TEXT];
        secrets_mask(text, masked, sizeof masked);
        text = catalog_keep(&definer->source->catalog, masked);
    }
    if (fact < TRACE_FACT_COUNT && !fields->failed)
        *facts[fact] = text;
}

static void read_note(struct definer *definer, struct cursor *fields)
{
    const char *text = field_text(definer, fields);
    check_limit(definer, definer->source->run.notes.count + 1, MAX_NOTES, "notes");
    if (*text)
        *ARRAY_PUSH(&definer->source->run.notes) = text;
}

static void read_doubt(struct definer *definer, struct cursor *fields)
{
    doubt_list *doubts = &definer->source->run.doubts;
    const char *file = field_text(definer, fields);
    uint32_t line = (uint32_t)field_below(fields, INT32_MAX);
    uint64_t direction = cursor_varint(fields);
    const char *what = field_text(definer, fields);
    check_limit(definer, doubts->count + 1, TRACE_MAX_DOUBTS, "doubts");
    if (!fields->failed)
        doubts_add(doubts, file, line,
                   direction < TRACE_DIRECTION_COUNT ? direction : TRACE_NEEDS_EITHER, what);
}

static void read_device(struct definer *definer, struct cursor *fields)
{
    uint64_t index = field_below(fields, TRACE_MAX_DEVICES);
    struct device_info info = {.name = field_text(definer, fields)};
    info.uuid = field_text(definer, fields);
    info.total_bytes = field_below(fields, TRACE_MAX_BLOCK + 1);
    info.compute_major = (int)field_below(fields, INT16_MAX);
    info.compute_minor = (int)field_below(fields, INT16_MAX);
    info.is_system_memory = cursor_left(fields) && cursor_varint(fields);
    if (!fields->failed)
        definer->trace->devices[index].info = info;
}

static void read_layer_seen(struct definer *definer, struct cursor *fields)
{
    uint64_t index = field_below(fields, TRACE_MAX_DEVICES);
    uint64_t layer = cursor_varint(fields);
    if (layer < TRACE_LAYER_COUNT && !fields->failed)
        definer->trace->devices[index].layers |= 1U << layer;
}

static void read_overflowed(struct definer *definer, struct cursor *fields)
{
    (void)fields;
    definer->trace->has_site_details = true;
}

static void (*const readers[])(struct definer *definer, struct cursor *fields) = {
    [TRACE_TEXT] = read_text,
    [TRACE_PYTHON_FRAME] = read_python_frame,
    [TRACE_NATIVE_FRAME] = read_native_frame,
    [TRACE_STACK] = read_stack,
    [TRACE_SHAPE] = read_shape,
    [TRACE_FACT] = read_fact,
    [TRACE_NOTE] = read_note,
    [TRACE_DEVICE] = read_device,
    [TRACE_LAYER_SEEN] = read_layer_seen,
    [TRACE_OVERFLOWED] = read_overflowed,
    [TRACE_DOUBT] = read_doubt,
};

static bool read_records(struct definer *definer, struct cursor *records)
{
    struct cursor ahead = *records;
    for (int i = 0; i < RECORDS_AHEAD; i++)
        look_ahead_for_shape(&ahead, &definer->source->catalog);
    while (cursor_left(records)) {
        look_ahead_for_shape(&ahead, &definer->source->catalog);
        uint64_t head = cursor_varint(records);
        uint64_t type = head >> TRACE_FORM_BITS;
        struct cursor fields = record_fields(records);
        if (fields.failed || !type || head != type << TRACE_FORM_BITS)
            return false;
        if (is_inventory_record(type))
            inventory_read_record(&definer->inventories, type, &fields);
        else if (is_census_record(type))
            census_read_record(definer->source, type, &fields);
        else if (type < COUNT_OF(readers) && readers[type])
            readers[type](definer, &fields);
        if (fields.failed || definer->is_refused)
            return false;
    }
    return true;
}

bool definitions_read(struct source *source, struct error *error)
{
    struct trace *trace = source->state;
    struct definer definer = {
        .source = source, .trace = trace, .inventories.source = source, .error = error};
    number_list *lists[] = {&trace->texts, &trace->frames, &trace->stacks, &trace->shapes,
                            &definer.depths};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        *ARRAY_PUSH(lists[i]) = 0;

    AUTO_FREE uint8_t *buffer = xcalloc(1, trace->header.chunk_size);
    uint64_t sequence = 0;
    ARRAY_FOREACH (chunk, &trace->streams[TRACE_STREAM_DEFINITIONS]) {
        struct cursor records;
        if (chunk->header.sequence != sequence++ || !chunk_load(source, chunk, buffer, &records) ||
            !read_records(&definer, &records)) {
            source->run.cut = true;
            break;
        }
    }
    ARRAY_FREE(&definer.depths);
    ARRAY_FREE(&definer.symbols);
    inventory_reader_deinit(&definer.inventories);
    ARRAY_FOREACH (census, &source->censuses)
        recorded_census_complete(census);
    return !definer.is_refused;
}
