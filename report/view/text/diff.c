#include "report/base/size.h"
#include "report/view/diff_views.h"
#include "report/view/wording.h"

#define SITES_SHOWN 10
#define INNER_SITES_SHOWN 3
#define NAME_WIDTH 26
#define FIGURE_WIDTH 9
/* A change below this share of the largest is not worth a row. */
#define SMALLEST_SHARE 200

static const char *const side_names[SIDES] = {"before", "after"};

static void text_side(struct screen *screen, const struct device_report *device, enum side side,
                      bool among_many)
{
    const struct run_info *run = &device->source->run;
    screen_put(screen, STYLE_BOLD, "%-7s", side_names[side]);
    screen_put(screen, STYLE_PLAIN, "%s", run->path);
    if (among_many)
        screen_put(screen, STYLE_PLAIN, ", GPU %d", device->info->index);
    screen_line(screen, STYLE_DIM, "  %s", run->command);
    screen_put(screen, STYLE_PLAIN, "       peaks in %s", WHEN(&device->usage->peak.mark));
    screen_line(screen, STYLE_WARNING, "%s%s%s%s", run->simulated_gpu[0] ? "  SIMULATED" : "",
                run->doubts.count ? ", IN DOUBT" : "",
                device->model.totals.failures ? "  RAN OUT OF MEMORY" : "",
                run->complete && !run->cut ? ""
                : run->gave_up             ? "  TRACER GAVE UP"
                : run->running             ? "  RUNNING"
                                           : "  CUT SHORT");
}

static void text_figures(struct screen *screen, struct unit unit, uint64_t before, uint64_t after)
{
    screen_pad(screen, NAME_WIDTH);
    screen_amount(screen, STYLE_PLAIN, FIGURE_WIDTH, unit, before);
    screen_amount(screen, STYLE_PLAIN, FIGURE_WIDTH, unit, after);
    screen_difference(screen, FIGURE_WIDTH, unit, after, before);
}

static void text_columns(struct screen *screen, const char *title, struct unit unit)
{
    screen_heading(screen, "%s, %s", title, unit.name);
    screen_pad(screen, NAME_WIDTH);
    screen_put(screen, STYLE_BOLD, "%*s%*s%*s", FIGURE_WIDTH, side_names[BEFORE], FIGURE_WIDTH,
               side_names[AFTER], FIGURE_WIDTH, "change");
}

static void text_total(struct screen *screen, const char *name, struct unit unit, uint64_t before,
                       uint64_t after)
{
    screen_put(screen, STYLE_PLAIN, "  %s", name);
    text_figures(screen, unit, before, after);
    if (before && before != after)
        screen_put(screen, after < before ? STYLE_GOOD : STYLE_BAD, "  %+.1f%%",
                   100 * ((double)after / (double)before - 1));
    screen_newline(screen);
}

static void text_bucket_changes(struct screen *screen, const struct usage *before,
                                const struct usage *after, struct unit unit)
{
    uint64_t changes[BUCKET_COUNT];
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        changes[bucket] =
            distance(before->peak.mark.buckets[bucket], after->peak.mark.buckets[bucket]);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(changes, order);
    text_columns(screen, "AT THE PEAK", unit);
    screen_line(screen, STYLE_BOLD, "  change in its highest");
    for (int i = 0; i < BUCKET_COUNT; i++) {
        enum bucket bucket = order[i];
        if (!before->bucket_peaks[bucket] && !after->bucket_peaks[bucket])
            continue;
        screen_put(screen, STYLE_BUCKET + (int)bucket, "  %s", bucket_name(bucket));
        text_figures(screen, unit, before->peak.mark.buckets[bucket],
                     after->peak.mark.buckets[bucket]);
        screen_difference(screen, FIGURE_WIDTH + 2, unit, after->bucket_peaks[bucket],
                          before->bucket_peaks[bucket]);
        screen_newline(screen);
    }
}

static void text_site_change(struct screen *screen, const struct site_change *site,
                             struct unit unit)
{
    const struct code_line *at = &site->at[site_side(site)];
    screen_pad(screen, 2);
    screen_cell(screen, STYLE_PLAIN, NAME_WIDTH - 2, LINE(at));
    text_figures(screen, unit, site->bytes[BEFORE], site->bytes[AFTER]);
    screen_put(screen, STYLE_BUCKET + (int)site->main_bucket, "  %s",
               bucket_name(site->main_bucket));
    if (!site->exists[BEFORE] || !site->exists[AFTER])
        screen_put(screen, STYLE_DIM, site->exists[AFTER] ? ", new" : ", gone");
    else if (site->at[BEFORE].line != at->line)
        screen_put(screen, STYLE_DIM, ", was :%u", site->at[BEFORE].line);
    screen_newline(screen);
    if (at->text[0] && !at->text_is_newer)
        screen_line(screen, STYLE_CODE, "    %s", at->text);
}

static uint64_t change_of(const struct site_change *site)
{
    return distance(site->bytes[BEFORE], site->bytes[AFTER]);
}

static void text_site_changes(struct screen *screen, const struct diff *diff, struct unit unit)
{
    text_columns(screen, "YOUR LINES", unit);
    screen_line(screen, STYLE_BOLD, "  mostly");
    if (!diff->sites.count || !change_of(diff->sites.items)) {
        screen_line(screen, STYLE_PLAIN, "  Every line holds the same at both peaks.");
        return;
    }
    uint64_t too_small = change_of(diff->sites.items) / SMALLEST_SHARE;
    for (size_t i = 0; i < diff->sites.count && i < SITES_SHOWN; i++) {
        const struct site_change *site = &diff->sites.items[i];
        if (change_of(site) <= too_small)
            break;
        text_site_change(screen, site, unit);
        for (size_t j = 0; j < site->inner.count && j < INNER_SITES_SHOWN; j++) {
            const struct site_change *inner = &site->inner.items[j];
            if (change_of(inner) <= too_small)
                break;
            screen_pad(screen, 4);
            screen_cell(screen, STYLE_DIM, NAME_WIDTH - 4, inner->at[site_side(inner)].function);
            text_figures(screen, unit, inner->bytes[BEFORE], inner->bytes[AFTER]);
            screen_line(screen, STYLE_BUCKET + (int)inner->main_bucket, "  %s",
                        bucket_name(inner->main_bucket));
        }
    }
}

static void text_finding_changes(struct screen *screen, const struct diff *diff)
{
    if (!diff->only[BEFORE].count && !diff->only[AFTER].count)
        return;
    screen_heading(screen, "FINDINGS");
    screen_newline(screen);
    for (enum side side = BEFORE; side < SIDES; side++) {
        ARRAY_FOREACH (finding, &diff->only[side]) {
            screen_put(screen, side == AFTER ? STYLE_BAD : STYLE_GOOD, "  %-5s",
                       side == AFTER ? "new" : "gone");
            screen_line(screen, STYLE_PLAIN, "%s, %s%s, at %s", (*finding)->kind,
                        SIZE((*finding)->bytes), (*finding)->estimated ? " (estimated)" : "",
                        LINE(&(*finding)->location.at));
        }
    }
}

void text_diff(struct screen *screen, const struct diff *diff, bool among_many)
{
    for (enum side side = BEFORE; side < SIDES; side++)
        text_side(screen, diff->devices[side], side, among_many);
    if (among_many)
        screen_line(screen, STYLE_DIM, "Each is its run's worst GPU; --rank and --device choose.");
    const struct totals *before = &diff->devices[BEFORE]->model.totals;
    const struct totals *after = &diff->devices[AFTER]->model.totals;
    struct unit unit =
        unit_for(before->reserved.bytes > after->reserved.bytes ? before->reserved.bytes
                                                                : after->reserved.bytes);
    text_columns(screen, "PEAK", unit);
    screen_newline(screen);
    text_total(screen, "allocated", unit, before->allocated.bytes, after->allocated.bytes);
    text_total(screen, "reserved", unit, before->reserved.bytes, after->reserved.bytes);
    text_finding_changes(screen, diff);
    text_bucket_changes(screen, diff->devices[BEFORE]->usage, diff->devices[AFTER]->usage, unit);
    text_site_changes(screen, diff, unit);
}
