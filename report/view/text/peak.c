/* The peaks, and the buckets beside their theory. */
#include "report/analysis/cache/cache.h"
#include "report/analysis/device/device_memory.h"
#include "report/analysis/serving/serving.h"
#include "report/analysis/theory/theory.h"
#include "report/analysis/usage/breakdown.h"
#include "report/analysis/usage/xla.h"
#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define BAR_WIDTH 30

static void text_steps(struct screen *screen, const struct device_report *device)
{
    const struct usage *usage = device->usage;
    if (model_only_generates(&device->model)) {
        if (device->serving &&
            device->serving->stages[STAGE_PREFILL].peak == usage->peak.mark.allocated)
            screen_line(screen, STYLE_PLAIN,
                        "  That is prefill, which every request of that size pays.");
    } else if (usage->warm_up.allocated && usage->steady.allocated)
        screen_line(screen, STYLE_PLAIN,
                    "  Warm-up (step 1) peaks at %s; steady state at %s, in %s.",
                    SIZE(usage->warm_up.allocated), SIZE(usage->steady.allocated),
                    phase_name(usage->steady.phase));
    else if (device->model.steps == 1 && device->model.backward_passes &&
             !device->source->run.is_snapshot)
        screen_line(
            screen, STYLE_PLAIN,
            "  Only the warm-up step ran. Later ones start with its state and may need more.");
}

static void text_summary(struct screen *screen, const struct device_report *device)
{
    const struct breakdown *breakdown = device->breakdown;
    const struct level_mark *peak = &device->usage->peak.mark;
    if (breakdown->largest != BUCKET_OTHER) {
        screen_put(
            screen, STYLE_BUCKET + (int)breakdown->largest, "  %u%% is %s",
            (unsigned)(100.0 * (double)peak->buckets[breakdown->largest] / (double)peak->allocated +
                       0.5),
            bucket_name(breakdown->largest));
        if (breakdown->main_site && breakdown->main_site->at.line)
            screen_put(screen, STYLE_PLAIN, ", above all from %s", LINE(&breakdown->main_site->at));
        screen_line(screen, STYLE_PLAIN, ".");
    }
    if (!device->info->framework->name)
        return;
    const struct xla_usage *xla = device->xla;
    if (xla && xla->peak_without_tuning)
        screen_line(screen, STYLE_PLAIN,
                    "  That is autotuning, which tries kernels out. The rest peaks at %s.",
                    SIZE(xla->peak_without_tuning));
    if (xla)
        screen_put(screen, STYLE_PLAIN, "  %s of %s's pool is unused", SIZE(xla->unused),
                   device->info->framework->name);
    else
        screen_put(screen, STYLE_PLAIN, "  Bloat: %s unused at peak reserved",
                   SIZE(device->cache->at_peak.cached));
    if (device->memory && device->memory->parts.context_is_known)
        screen_put(screen, STYLE_PLAIN, "; %s outside the allocator",
                   SIZE(device->memory->outside));
    screen_line(screen, STYLE_PLAIN, ".");
}

/* Where the allocator's counters are far from what the GPU holds. */
static void text_residence(struct screen *screen, const struct device_report *device)
{
    const struct device_memory *memory = device->memory;
    const struct owner *outsider = memory ? main_outsider(memory) : NULL;
    if (outsider) {
        screen_put(screen, STYLE_WARNING, "  MOSTLY OUTSIDE ");
        screen_wrap(screen, STYLE_PLAIN, 2, "the allocator: of the process's %s, %s holds %s%s.",
                    SIZE(parts_process(&memory->parts)), outsider->taker.name,
                    SIZE(outsider->bytes),
                    outsider->is_pool ? " as a pool, whose tensors do not show" : "");
    }
    if (memory && memory->most_asleep) {
        screen_put(screen, STYLE_WARNING, "  ASLEEP ");
        screen_wrap(screen, STYLE_PLAIN, 2,
                    "These counters include up to %s with no pages on the GPU, %s at the peak.",
                    SIZE(memory->most_asleep), SIZE(device->usage->peak.mark.asleep));
    }
}

static void text_limits(struct screen *screen, const struct device_report *device)
{
    const struct totals *totals = &device->model.totals;
    if (!device->info->framework->name)
        screen_line(screen, STYLE_PLAIN,
                    "  No allocator showed its tensors, so these figures are of CUDA's own calls.");
    FOR_EACH_FRAMEWORK (other)
        if (other != device->info->framework && has_allocator(device->info, other))
            screen_line(screen, STYLE_PLAIN, "  %s has tensors here too: see --allocator %s.",
                        other->name, other->key);
    if (totals->gaps) {
        screen_put(screen, STYLE_WARNING, "  GAP ");
        screen_wrap(screen, STYLE_PLAIN, 2,
                    "The size cap dropped %s allocations from the middle of the run. The peaks are "
                    "exact; steps are numbered without those that were dropped.",
                    COUNT(totals->missing_allocations));
    }
    if (totals->corrections)
        screen_wrap(screen, STYLE_PLAIN, 2,
                    "  The allocator's own totals differed from its events %s time%s. The peaks "
                    "follow its totals, and what no event showed counts as other.",
                    COUNT(totals->corrections), PLURAL(totals->corrections));
}

void text_peak(struct screen *screen, const struct device_report *device)
{
    const struct model *model = &device->model;
    const struct totals *totals = &model->totals;
    const struct level_mark *peak = &device->usage->peak.mark;
    screen_heading(screen, "PEAK %s allocated, %s reserved", SIZE(totals->allocated.bytes),
                   SIZE(totals->reserved.bytes));
    if (model->steps)
        screen_put(screen, STYLE_PLAIN, ", in %s%s", WHEN(peak),
                   device->usage->peak_is_warm_up ? " (warm-up)" : "");
    screen_newline(screen);

    screen_put(screen, STYLE_PLAIN, "  GPU %d", device->info->index);
    if (device->info->name[0])
        screen_put(screen, STYLE_PLAIN, ", %s", device->info->name);
    if (device->info->total_bytes)
        screen_put(screen, STYLE_PLAIN, ", %s", SIZE(device->info->total_bytes));
    screen_wrap(screen, STYLE_PLAIN, 2, ": %s step%s, %s allocation%s%s.", COUNT(model->steps),
                PLURAL(model->steps), COUNT(totals->allocations), PLURAL(totals->allocations),
                totals->end_event - totals->first_event < model->events ? " in the chosen part"
                                                                        : "");
    text_steps(screen, device);
    if (peak->allocated)
        text_summary(screen, device);
    text_residence(screen, device);
    text_limits(screen, device);
}

static void text_bucket(struct screen *screen, const struct device_report *device,
                        enum bucket bucket, struct unit unit, uint64_t largest)
{
    uint64_t measured = device->usage->peak.mark.buckets[bucket];
    uint64_t highest = device->usage->bucket_peaks[bucket];
    const struct theory_line *line = &device->theory->line;
    uint64_t theory = (line->source ? line->at_peak : device->theory->buckets)[bucket];
    bool has_theory = line->source || device->theory->known[bucket];
    if (!highest && !theory)
        return;
    screen_put(screen, STYLE_BUCKET + (int)bucket, "  %-14s", bucket_name(bucket));
    screen_amount(screen, STYLE_PLAIN, 9, unit, measured);
    if (has_theory) {
        screen_amount(screen, STYLE_PLAIN, 9, unit, theory);
        screen_difference(screen, 9, unit, measured, theory);
    } else {
        screen_put(screen, STYLE_DIM, "%9s%9s", "-", "-");
    }
    screen_amount(screen, STYLE_DIM, 9, unit, highest);
    if (measured && measured >= largest / BAR_WIDTH) {
        screen_put(screen, STYLE_PLAIN, "  ");
        screen_bar(screen, STYLE_BUCKET + (int)bucket, screen->width - screen->column, measured,
                   largest);
    }
    screen_newline(screen);
}

void text_buckets(struct screen *screen, const struct device_report *device)
{
    const struct level_mark *peak = &device->usage->peak.mark;
    if (!peak->allocated)
        return;
    struct unit unit = unit_for(peak->allocated);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(peak->buckets, order);
    screen_heading(screen, "%-16s%9s%9s%9s%9s", "LIVE AT THE PEAK", unit.name, "theory", "diff",
                   "highest");
    screen_newline(screen);
    for (int i = 0; i < BUCKET_COUNT; i++)
        text_bucket(screen, device, order[i], unit, peak->buckets[order[0]]);
    const struct theory_line *line = &device->theory->line;
    if (line->source) {
        screen_put(screen, STYLE_BOLD, "  %-14s", "total");
        screen_amount(screen, STYLE_BOLD, 9, unit, peak->allocated);
        screen_amount(screen, STYLE_BOLD, 9, unit, line->total_at_peak);
        screen_difference(screen, 9, unit, peak->allocated, line->total_at_peak);
        screen_newline(screen);
    }
    if (line->difference) {
        screen_pad(screen, 2);
        screen_wrap(screen, STYLE_WARNING, 2, "%s", line->difference);
    }
    screen_pad(screen, 2);
    screen_wrap(screen, STYLE_DIM, 2, "%s", device->theory->caption);
}
