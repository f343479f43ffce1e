/* The peak by size class, and the forward pass by kind of layer, module class and operator. */
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define BUCKET_COLUMNS 4
#define NARROWEST_COLUMN 9
#define FORWARD_ROWS 6

static int column_width(const char *title)
{
    int width = screen_width_of(title) + 1;
    return width > NARROWEST_COLUMN ? width : NARROWEST_COLUMN;
}

static void text_size_class(struct screen *screen, const struct size_class *size_class,
                            const enum bucket *order, int columns, struct unit unit)
{
    screen_put(screen, STYLE_PLAIN, "  %-13s%7s", size_class->name,
               COUNT(size_class->share.blocks));
    uint64_t rest = size_class->share.bytes;
    for (int i = 0; i <= columns; i++) {
        uint64_t bytes = i < columns ? size_class->share.buckets[order[i]] : rest;
        int width = column_width(i < columns ? bucket_name(order[i]) : "rest");
        if (bytes)
            screen_amount(screen, STYLE_PLAIN, width, unit, bytes);
        else
            screen_put(screen, STYLE_DIM, "%*s", width, "-");
        rest -= bytes;
    }
    screen_newline(screen);
}

void text_size_classes(struct screen *screen, const struct device_report *device)
{
    const struct level_mark *peak = &device->usage->peak.mark;
    if (!peak->allocated)
        return;
    struct unit unit = unit_for(peak->allocated);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(peak->buckets, order);
    screen_heading(screen, "SIZE CLASSES AT THE PEAK, in %s", unit.name);
    screen_newline(screen);
    screen_put(screen, STYLE_DIM, "  %-13s%7s", "block size", "blocks");
    int columns = 0;
    for (; columns < BUCKET_COLUMNS && peak->buckets[order[columns]]; columns++)
        screen_put(screen, STYLE_BUCKET + (int)order[columns], "%*s",
                   column_width(bucket_name(order[columns])), bucket_name(order[columns]));
    screen_line(screen, STYLE_DIM, "%*s", NARROWEST_COLUMN, "rest");
    for (int i = 0; i < SIZE_CLASS_COUNT; i++)
        if (device->breakdown->size_classes[i].share.blocks)
            text_size_class(screen, &device->breakdown->size_classes[i], order, columns, unit);
}

void text_forward(struct screen *screen, const struct device_report *device)
{
    const struct breakdown *breakdown = device->breakdown;
    const struct {
        const char *title;
        const share_list *shares;
        int width;
    } lists[] = {
        {"layer", &breakdown->by_layer_kind, 9},
        {"module class", &breakdown->by_module, 19},
        {"operator", &breakdown->by_operator, 20},
    };
    if (!breakdown->by_operator.count)
        return;
    struct unit unit = unit_for(breakdown->forward->mark.allocated);
    screen_heading(screen, "WHAT FORWARD KEEPS, in %s", unit.name);
    screen_line(screen, STYLE_DIM, " (activations, weight casts and outputs)");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        screen_put(screen, STYLE_DIM, "  %-*s", i + 1 < COUNT_OF(lists) ? lists[i].width + 8 : 0,
                   lists[i].title);
    screen_newline(screen);
    for (size_t row = 0; row < FORWARD_ROWS; row++) {
        int column = 2;
        for (size_t i = 0; i < COUNT_OF(lists); column += lists[i++].width + 10) {
            if (row >= lists[i].shares->count)
                continue;
            screen_pad(screen, column);
            screen_cell(screen, STYLE_PLAIN, lists[i].width, lists[i].shares->items[row].name);
            screen_amount(screen, STYLE_PLAIN, 8, unit, lists[i].shares->items[row].bytes);
        }
        if (screen->column)
            screen_newline(screen);
    }
}
