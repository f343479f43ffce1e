/* The models by the user's names, and the peak by module. */
#include "report/analysis/usage/modules.h"

#include <inttypes.h>

#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define MOST_MODELS 6
#define PATH_WIDTH 36
#define BUCKET_COLUMNS 3
#define COLUMN_WIDTH 11

static void text_model(struct screen *screen, const struct model_bytes *entry)
{
    const struct listed_model *model = entry->model;
    screen_put(screen, STYLE_BOLD, "  %s", model->name);
    AUTO_FREE char *trained = model->trained == model->parameters ? xstrdup("all trainable")
                              : model->trained ? xasprintf("%s trainable", COUNT(model->trained))
                                               : xstrdup("frozen");
    AUTO_FREE char *place = entry->weights ? xasprintf("%s of weights%s", SIZE(entry->weights),
                                                       model->is_sharded ? " here" : "")
                                           : xstrdup("not on a GPU");
    screen_wrap(screen, STYLE_PLAIN, 4, ": %s, %s parameter%s, %s%s%s, %s", model->class_name,
                COUNT(model->parameters), PLURAL(model->parameters), trained,
                model->is_quantized ? ", quantized" : "", model->is_sharded ? ", sharded" : "",
                place);
}

static void text_models(struct screen *screen, const struct module_usage *usage)
{
    screen_heading(screen, "MODELS");
    screen_newline(screen);
    for (size_t i = 0; i < usage->models.count && i < MOST_MODELS; i++)
        text_model(screen, &usage->models.items[i]);
    if (usage->models.count > MOST_MODELS)
        screen_line(screen, STYLE_DIM, "  and %s more", COUNT(usage->models.count - MOST_MODELS));
}

static void text_row(struct screen *screen, const char *label, const struct module_bytes *held,
                     const enum bucket *order, struct unit unit)
{
    screen_pad(screen, 2);
    screen_cell(screen, STYLE_PLAIN, PATH_WIDTH, label);
    screen_amount(screen, STYLE_PLAIN, COLUMN_WIDTH - 2, unit, held->bytes);
    for (int i = 0; i < BUCKET_COLUMNS; i++) {
        if (held->buckets[order[i]])
            screen_amount(screen, STYLE_PLAIN, COLUMN_WIDTH, unit, held->buckets[order[i]]);
        else
            screen_put(screen, STYLE_DIM, "%*s", COLUMN_WIDTH, "-");
    }
    screen_newline(screen);
}

void text_modules(struct screen *screen, const struct device_report *device)
{
    const struct module_usage *usage = device->modules;
    if (usage && usage->models.count)
        text_models(screen, usage);
    if (!usage || !usage->rows.count || !usage->rows.items[0].is_telling)
        return;
    const struct level_mark *peak = &device->usage->peak.mark;
    struct unit unit = unit_for(peak->allocated);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(peak->buckets, order);
    screen_heading(screen, "%-*s%*s", PATH_WIDTH + 2, "MODULES AT THE PEAK", COLUMN_WIDTH - 2,
                   unit.name);
    for (int i = 0; i < BUCKET_COLUMNS; i++)
        screen_put(screen, STYLE_BUCKET + (int)order[i], " %*.*s", COLUMN_WIDTH - 1,
                   COLUMN_WIDTH - 1, bucket_name(order[i]));
    screen_newline(screen);
    ARRAY_FOREACH (row, &usage->rows) {
        AUTO_FREE char *label =
            row->modules > 1 ? xasprintf("%s x%" PRIu32, row->path, row->modules) : NULL;
        if (row->is_telling)
            text_row(screen, label ?: row->path, &row->held, order, unit);
    }
    if (usage->outside.bytes)
        text_row(screen, "(in no module)", &usage->outside, order, unit);
    if (usage->is_estimated)
        screen_line(screen, STYLE_DIM, "  Which weights of one size had gradients is estimated.");
}
