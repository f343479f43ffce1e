/* Long lists are of arrays and not of objects, and name texts and places by number, to be small.
 * page/data.js gives the fields their names again. */
#include "report/view/page/html_data.h"

#include <string.h>

#include "report/analysis/theory/theory.h"
#include "report/read/shape_text.h"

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

static json_t *json_timeline(struct tables *tables, const struct timeline *timeline)
{
    const struct theory_line *line = &tables->device->theory->line;
    json_t *rows = json_array();
    ARRAY_FOREACH (row, &timeline->rows) {
        const struct level_mark *mark = &row->mark;
        APPEND_NUMBERS(rows, row->first_event, mark->time_ns / 1000, mark->step, mark->phase,
                       mark->allocated, mark->reserved);
        json_t *entry = json_array_get(rows, json_array_size(rows) - 1);
        json_t *held = json_array();
        for (size_t i = row->first_held; i < row->first_held + row->held_count; i++) {
            json_array_append_new(held, json_count(timeline->held.items[i].source));
            json_array_append_new(held, json_count(timeline->held.items[i].bytes));
        }
        json_array_append_new(entry, json_numbers(mark->buckets, BUCKET_COUNT));
        json_array_append_new(entry, held);
        json_array_append_new(entry, json_known(line_total(line, row->due), line->source));
        json_array_append_new(entry, json_count(mark->asleep));
    }
    json_t *sources = json_array();
    ARRAY_FOREACH (source, &timeline->sources)
        APPEND_NUMBERS(sources, place_id(tables, source->stack), source->bucket);
    json_t *incidents = json_array();
    ARRAY_FOREACH (incident, &timeline->incidents)
        APPEND_NUMBERS(incidents, incident->index, incident->event.kind == EVENT_GAP,
                       incident->event.bytes);
    return json_pack("{so so so so}", "rows", rows, "sources", sources, "incidents", incidents,
                     "end", json_count(tables->device->model.totals.end_of_work));
}

static json_t *json_flame(struct tables *tables, const struct flame *flame)
{
    json_t *nodes = json_array();
    for (const struct flame_node *node = flame->nodes.items + 1;
         node < flame->nodes.items + flame->nodes.count; node++)
        APPEND_NUMBERS(nodes, node->parent, node->level, text_id(tables, node->frame->file),
                       node->frame->line, text_id(tables, node->frame->function));
    json_t *leaves = json_array();
    ARRAY_FOREACH (leaf, &flame->leaves)
        APPEND_NUMBERS(leaves, leaf->node, leaf->bucket, text_id(tables, leaf->operator_name),
                       leaf->bytes, leaf->blocks);

    return json_pack("{so so}", "nodes", nodes, "leaves", leaves);
}

static json_t *json_map(struct tables *tables, const struct thinned_map *thinned)
{
    const struct catalog *catalog = tables->device->catalog;

    json_t *segments = json_array();
    ARRAY_FOREACH (drawn, &thinned->segments) {
        const struct range *range = &drawn->segment->range;
        APPEND_NUMBERS(segments, range->end - range->start, range->stream, range->expandable,
                       drawn->piece_count);
    }
    json_t *pieces = json_array();
    ARRAY_FOREACH (piece, &thinned->pieces) {
        const struct map_block *block = piece->block;
        bool has_shape = catalog->shapes.items[block->shape].rank >= 0;
        APPEND_NUMBERS(pieces, piece->bytes, piece->count, block->part, block->bucket,
                       place_id(tables, block->stack),
                       text_id(tables, has_shape ? SHAPE(catalog, block->shape) : ""), block->step,
                       block->held_bytes);
    }
    return json_pack("{so so so so}", "segments", segments, "pieces", pieces, "omittedSegments",
                     json_count(thinned->omitted_segments), "omittedBytes",
                     json_count(thinned->omitted_bytes));
}

json_t *html_charts(const struct charts *charts)
{
    static const char *const map_names[MAP_COUNT] = {"failure", "peak", "stepEnd"};
    struct tables tables = {charts->device, .texts = json_array(), .places = json_array()};
    json_t *maps = json_object();
    json_t *object =
        json_pack("{so so so}", "texts", tables.texts, "places", tables.places, "maps", maps);
    json_object_set_new(object, "timeline", json_timeline(&tables, &charts->timeline));
    json_object_set_new(object, "flame", json_flame(&tables, &charts->flame));
    for (int i = 0; i < MAP_COUNT; i++)
        json_object_set_new(maps, map_names[i],
                            charts->has_map[i] ? json_map(&tables, &charts->maps[i]) : json_null());
    intern_deinit(&tables.text_ids);
    intern_deinit(&tables.place_ids);
    return object;
}
