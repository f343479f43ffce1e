#include "report/analysis/usage/cells.h"
#include "report/view/json/json.h"

static json_t *json_cell(const struct cell *cell)
{
    return json_pack("{so so so so so so so so so}", "file", json_text(cell->file), "execution",
                     cell->execution ? json_count(cell->execution) : json_null(), "title",
                     json_text(cell->title), "peak_allocated", json_count(cell->peak),
                     "left_allocated", json_count(cell->left), "still_allocated",
                     json_count(cell->still), "buckets", json_buckets(cell->buckets), "line",
                     json_count(cell->line), "source", json_text(cell->line_text));
}

void json_cells(json_t *object, const struct device_report *device)
{
    if (!device->cells)
        return;
    json_t *array = json_array();
    ARRAY_FOREACH (cell, &device->cells->runs)
        json_array_append_new(array, json_cell(cell));
    json_object_set_new(object, "cells", array);
    json_object_set_new(object, "cells_estimated", json_boolean(device->cells->end_is_estimated));
}
