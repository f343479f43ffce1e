#include "report/view/text/text.h"

#include "report/analysis/theory/description.h"
#include "report/base/size.h"
#include "report/view/wording.h"

#define BAR_WIDTH 30

static void text_buckets_estimated(struct screen *screen, const struct estimate *estimate)
{
    bool refined = estimate->job.formula == FORMULA_REFINED;
    struct unit unit = unit_for(estimate->total);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(estimate->buckets, order);
    screen_heading(screen, "%-16s%10s%10s", refined ? "LIVE AT THE PEAK" : "BUCKETS", unit.name,
                   refined ? "highest" : "");
    screen_newline(screen);
    uint64_t largest = estimate->buckets[order[0]];
    for (int i = 0; i < BUCKET_COUNT; i++) {
        enum bucket bucket = order[i];
        if (!estimate->largest[bucket])
            continue;
        screen_put(screen, STYLE_BUCKET + (int)bucket, "  %-14s", bucket_name(bucket));
        screen_amount(screen, STYLE_PLAIN, 10, unit, estimate->buckets[bucket]);
        if (refined)
            screen_amount(screen, STYLE_DIM, 10, unit, estimate->largest[bucket]);
        if (bucket == BUCKET_OTHER && !estimate->simulated_gpu) {
            screen_put(screen, STYLE_DIM, "  the allocator's rounding");
        } else if (estimate->buckets[bucket] >= largest / BAR_WIDTH) {
            screen_put(screen, STYLE_PLAIN, "  ");
            screen_bar(screen, STYLE_BUCKET + (int)bucket, BAR_WIDTH, estimate->buckets[bucket],
                       largest);
        }
        screen_newline(screen);
    }
    screen_put(screen, STYLE_BOLD, "  %-14s", "total");
    screen_amount(screen, STYLE_BOLD, 10, unit, estimate->total);
    screen_newline(screen);
}

static void text_phases(struct screen *screen, const struct estimate *estimate)
{
    if (!estimate->phase_peak[PHASE_BACKWARD])
        return;
    screen_line(screen, STYLE_PLAIN, "Peaks: forward %s, backward %s, optimizer %s.",
                SIZE(estimate->phase_peak[PHASE_FORWARD]),
                SIZE(estimate->phase_peak[PHASE_BACKWARD]),
                SIZE(estimate->phase_peak[PHASE_OPTIMIZER]));
}

void text_estimate(struct screen *screen, const struct estimate *estimate)
{
    AUTO_FREE char *job = describe_estimate(estimate);
    screen_put(screen, STYLE_BOLD, "ESTIMATED PEAK %s", SIZE(estimate->total));
    if (estimate->peak_phase != PHASE_COUNT)
        screen_put(screen, STYLE_PLAIN, " in %s", phase_name(estimate->peak_phase));
    if (estimate->simulated_gpu)
        screen_line(screen, STYLE_PLAIN, ", by a run on a simulated %s", estimate->simulated_gpu);
    else
        screen_line(screen, STYLE_PLAIN, ", by the %s formula",
                    formula_names[estimate->job.formula]);
    screen_wrap(screen, STYLE_PLAIN, 0, "%s.", job);
    text_buckets_estimated(screen, estimate);
    screen_newline(screen);
    screen_put(screen, STYLE_PLAIN, "Parameters: %s", COUNT(estimate->parameters));
    if (estimate->job.lora_rank && estimate->trained)
        screen_put(screen, STYLE_PLAIN, ", and %s trained in adapters", COUNT(estimate->trained));
    screen_line(screen, STYLE_PLAIN, ".");
    text_phases(screen, estimate);
    if (estimate->kv_cache)
        screen_line(screen, STYLE_PLAIN, "The KV cache, %s, is among the activations.",
                    SIZE(estimate->kv_cache));
    if (estimate->host)
        screen_line(screen, STYLE_PLAIN, "The optimizer's state takes %s of host memory.",
                    SIZE(estimate->host));
    screen_wrap(
        screen, STYLE_PLAIN, 0,
        "With %s for CUDA's context the GPU needs %s, and more for what the allocator caches.",
        SIZE(estimate->context), SIZE(estimate->total_with_context));
    ARRAY_FOREACH (note, &estimate->notes)
        screen_wrap(screen, STYLE_WARNING, 0, "%s", *note);
}
