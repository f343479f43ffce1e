#include <string.h>

#include "report/analysis/usage/cells.h"
#include "report/view/text/text.h"

#define CELLS_SHOWN 30
#define NAME_WIDTH 18

static void text_cell(struct screen *screen, const struct cell *cell, struct unit unit)
{
    AUTO_FREE char *name =
        cell->execution ? xasprintf("In [%u]", cell->execution) : xstrdup(basename(cell->file));
    screen_pad(screen, 2);
    screen_cell(screen, STYLE_PLAIN, NAME_WIDTH - 2, name);
    screen_amount(screen, STYLE_DIM, 8, unit, cell->peak);
    screen_amount(screen, STYLE_PLAIN, 8, unit, cell->left);
    screen_amount(screen, STYLE_PLAIN, 8, unit, cell->still);
    if (cell->line)
        screen_put(screen, STYLE_DIM, "  line %u", cell->line);
    if (cell->line_text[0])
        screen_put(screen, STYLE_CODE, " %s", cell->line_text);
    screen_newline(screen);
}

void text_cells(struct screen *screen, const struct device_report *device)
{
    const struct cells *cells = device->cells;
    if (!cells || !cells->runs.count)
        return;
    struct unit unit = unit_for(device->model.totals.allocated.bytes);
    screen_heading(screen, "CELLS, in %-*s%8s%8s%8s  most from", NAME_WIDTH - 10, unit.name, "peak",
                   "left", "still");
    screen_newline(screen);
    size_t hidden = 0;
    ARRAY_FOREACH (cell, &cells->runs) {
        bool is_recent = cells->runs.items + cells->runs.count - cell <= CELLS_SHOWN;
        if (is_recent || cell->still)
            text_cell(screen, cell, unit);
        else
            hidden++;
    }
    if (hidden)
        screen_line(screen, STYLE_DIM, "  %zu earlier ones hold nothing any more.", hidden);
    screen_line(screen, STYLE_DIM,
                "  Of its own tensors: left for the next cell, and still held after the last.");
    if (cells->end_is_estimated)
        screen_line(screen, STYLE_DIM,
                    "  Where the last cell ends and the shutdown begins is estimated.");
}
