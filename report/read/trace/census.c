#include "report/read/trace/census.h"

_Static_assert((int)TRACE_ROOT_COUNT == ROOT_COUNT && (int)TRACE_SEARCH_PARTIAL == SEARCH_PARTIAL &&
                   (int)TRACE_TRAIT_COLLECTION == HOLDER_IS_COLLECTION,
               "the lists are in the same order");

static void read_start(struct source *source, struct cursor *fields)
{
    struct recorded_census census = {.device = (int)field_below(fields, TRACE_MAX_DEVICES)};
    census.time_ns = 1000 * field_below(fields, INT64_MAX / 1000);
    uint64_t reason = cursor_varint(fields), search = cursor_varint(fields);
    census.is_at_failure = reason == TRACE_CENSUS_FAILURE;
    census.is_at_exit = reason == TRACE_CENSUS_EXIT;
    census.search = search < TRACE_SEARCH_COUNT ? (enum census_search)search : SEARCH_PARTIAL;
    census.objects = cursor_varint(fields);
    census.took_ns = 1000 * field_below(fields, INT64_MAX / 1000);
    if (!fields->failed)
        *ARRAY_PUSH(&source->censuses) = census;
}

static void read_holder(const struct source *source, struct recorded_census *census,
                        struct cursor *fields)
{
    const struct trace *trace = source->state;
    struct listed_holder holder = {0};
    const char **texts[] = {&holder.path, &holder.function, &holder.file, &holder.type,
                            &holder.hook};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = source->catalog.texts.items[field_number(fields, &trace->texts)];
    uint64_t root = cursor_varint(fields);
    holder.root = root < ROOT_COUNT ? (enum holder_root)root : ROOT_LIBRARY;
    holder.traits = (unsigned)cursor_varint(fields);
    uint64_t *amounts[] = {&holder.bytes, &holder.blocks, &holder.graph_bytes,
                           &holder.spanned_bytes};
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        uint64_t amount = cursor_varint(fields);
        *amounts[i] = MIN(amount, TRACE_MAX_BLOCK);
    }
    holder.length = cursor_varint(fields);
    holder.bound = cursor_varint(fields);
    fields->failed |= holder.graph_bytes > holder.bytes;
    if (!fields->failed)
        *ARRAY_PUSH(&census->holders) = holder;
}

static void read_blocks(struct recorded_census *census, struct cursor *fields)
{
    fields->failed |= !census->holders.count;
    for (uint64_t address = 0; cursor_left(fields) && !fields->failed;) {
        uint64_t field = cursor_varint(fields);
        address += field >> 1;
        *ARRAY_PUSH(&census->blocks) =
            (struct listed_block){address, (uint32_t)census->holders.count - 1, field & 1};
    }
}

void census_read_record(struct source *source, uint64_t type, struct cursor *fields)
{
    size_t count = source->censuses.count;
    if (type == TRACE_CENSUS)
        read_start(source, fields);
    else if (!count)
        fields->failed = true;
    else if (type == TRACE_HOLDER)
        read_holder(source, &source->censuses.items[count - 1], fields);
    else
        read_blocks(&source->censuses.items[count - 1], fields);
}
