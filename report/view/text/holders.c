/* Who holds the memory, by the program's own variables. */
#include "report/analysis/usage/holders.h"

#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define MOST_ROWS 8
#define SMALLEST_SHARE 200
#define PATH_WIDTH 33

static struct phrase phrase_scope(const struct holder *holder)
{
    struct phrase phrase = {""};
    if (*holder->scope.function)
        snprintf(phrase.text, sizeof phrase.text, "%.100s()", holder->scope.function);
    return phrase;
}

void text_holder(struct screen *screen, int indent, const struct holder *holder)
{
    if (!holder->path || !*holder->scope.function)
        return;
    screen_pad(screen, indent);
    screen_wrap(screen, STYLE_PLAIN, indent, "held in %s, %s: %s", holder->scope.short_file,
                phrase_scope(holder).text, holder->path);
}

static void text_row(struct screen *screen, const struct holder *row, struct unit unit)
{
    const struct listed_holder *listed = row->listed;
    screen_pad(screen, 2);
    screen_cell(screen, STYLE_PLAIN, PATH_WIDTH, row->path);
    screen_amount(screen, STYLE_PLAIN, 9, unit, row->bytes);
    screen_put(screen, STYLE_PLAIN, "%8s", COUNT(row->tensors));
    if (row->will_reach > row->bytes)
        screen_put(screen, STYLE_WARNING, "  will reach %s", SIZE(row->will_reach));
    else if (*row->scope.function || *listed->type)
        screen_put(screen, STYLE_DIM, "  %s%s%s",
                   2 * listed->graph_bytes > listed->bytes ? "graph" : listed->type,
                   *row->scope.function ? " in " : "", phrase_scope(row).text);
    screen_newline(screen);
}

void text_holder_table(struct screen *screen, const struct holder_usage *usage)
{
    if (!usage || !usage->rows.count)
        return;
    const struct sighting *shown = usage->shown;
    const struct holder *rows = usage->rows.items;
    struct unit unit = unit_for(rows[0].bytes);
    AUTO_FREE char *title = xasprintf("HOLDERS, %s", phrase_sighting(shown).text);
    screen_heading(screen, "%-*s%*s%8s", PATH_WIDTH + 7, title, 4, unit.name, "tensors");
    screen_newline(screen);
    size_t count = 0;
    for (; count < MIN(usage->rows.count, MOST_ROWS) &&
           rows[count].bytes >= rows[0].bytes / SMALLEST_SHARE;
         count++)
        text_row(screen, &rows[count], unit);
    if (count < usage->rows.count)
        screen_line(screen, STYLE_DIM, "  and %s smaller", COUNT(usage->rows.count - count));
    if (shown->census->search == SEARCH_PARTIAL)
        screen_line(screen, STYLE_WARNING,
                    "  Partial: the census stopped at its budget, after %s objects.",
                    COUNT(shown->census->objects));
}

void text_holders(struct screen *screen, const struct device_report *device)
{
    text_holder_table(screen, device->holders);
}
