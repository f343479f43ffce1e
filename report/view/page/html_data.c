/* Long lists are of arrays and not of objects, and name texts and places by number, to be small.
 * page/data.js gives the fields their names again. */
#include "report/view/page/html_data.h"

#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/cache/thinned_map.h"
#include "report/analysis/usage/chronicle.h"
#include "report/analysis/usage/flame.h"
#include "report/read/shape_text.h"

#define HOLDERS_PER_ROW 20
#define LONGEST_TEXT 300

struct tables {
    const struct device_report *device;
    json_t *texts, *places;
    struct intern_table text_ids, place_ids;
};

static json_t *json_numbers(const uint64_t *numbers, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_count(numbers[i]));
    return array;
}

#define APPEND_NUMBERS(array, ...)                                                                 \
    ({                                                                                             \
        const uint64_t numbers_[] = {__VA_ARGS__};                                                 \
        json_array_append_new(array, json_numbers(numbers_, COUNT_OF(numbers_)));                  \
    })

static uint32_t text_id(struct tables *tables, const char *text)
{
    struct interned found = intern(&tables->text_ids, text, strnlen(text, LONGEST_TEXT));
    if (found.is_new)
        json_array_append_new(tables->texts, json_text(found.key));
    return found.id;
}

static uint32_t place_id(struct tables *tables, uint32_t stack)
{
    const struct device_report *device = tables->device;
    struct call_site site = call_site_of(device->origins, stack);
    struct interned found = intern(&tables->place_ids, &site, sizeof site);
    if (found.is_new) {
        struct location location = location_of(device->source, device->origins, stack);
        const struct code_line *at = &location.at;
        const struct code_line *inner = &location.inner;
        APPEND_NUMBERS(tables->places, text_id(tables, at->file), at->line,
                       text_id(tables, at->function), text_id(tables, at->text), at->text_is_newer,
                       text_id(tables, inner->file), inner->line, text_id(tables, inner->function),
                       text_id(tables, inner->text), inner->text_is_newer);
    }
    return found.id;
}

static json_t *json_chronicle(struct tables *tables, size_t detail)
{
    struct chronicle chronicle = chronicle_of(tables->device, detail, HOLDERS_PER_ROW);
    json_t *rows = json_array();
    ARRAY_FOREACH (row, &chronicle.rows) {
        const struct level_mark *mark = &row->mark;
        APPEND_NUMBERS(rows, row->first_event, mark->time_ns / 1000, mark->step, mark->phase,
                       mark->allocated, mark->reserved);
        json_t *entry = json_array_get(rows, json_array_size(rows) - 1);
        json_t *held = json_array();
        for (size_t i = row->first_held; i < row->first_held + row->held_count; i++) {
            json_array_append_new(held, json_count(chronicle.held.items[i].holder));
            json_array_append_new(held, json_count(chronicle.held.items[i].bytes));
        }
        json_array_append_new(entry, json_numbers(mark->buckets, BUCKET_COUNT));
        json_array_append_new(entry, held);
    }
    json_t *holders = json_array();
    ARRAY_FOREACH (holder, &chronicle.holders)
        APPEND_NUMBERS(holders, place_id(tables, holder->stack), holder->bucket);
    json_t *incidents = json_array();
    ARRAY_FOREACH (incident, &chronicle.incidents)
        APPEND_NUMBERS(incidents, incident->index, incident->event.kind == EVENT_GAP,
                       incident->event.bytes);
    json_t *object = json_pack("{so so so so}", "rows", rows, "holders", holders, "incidents",
                               incidents, "end", json_count(chronicle.end_event));
    chronicle_deinit(&chronicle);
    return object;
}

static json_t *json_flame(struct tables *tables, size_t detail)
{
    struct flame flame = flame_of(tables->device, FRAME_NATIVE, detail);
    /* With too many nodes, whole Python stacks are worth more than some native ones. */
    if (flame.nodes.count >= detail) {
        flame_deinit(&flame);
        flame = flame_of(tables->device, FRAME_PYTHON, detail);
    }
    json_t *nodes = json_array();
    for (const struct flame_node *node = flame.nodes.items + 1;
         node < flame.nodes.items + flame.nodes.count; node++)
        APPEND_NUMBERS(nodes, node->parent, node->level, text_id(tables, node->frame->file),
                       node->frame->line, text_id(tables, node->frame->function));
    json_t *leaves = json_array();
    ARRAY_FOREACH (leaf, &flame.leaves)
        APPEND_NUMBERS(leaves, leaf->node, leaf->bucket, text_id(tables, leaf->operator_name),
                       leaf->bytes, leaf->blocks);
    flame_deinit(&flame);
    return json_pack("{so so}", "nodes", nodes, "leaves", leaves);
}

static json_t *json_map(struct tables *tables, const struct account *account, size_t detail)
{
    if (!account || !account->reached)
        return json_null();
    const struct catalog *catalog = tables->device->catalog;
    struct thinned_map thinned = thinned_map_of(&account->map, detail);
    json_t *segments = json_array();
    ARRAY_FOREACH (drawn, &thinned.segments) {
        const struct range *range = &drawn->segment->range;
        APPEND_NUMBERS(segments, range->end - range->start, range->stream, range->expandable,
                       drawn->piece_count);
    }
    json_t *pieces = json_array();
    ARRAY_FOREACH (piece, &thinned.pieces) {
        const struct map_block *block = piece->block;
        bool has_shape = catalog->shapes.items[block->shape].rank >= 0;
        APPEND_NUMBERS(pieces, piece->bytes, piece->count, block->part, block->bucket,
                       place_id(tables, block->stack),
                       text_id(tables, has_shape ? SHAPE(catalog, block->shape) : ""), block->step,
                       block->held_bytes);
    }
    json_t *object = json_pack("{so so so so}", "segments", segments, "pieces", pieces,
                               "omittedSegments", json_count(thinned.omitted_segments),
                               "omittedBytes", json_count(thinned.omitted_bytes));
    thinned_map_deinit(&thinned);
    return object;
}

static json_t *json_maps(struct tables *tables, size_t detail)
{
    const struct cache_report *cache = tables->device->cache;
    if (!cache)
        return json_object();
    const struct account *failure =
        cache->failures.count ? &cache->failures.items[cache->failures.count - 1].account : NULL;
    return json_pack("{so so so}", "failure", json_map(tables, failure, detail), "peak",
                     json_map(tables, &cache->at_peak, detail), "stepEnd",
                     json_map(tables, &cache->at_step_end, detail));
}

json_t *html_charts(const struct device_report *device, size_t detail)
{
    struct tables tables = {.device = device, .texts = json_array(), .places = json_array()};
    json_t *object = json_pack("{so so}", "texts", tables.texts, "places", tables.places);
    json_object_set_new(object, "chronicle", json_chronicle(&tables, detail));
    json_object_set_new(object, "flame", json_flame(&tables, 2 * detail));
    json_object_set_new(object, "maps", json_maps(&tables, detail));
    intern_deinit(&tables.text_ids);
    intern_deinit(&tables.place_ids);
    return object;
}
