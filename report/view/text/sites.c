/* The lines that hold the memory, and why their blocks got their buckets. */
#include <string.h>

#include "report/analysis/usage/explanation.h"
#include "report/base/size.h"
#include "report/read/shape_text.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define SITES_SHOWN 8
#define INNER_SITES_SHOWN 3
#define REASONS_SHOWN 30
#define LINE_WIDTH 27

/* Below this share of its line, a library's line is not worth a row. */
#define SMALLEST_INNER_SHARE 20

static void text_code(struct screen *screen, const struct code_line *line)
{
    if (line->text[0])
        screen_put(screen, STYLE_CODE, " %s%s", line->text_is_newer ? "(edited?) " : "",
                   line->text);
    else if (line->line)
        screen_put(screen, STYLE_DIM, " in %s", line->function);
    screen_newline(screen);
}

void text_location(struct screen *screen, int indent, const struct location *location)
{
    const struct code_line *lines[] = {&location->at, &location->inner};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        if (!lines[i]->file[0])
            continue;
        screen_pad(screen, indent);
        screen_put(screen, i ? STYLE_PLAIN : STYLE_BOLD, "%s%s ", i ? "via " : "", LINE(lines[i]));
        text_code(screen, lines[i]);
    }
}

void text_paste(struct screen *screen, int indent, const char *line)
{
    /* A break or a cut would spoil it, so it alone may pass the screen's edge. */
    struct screen wide = *screen;
    wide.width = INT32_MAX;
    screen_pad(&wide, indent + screen_width_of(line) > screen->width ? 0 : indent);
    screen_line(&wide, STYLE_CODE, "%s", line);
    screen->column = 0;
}

static void text_site(struct screen *screen, const struct site *site, int indent, struct unit unit)
{
    screen_pad(screen, indent);
    struct phrase place = phrase_line(&site->at);
    const char *shown = place.text;
    /* Whole folders go before any part of the file's name does. */
    while (screen_width_of(shown) > LINE_WIDTH - indent && strpbrk(shown, "/\\"))
        shown = strpbrk(shown, "/\\") + 1;
    screen_cell(screen, indent > 2 ? STYLE_DIM : STYLE_PLAIN, LINE_WIDTH - indent, shown);
    screen_amount(screen, STYLE_PLAIN, 8, unit, site->share.bytes);
    screen_put(screen, STYLE_BUCKET + (int)site->share.main_bucket, " %-10s",
               bucket_name(site->share.main_bucket));
    text_code(screen, &site->at);
}

void text_site_rows(struct screen *screen, const site_list *sites, size_t most, struct unit unit)
{
    for (size_t i = 0; i < sites->count && i < most; i++) {
        const struct site *site = &sites->items[i];
        text_site(screen, site, 2, unit);
        for (size_t j = 0; j < site->inner.count && j < INNER_SITES_SHOWN; j++)
            if (site->inner.items[j].share.bytes >= site->share.bytes / SMALLEST_INNER_SHARE)
                text_site(screen, &site->inner.items[j], 4, unit);
    }
}

void text_sites(struct screen *screen, const struct device_report *device)
{
    const site_list *sites = &device->breakdown->sites;
    if (!sites->count)
        return;
    struct unit unit = unit_for(device->usage->peak.mark.allocated);
    screen_heading(screen, "%-*s%8s mostly", LINE_WIDTH, "YOUR LINES AT THE PEAK", unit.name);
    screen_newline(screen);
    text_site_rows(screen, sites, SITES_SHOWN, unit);
}

static void text_reason(struct screen *screen, const struct device_report *device,
                        const struct reason *reason)
{
    enum bucket bucket = verdict_bucket(reason->verdict);
    screen_newline(screen);
    screen_put(screen, STYLE_BOLD, "  %s ", LINE(&reason->at));
    text_code(screen, &reason->at);
    screen_put(screen, STYLE_BUCKET + (int)bucket, "    %s: ", bucket_name(bucket));
    screen_wrap(screen, STYLE_PLAIN, 4, "%s (%s).", reason->text,
                reason->is_observed ? "observed" : "inferred");
    screen_pad(screen, 4);
    screen_wrap(screen, STYLE_DIM, 4, "%s allocation%s%s%s, %s in all; the largest is %s, in %s.",
                COUNT(reason->allocations), PLURAL(reason->allocations),
                reason->operator_name[0] ? " by " : "", reason->operator_name, SIZE(reason->bytes),
                SHAPE(device->catalog, reason->largest_shape), phase_name(reason->phase));
}

void text_explanation(struct screen *screen, const struct device_report *device)
{
    const struct explanation *explanation = device->explanation;
    screen_heading(screen, "WHY, on GPU %d: %s", device->info->index, device->request->why);
    screen_newline(screen);
    if (!explanation->reasons.count)
        screen_line(screen, STYLE_PLAIN,
                    "  No allocation has that in its stack. Give FILE or FILE:LINE.");
    for (size_t i = 0; i < explanation->reasons.count && i < REASONS_SHOWN; i++)
        text_reason(screen, device, &explanation->reasons.items[i]);
    if (explanation->reasons.count > REASONS_SHOWN)
        screen_line(screen, STYLE_DIM, "  %zu smaller ones are in --json.",
                    explanation->reasons.count - REASONS_SHOWN);
}
