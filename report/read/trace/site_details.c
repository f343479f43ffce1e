/* Stacks and shapes that sites spell out, because the definitions were full. The catalog must be
 * final before anyone reads events, so a reading of our own puts them there first. It notes their
 * numbers site by site, and later readings take those. */
#include "report/read/trace/reading.h"

#define MOST_LEARNT (4 * (size_t)TRACE_MAX_DEFINITIONS)

/* A zero byte ends it. */
static const char *field_string(struct cursor *fields)
{
    size_t length = strnlen((const char *)fields->at, cursor_left(fields));
    fields->failed |= length > TRACE_MAX_TEXT;
    const char *text = (const char *)cursor_bytes(fields, length + 1);
    return fields->failed ? "" : text;
}

static uint32_t read_frame(struct reading *reading, uint64_t type, struct cursor *fields)
{
    struct catalog *catalog = &reading->source->catalog;
    if (type == TRACE_SITE_FRAME)
        return field_number(fields, &reading->trace->frames);
    if (type == TRACE_SITE_NATIVE_FRAME) {
        uint64_t offset = cursor_varint(fields);
        const char *symbol = field_string(fields);
        AUTO_FREE char *name = *symbol ? readable_symbol(symbol) : unnamed_symbol(offset);
        return catalog_add_frame(catalog,
                                 (struct frame){.function = name, .file = field_string(fields)});
    }
    struct frame frame = {.is_python = true, .line = (uint32_t)field_below(fields, INT32_MAX)};
    frame.function = field_string(fields);
    frame.file = field_string(fields);
    frame.self_class = field_string(fields);
    frame.self_ancestry = field_string(fields);
    return catalog_add_frame(catalog, frame);
}

static void learn(struct reading *reading, uint64_t type, struct cursor *fields)
{
    struct catalog *catalog = &reading->source->catalog;
    struct site_details *next = &reading->next_details;
    if (type == TRACE_SITE_SHAPE) {
        next->shape = field_shape(fields, catalog);
    } else if (type == TRACE_SITE_STACK) {
        next->stack = field_number(fields, &reading->trace->stacks);
        reading->details_depth = 0;
    } else {
        fields->failed |= ++reading->details_depth > TRACE_MAX_STACK_DEPTH;
        next->stack = catalog_add_stack(catalog, next->stack, read_frame(reading, type, fields));
    }
}

void read_site_detail(struct reading *reading, uint64_t type, struct cursor *fields)
{
    const struct catalog *catalog = &reading->source->catalog;
    reading->has_details = reading->trace->has_site_details;
    if (reading->is_learning) {
        fields->failed |= catalog->stacks.count + catalog->shapes.count > MOST_LEARNT;
        learn(reading, type, fields);
        reading->details->good_records += !fields->failed;
    } else if (reading->has_details) {
        fields->failed |= reading->detail_records++ == reading->details->good_records;
    }
}

void take_site_details(struct reading *reading, struct read_site *site, struct cursor *fields)
{
    __auto_type all = &reading->details->sites;
    if (reading->is_learning)
        *ARRAY_PUSH(all) = reading->next_details;
    reading->next_details = (struct site_details){0};
    reading->has_details = false;
    /* Only if the file has changed. */
    fields->failed |= reading->details_taken == all->count;
    if (fields->failed)
        return;
    const struct site_details *details = &all->items[reading->details_taken++];
    site->stack = details->stack ?: site->stack;
    site->shape = details->shape ?: site->shape;
}

void site_details_learn(struct source *source)
{
    for (size_t device = 0; device < source->devices.count; device++) {
        struct reading *reading = reading_start(source, device);
        reading->is_learning = true;
        struct event events[256];
        while (reading_next(reading, events, COUNT_OF(events)))
            continue;
        reading_stop(reading);
    }
}
