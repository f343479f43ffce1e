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
    SET("cells", JSON_LIST(cell, &device->cells->runs, json_cell(cell)));
    SET("cells_estimated", json_boolean(device->cells->end_is_estimated));
}
