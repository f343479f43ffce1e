/* One layer's saved tensors under the textbook's terms: estimated, and in the report measured. */
#include <inttypes.h>

#include "report/analysis/theory/theory.h"
#include "report/base/size.h"
#include "report/view/text/text.h"

#define AMOUNT_WIDTH 9
#define LABEL_WIDTH (SCREEN_COLUMNS - 3 * AMOUNT_WIDTH)

static struct unit layer_unit(uint64_t bytes)
{
    return bytes < 4 * MIB ? (struct unit){"KiB", KIB, 1} : unit_for(bytes);
}

/* "pow > mul  fp32 [4,512,256] x2", cut where it would reach the figures. */
static void text_tensor(struct screen *screen, const struct compared_tensor *tensor)
{
    char shape[96] = "", label[256];
    size_t used = 0;
    for (int i = 0; i < tensor->extent.rank; i++)
        used +=
            (size_t)snprintf(shape + used, sizeof shape - used, "%c%" PRIu64 "%s", i ? ',' : '[',
                             tensor->extent.dims[i], i + 1 == tensor->extent.rank ? "]" : "");
    snprintf(label, sizeof label, "%.18s%s%.12s",
             tensor->operator_name[0] ? tensor->operator_name : "?", tensor->saved_by ? " > " : "",
             tensor->saved_by ?: "");
    screen_put(screen, STYLE_DIM, "    %-26s %s %s", label, dtype_name(tensor->dtype), shape);
    if (tensor->count > 1)
        screen_put(screen, STYLE_DIM, " x%" PRIu64, tensor->count);
}

static void text_tensor_bytes(struct screen *screen, int column, struct unit unit, uint64_t bytes)
{
    screen_pad(screen, column);
    screen_amount(screen, STYLE_DIM, column + AMOUNT_WIDTH - screen->column, unit, bytes);
    screen_newline(screen);
}

static void text_term(struct screen *screen, const struct estimate *estimate, enum term term,
                      struct unit unit)
{
    bool total = term == TERM_COUNT;
    int style = total ? STYLE_BOLD : STYLE_PLAIN;
    screen_put(screen, style, "  %-28s%s", total ? "the layer" : term_texts[term].title,
               total ? "" : term_texts[term].formula);
    screen_pad(screen, LABEL_WIDTH);
    screen_amount(screen, style, AMOUNT_WIDTH, unit,
                  total ? estimate->textbook_layer : estimate->textbook_terms[term]);
    screen_amount(screen, style, AMOUNT_WIDTH, unit,
                  total ? estimate->refined_layer : estimate->refined_terms[term]);
}

static void text_layer_heading(struct screen *screen, struct unit unit, bool measured)
{
    screen_heading(screen, "ONE LAYER'S ACTIVATIONS, %s", unit.name);
    screen_put(screen, STYLE_DIM, "  made by > saved by");
    screen_pad(screen, LABEL_WIDTH);
    screen_line(screen, STYLE_BOLD, "%9s%9s%s", "textbook", "refined", measured ? " measured" : "");
}

void text_estimated_layer(struct screen *screen, const struct estimate *estimate)
{
    struct unit unit = layer_unit(estimate->refined_layer);
    text_layer_heading(screen, unit, false);
    for (enum term term = 0; term <= TERM_COUNT; term++) {
        text_term(screen, estimate, term, unit);
        screen_newline(screen);
        ARRAY_FOREACH (saved, &estimate->saved) {
            if (saved->term != term)
                continue;
            text_tensor(screen,
                        &(struct compared_tensor){saved->made_by, saved->saved_by, term,
                                                  saved->dtype, saved->extent, 1, 0, false});
            text_tensor_bytes(screen, LABEL_WIDTH + AMOUNT_WIDTH, unit, saved->bytes);
        }
    }
}

static void text_measured_tensors(struct screen *screen, const struct layer_comparison *layer,
                                  enum term term, struct unit unit)
{
    ARRAY_FOREACH (tensor, &layer->tensors) {
        if (tensor->term != term)
            continue;
        text_tensor(screen, tensor);
        if (tensor->measured) {
            text_tensor_bytes(screen, LABEL_WIDTH + 2 * AMOUNT_WIDTH, unit, tensor->bytes);
        } else {
            screen_pad(screen, LABEL_WIDTH + 2 * AMOUNT_WIDTH);
            screen_line(screen, STYLE_WARNING, "%9s", "absent");
        }
    }
}

void text_theory(struct screen *screen, const struct device_report *device)
{
    if (!device->theory || !device->theory->layer.class_name)
        return;
    const struct estimate *estimate = &device->theory->estimate;
    const struct layer_comparison *layer = &device->theory->layer;
    struct unit unit = layer_unit(layer->measured);
    text_layer_heading(screen, unit, true);
    for (enum term term = 0; term < TERM_COUNT; term++) {
        text_term(screen, estimate, term, unit);
        screen_amount(screen, STYLE_PLAIN, AMOUNT_WIDTH, unit, layer->terms[term]);
        screen_newline(screen);
        text_measured_tensors(screen, layer, term, unit);
    }
    if (layer->terms[TERM_COUNT]) {
        screen_put(screen, STYLE_WARNING, "  in neither formula");
        text_tensor_bytes(screen, LABEL_WIDTH + 2 * AMOUNT_WIDTH, unit, layer->terms[TERM_COUNT]);
        text_measured_tensors(screen, layer, TERM_COUNT, unit);
    }
    text_term(screen, estimate, TERM_COUNT, unit);
    screen_amount(screen, STYLE_BOLD, AMOUNT_WIDTH, unit, layer->measured);
    screen_newline(screen);
    screen_pad(screen, 2);
    screen_wrap(screen, STYLE_PLAIN, 2,
                "%s %zu of %zu is %s from the textbook's figure; unexplained: %s.",
                layer->class_name, layer->number, layer->of, SIZE(layer->difference),
                SIZE(layer->unexplained));
}
