#include "preload/output/key_frame.h"

#include <stdlib.h>
#include <string.h>

#include "preload/base/status.h"

size_t address_fields(struct event_writer *writer, uint64_t address, uint64_t *fields)
{
    int64_t difference = (int64_t)(address - writer->last_address);
    writer->last_address = address;
    if (difference % TRACE_ADDRESS_UNIT == 0) {
        fields[0] = trace_zigzag(difference / TRACE_ADDRESS_UNIT) << 1;
        return 1;
    }
    fields[0] = TRACE_ADDRESS_WHOLE;
    fields[1] = address;
    return 2;
}

static uint32_t stream_number(struct event_writer *writer, const void *stream)
{
    struct map *numbers = &writer->stream_numbers;
    if (!stream)
        return 0;
    const struct map_entry *entry = map_find(numbers, (uintptr_t)stream);
    if (!entry && numbers->count + 1 < TRACE_MAX_STREAMS)
        entry = map_add(numbers, (uintptr_t)stream, numbers->count + 1);
    return entry ? entry->value : TRACE_MAX_STREAMS - 1;
}

static void write_details(struct sink *sink, const struct site_details *details)
{
    for (const uint8_t *at = details->records; at < details->records + details->size;) {
        uint16_t size = 0;
        memcpy(&size, at, sizeof size);
        at += sizeof size;
        sink_commit(sink, mempcpy(sink_reserve(sink, size), at, size));
        at += size;
    }
}

uint32_t site_add(struct event_writer *writer, const struct known_site *known)
{
    uint32_t number = writer->site_numbers.count;
    if (number == writer->site_capacity) {
        uint32_t capacity = 2 * number + 64;
        struct known_site *sites = reallocarray(writer->sites, capacity, sizeof *sites);
        uint32_t *successors = reallocarray(writer->successors, capacity, sizeof *successors);
        writer->sites = sites ?: writer->sites;
        writer->successors = successors ?: writer->successors;
        if (sites && successors)
            writer->site_capacity = capacity;
    }
    if (number == writer->site_capacity || !map_add(&writer->site_numbers, known->hash, number)) {
        tracing_fail_for_memory();
        free(known->details);
        return NO_SITE;
    }
    writer->sites[number] = *known;
    writer->successors[number] = NO_SITE;
    writer->is_key_frame_due |= number >= writer->table_limit;
    const struct site *site = &known->site;
    uint32_t stream = stream_number(writer, site->stream);
    if (known->details)
        write_details(&writer->sink, known->details);
    sink_record(&writer->sink, TRACE_SITE,
                FIELDS(site->layer, site->memory, site->grad, site->bytes, site->stack,
                       known->shape, stream, site->pool, site->module));
    return number;
}

/* The live places, each under its block's serial number in place of its own. */
struct kept {
    uint64_t serial;
    uint64_t key;
    uint32_t extra;
    uint8_t roles;
};

static uint64_t serial_at(const struct event_writer *writer, uint32_t place)
{
    return writer->serials[place] & ((UINT64_C(1) << SERIAL_BITS) - 1);
}

static int compare_serials(const void *left, const void *right)
{
    uint64_t first = ((const struct kept *)left)->serial;
    uint64_t second = ((const struct kept *)right)->serial;
    return (first > second) - (first < second);
}

static struct kept *gather_kept(const struct event_writer *writer, uint32_t *count)
{
    *count = 0;
    MAP_FOREACH (place, &writer->places)
        *count += place_state(place) != PLACE_EMPTY;
    struct kept *kept = calloc(*count + 1, sizeof *kept);
    if (!kept)
        return NULL;
    struct kept *next = kept;
    MAP_FOREACH (place, &writer->places)
        if (place_state(place) != PLACE_EMPTY)
            *next++ = (struct kept){serial_at(writer, place->value), place->key, place->extra,
                                    (uint8_t)(writer->serials[place->value] >> SERIAL_BITS)};
    qsort(kept, *count, sizeof *kept, compare_serials);
    return kept;
}

static uint32_t keep_site(struct event_writer *writer, struct known_site *old)
{
    const struct map_entry *entry = map_find(&writer->site_numbers, old->hash);
    if (entry)
        return entry->value;
    writer->kept_details += old->details ? old->details->size : 0;
    uint32_t number = site_add(writer, old);
    old->details = NULL;
    return number;
}

static bool write_kept(struct event_writer *writer, const struct kept *kept,
                       struct known_site *old_sites)
{
    uint32_t number = writer->places.count;
    uint32_t site = keep_site(writer, &old_sites[kept->extra >> PLACE_STATE_BITS]);
    struct map_entry *place = site == NO_SITE ? NULL : map_add(&writer->places, kept->key, number);
    if (!place)
        return tracing_fail_for_memory();
    place->extra = kept->extra;
    place->extra = site << PLACE_STATE_BITS | place_state(place);
    writer->serials[number] = kept->serial | (uint64_t)kept->roles << SERIAL_BITS;

    uint64_t fields[6] = {site, kept->serial - (number ? serial_at(writer, number - 1) : 0),
                          place_state(place) == PLACE_DEFERRED};
    size_t count = 3 + address_fields(writer, place_address(place), fields + 3);
    if (kept->roles)
        fields[count++] = kept->roles;
    sink_record(&writer->sink, TRACE_KEPT, fields, count);
    return true;
}

static void write_counters(struct event_writer *writer)
{
    uint64_t fields[5 + TRACE_LAYER_COUNT] = {
        writer->last.microseconds,
        writer->settings,
        trace_zigzag(writer->layers[TRACE_LAYER_TORCH_TENSOR].excess),
        trace_zigzag(writer->layers[TRACE_LAYER_TORCH_SEGMENT].excess),
        writer->allocations,
    };
    for (int layer = 0; layer < TRACE_LAYER_COUNT; layer++)
        fields[5 + layer] = writer->layers[layer].allocations;
    sink_record(&writer->sink, TRACE_KEY_FRAME, fields, LENGTH_OF(fields));
}

void key_frame_write(struct event_writer *writer)
{
    uint32_t count = 0;
    struct kept *kept = gather_kept(writer, &count);
    if (!kept || count > TRACE_MAX_PLACES / 2) {
        tracing_fail_for_memory();
        free(kept);
        return;
    }
    struct known_site *old_sites = writer->sites;
    uint32_t old_count = writer->site_numbers.count;
    writer->kept_details = writer->new_details = 0;
    writer->sites = NULL;
    writer->site_capacity = 0;
    map_deinit(&writer->site_numbers);
    map_deinit(&writer->places);
    writer->table_limit = count + count / 2 + SPARE_TABLE_ENTRIES;
    writer->is_key_frame_due = false;
    writer->key_frame_count++;
    writer->previous_site = NO_SITE;
    writer->last_address = 0;
    writer->last.thread = writer->last.flags = 0;

    uint32_t chunks_before = writer->sink.chunks_in_epoch;
    write_counters(writer);
    uint32_t written = 0;
    while (written < count && write_kept(writer, &kept[written], old_sites))
        written++;
    if (written == count)
        sink_record(&writer->sink, TRACE_KEY_FRAME_END, NULL, 0);
    writer->key_frame_chunks = writer->sink.chunks_in_epoch - chunks_before;
    for (uint32_t i = 0; i < old_count; i++)
        free(old_sites[i].details);
    free(old_sites);
    free(kept);
}
