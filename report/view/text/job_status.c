#include "report/view/text/job_status.h"

#include <math.h>

#include "report/base/size.h"
#include "report/view/text/text.h"

#include "report/view/wording.h"

#define MOST_GPUS_SHOWN 16
#define GAUGE_WIDTH 30

static struct phrase phrase_growth(double bytes)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s%s",
             bytes >= 1    ? "+"
             : bytes <= -1 ? "-"
                           : "",
             SIZE((uint64_t)fabs(bytes)));
    return phrase;
}

/* '#' for allocated memory, and '-' for the rest of what is reserved. */
static void text_gauge(struct screen *screen, uint64_t allocated, uint64_t reserved, uint64_t total)
{
    int width = screen->width - screen->column - 3;
    width = MIN(width, GAUGE_WIDTH);
    if (total && width > 0) {
        screen_put(screen, STYLE_DIM, " [");
        for (int i = 0; i < width; i++) {
            double level = (i + 0.5) * (double)total / width;
            screen_put(screen, STYLE_PLAIN, "%c",
                       level < (double)allocated  ? '#'
                       : level < (double)reserved ? '-'
                                                  : ' ');
        }
        screen_put(screen, STYLE_DIM, "]");
    }
    screen_newline(screen);
}

static void text_gpus(struct screen *screen, const struct job_status *job, struct unit unit)
{
    screen_heading(screen, "%-17s%8s%10s%10s%13s", unit.name, "step", "allocated", "reserved",
                   "kept a step");
    screen_newline(screen);
    for (size_t i = 0; i < job->gpus.count && i < MOST_GPUS_SHOWN; i++) {
        const struct gpu_line *gpu = &job->gpus.items[i];
        screen_put(screen, STYLE_PLAIN, "%s %d, GPU %d", gpu->rank >= 0 ? "rank" : "pid",
                   gpu->rank >= 0 ? gpu->rank : gpu->pid, gpu->device);
        screen_pad(screen, 17);
        screen_put(screen, STYLE_PLAIN, "%8s", COUNT(gpu->step));
        screen_amount(screen, STYLE_PLAIN, 10, unit, gpu->allocated);
        screen_amount(screen, STYLE_PLAIN, 10, unit, gpu->reserved);
        screen_put(screen, STYLE_PLAIN, "%13s", phrase_growth(gpu->kept_growth).text);
        text_gauge(screen, gpu->allocated, gpu->reserved, gpu->total);
    }
    if (job->gpus.count > MOST_GPUS_SHOWN)
        screen_line(screen, STYLE_DIM, "and %zu more", job->gpus.count - MOST_GPUS_SHOWN);
}

static void text_now(struct screen *screen, const struct gpu_status *status)
{
    const struct device_info *info = status->device.info;
    const struct totals *totals = &status->device.model.totals;
    screen_heading(screen, "GPU %d, %s%s", info->index, totals->gaps ? "at least " : "",
                   WHEN(&status->now));
    screen_line(screen, STYLE_DIM, "  %s%s%s", info->name, info->total_bytes ? ", " : "",
                info->total_bytes ? SIZE(info->total_bytes) : "");
    screen_put(screen, STYLE_PLAIN, "  now   %10s allocated %10s reserved",
               SIZE(status->now.allocated), SIZE(status->now.reserved));
    text_gauge(screen, status->now.allocated, status->now.reserved, info->total_bytes);
    screen_put(screen, STYLE_PLAIN, "  %-6s%10s allocated %10s reserved",
               totals->gaps ? "lately" : "peak", SIZE(totals->allocated.bytes),
               SIZE(totals->reserved.bytes));
    text_gauge(screen, totals->allocated.bytes, totals->reserved.bytes, info->total_bytes);
    if (status->growth.steps > 1)
        screen_line(screen, status->growth.kept >= 1 ? STYLE_WARNING : STYLE_PLAIN,
                    "  growth a step: %s kept, %s reserved, over the last %u steps",
                    phrase_growth(status->growth.kept).text,
                    phrase_growth(status->growth.reserved).text, status->growth.steps);
    else
        screen_line(screen, STYLE_DIM, "  growth a step: not known before step 4");
    if (totals->failures)
        screen_line(screen, STYLE_BAD, "  OUT OF MEMORY %s time%s", COUNT(totals->failures),
                    PLURAL(totals->failures));
}

static void text_live_buckets(struct screen *screen, const struct gpu_status *status,
                              struct unit unit)
{
    const uint64_t *at_peak = status->peak.mark.buckets;
    screen_heading(screen, "BUCKETS, %-8s%8s%9s", unit.name, "now", "peak");
    screen_line(screen, STYLE_DIM, "  of %s; provisional", WHEN(&status->peak.mark));
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(at_peak, order);
    for (int i = 0; i < BUCKET_COUNT; i++) {
        int style = STYLE_BUCKET + (int)order[i];
        if (!at_peak[order[i]] && !status->now.buckets[order[i]])
            continue;
        screen_put(screen, style, "  %-15s", bucket_name(order[i]));
        screen_amount(screen, STYLE_PLAIN, 8, unit, status->now.buckets[order[i]]);
        screen_amount(screen, STYLE_PLAIN, 9, unit, at_peak[order[i]]);
        screen_pad(screen, screen->column + 2);
        screen_bar(screen, style, screen->width - screen->column, at_peak[order[i]],
                   at_peak[order[0]]);
        screen_newline(screen);
    }
}

void text_job_status(struct screen *screen, const struct job_status *job)
{
    const struct gpu_status *status = job->fullest;
    const struct run_info *run = &status->device.source->run;
    struct unit unit = unit_for(status->device.model.totals.reserved.bytes);
    screen_put(screen, STYLE_BOLD, "vramtrace: ");
    if (run->simulated_gpu[0])
        screen_put(screen, STYLE_WARNING, "SIMULATED ");
    if (run->rank >= 0)
        screen_put(screen, STYLE_PLAIN, "rank %d, ", run->rank);
    screen_line(screen, STYLE_PLAIN, "%s", run->command[0] ? run->command : run->path);
    if (job->gpus.count > 1)
        text_gpus(screen, job, unit);
    text_now(screen, status);
    text_live_buckets(screen, status, unit);
    text_holder_table(screen, status->device.holders);
    screen_heading(screen, "YOUR LINES AT THAT PEAK, in %s", unit.name);
    screen_newline(screen);
    text_site_rows(screen, &status->sites, status->sites.count, unit);
}

void text_job_status_line(struct screen *screen, const struct job_status *job)
{
    const struct gpu_status *status = job->fullest;
    const struct run_info *run = &status->device.source->run;
    if (run->rank >= 0)
        screen_put(screen, STYLE_PLAIN, "rank %d, ", run->rank);
    screen_put(screen, STYLE_PLAIN, "%sGPU %d, %s%s: %s allocated, %s reserved",
               run->simulated_gpu[0] ? "simulated " : "", status->device.info->index,
               status->device.model.totals.gaps ? "at least " : "", WHEN(&status->now),
               SIZE(status->now.allocated), SIZE(status->now.reserved));
    if (status->growth.steps > 1)
        screen_put(screen, STYLE_PLAIN, ", %s kept a step",
                   phrase_growth(status->growth.kept).text);
    screen_newline(screen);
}
