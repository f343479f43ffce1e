/* The functions that XLA compiled, each with its block of temporaries. */
#include "report/analysis/usage/xla.h"
#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define MOST_ROWS 6
#define NAME_WIDTH 28

void text_compiled(struct screen *screen, const struct device_report *device)
{
    const struct xla_usage *usage = device->xla;
    if (!usage || !usage->functions.count || !usage->functions.items->function->temporaries)
        return;
    struct unit unit = unit_for(usage->functions.items->function->temporaries);
    screen_heading(screen, "%-*s%9s%9s", NAME_WIDTH + 2, "XLA'S TEMPORARIES", unit.name, "calls");
    screen_newline(screen);
    for (size_t i = 0; i < usage->functions.count && i < MOST_ROWS; i++) {
        const struct compiled_row *row = &usage->functions.items[i];
        if (!row->function->temporaries)
            break;
        screen_pad(screen, 2);
        screen_cell(screen, STYLE_PLAIN, NAME_WIDTH, row->function->name);
        screen_amount(screen, STYLE_PLAIN, 9, unit, row->function->temporaries);
        screen_put(screen, STYLE_PLAIN, "%9s", COUNT(row->function->calls));
        if (row->location.at.line) {
            screen_pad(screen, screen->column + 2);
            screen_wrap(screen, STYLE_PLAIN, 4, "%s", LINE(&row->location.at));
        } else {
            screen_newline(screen);
        }
    }
    screen_pad(screen, 2);
    screen_wrap(screen, STYLE_DIM, 2,
                "XLA plans a function's activations, gradients and scratch into one block, which "
                "counts as temporary. It cannot be split by bucket, layer or phase.");
}
