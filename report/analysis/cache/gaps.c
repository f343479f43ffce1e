/* Why free memory on the stream at work goes unused: outgrown, pinned, or left by loading. */
#include <inttypes.h>

#include "report/analysis/cache/clinic.h"

#define LEAST_GROWTHS 2
/* From this much of the device on, even passing gaps stand in the way. */
#define FULL_PERCENT 80

static const struct segment_growth *growth_of(const struct clinic *clinic, uint32_t stack)
{
    static const struct segment_growth none;
    return stack < clinic->symptoms->growth.count ? &clinic->symptoms->growth.items[stack] : &none;
}

void find_growing_stack(struct clinic *clinic)
{
    for (uint32_t stack = 0; stack < clinic->symptoms->growth.count; stack++) {
        const struct segment_growth *growth = growth_of(clinic, stack);
        if (growth->times >= LEAST_GROWTHS &&
            (!clinic->grows || growth->bytes > growth_of(clinic, clinic->growing_stack)->bytes)) {
            clinic->grows = true;
            clinic->growing_stack = stack;
        }
    }
}

/* In a run whose sizes grow, old segments are cut up for smaller tensors. That is no fault of
 * those tensors, unless they live long and the segment was never outgrown. */
static bool is_outgrown(const struct clinic *clinic, const struct map_segment *segment,
                        const struct map_block *gap)
{
    const struct segment_growth *growth = growth_of(clinic, segment->range.tag);
    if (!clinic->grows || segment->small || segment->range.expandable)
        return false;
    return gap->part == PART_EMPTY || (gap->step && gap->step + 1 >= clinic->account->mark.step) ||
           (growth->times && segment->range.end - segment->range.start < growth->largest);
}

static bool was_left_by_loading(const struct clinic *clinic, const struct map_segment *segment)
{
    const struct ranges *unused = &clinic->symptoms->unused;
    size_t at = ranges_after(unused, segment->range.start);
    return at < unused->count && unused->items[at].start < segment->range.end &&
           !clinic->cache->fatal;
}

/* Free bytes that blocks pin, and the sizes of those blocks. */
struct pins {
    struct blame gaps, blocks;
};

static void add_pin(struct pins *pins, const struct map_block *gap, uint64_t bytes)
{
    if (pins->blocks.last_block != gap->allocated_at)
        blame_block(&pins->blocks, gap, gap->held_bytes);
    blame_block(&pins->gaps, gap, bytes);
}

/* Gaps beside a step's own blocks close again, and harm only where memory is short. So do all gaps
 * at a peak that holds little more than the tensors once needed. */
static bool strands(const struct clinic *clinic, const struct account *account,
                    const struct map_block *gap)
{
    const struct device_report *device = clinic->device;
    uint64_t reserved = account->mark.reserved, total = device->info->total_bytes;
    if (clinic->cache->fatal || !device->model.steps)
        return true;
    if (!matters(less_or_zero(reserved, device->model.totals.allocated.bytes), reserved,
                 OTHER_SHARE))
        return false;
    return gap->step < account->mark.step || gap->bucket == BUCKET_PARAMETER ||
           gap->bucket == BUCKET_OPTIMIZER || gap->bucket == BUCKET_OTHER ||
           clinic->cache->flushes.count ||
           (total && reserved + clinic->cache->what_if.outside >= total / 100 * FULL_PERCENT);
}

/* Returns the bytes that are outgrown, and adds the other gaps to `pins`. */
static uint64_t sort_gaps(const struct clinic *clinic, const struct account *account,
                          struct pins *pins)
{
    uint64_t outgrown = 0;
    ARRAY_FOREACH (segment, &account->map.segments) {
        for (size_t i = 0; i < segment->block_count; i++) {
            const struct map_block *gap = &account->map.blocks.items[segment->first_block + i];
            if ((gap->part != PART_PINNED && gap->part != PART_EMPTY) ||
                was_left_by_loading(clinic, segment))
                continue;
            if (is_outgrown(clinic, segment, gap))
                outgrown += gap->bytes;
            else if (gap->part == PART_PINNED && strands(clinic, account, gap))
                add_pin(pins, gap, gap->bytes);
        }
    }
    return outgrown;
}

/* A batch that was fetched just before the first step is not what pins a segment for good. */
static void sort_leftovers(const struct clinic *clinic, struct pins *pins, struct blame *idle)
{
    const struct memory_map *loaded = &clinic->symptoms->loaded;
    const struct map_segment *segment = loaded->segments.items;
    if (clinic->cache->fatal || clinic->device->model.steps < 2)
        return;
    ARRAY_FOREACH (unused, &clinic->symptoms->unused) {
        const struct map_block *gap = &loaded->blocks.items[unused->tag];
        while (segment->first_block + segment->block_count <= unused->tag)
            segment++;
        if (gap->part == PART_EMPTY || gap->bucket == BUCKET_INPUT)
            blame_stack(idle, segment->range.tag, unused->end - unused->start);
        else
            add_pin(pins, gap, unused->end - unused->start);
    }
}

static void report_growth(const struct clinic *clinic, uint64_t bytes)
{
    const struct segment_growth *growth = growth_of(clinic, clinic->growing_stack);
    struct finding *finding =
        finding_add(clinic->device, "growing_sizes", bytes, clinic->growing_stack);
    finding->summary = xasprintf("This line's requests outgrew their segments %" PRIu32
                                 " times, up to %s. The older segments are too small to reuse.",
                                 growth->times, SIZE(growth->largest));
    clinic_advise(clinic, finding,
                  "Run the longest batch first, or pad batches to a few fixed sizes.");
}

static void report_pins(const struct clinic *clinic, struct pins *pins, bool raise)
{
    struct share worst = clinic_worst(clinic, &pins->gaps);
    (void)clinic_worst(clinic, &pins->blocks);
    if (!raise)
        return;
    struct finding *finding =
        finding_add(clinic->device, "fragmentation", pins->gaps.bytes, worst.stack);
    finding->summary =
        xasprintf("Live blocks of %s in all keep these free bytes from being released or joined. "
                  "This line made %" PRIu64 " of them, pinning %s.",
                  SIZE(pins->blocks.bytes), worst.blocks, SIZE(worst.bytes));
    clinic_advise(clinic, finding,
                  "Allocate this before the large temporaries, keep it on the CPU, or call "
                  "torch.cuda.empty_cache() just before it.");
}

static void report_idle(const struct clinic *clinic, struct blame *idle)
{
    struct share worst = clinic_worst(clinic, idle);
    if (!matters(idle->bytes, clinic->account->mark.reserved, OTHER_SHARE))
        return;
    struct device_report *device = clinic->device;
    struct code_line first =
        location_of(device->source, device->origins, clinic->symptoms->first_step_stack).at;
    struct finding *finding = finding_add(device, "idle_cache", idle->bytes, worst.stack);
    finding->summary = xstrdup("Segments that this line reserved were left empty by loading, and "
                               "no step used them.");
    AUTO_FREE char *before = first.line ? xasprintf(", ahead of the loop around %s:%" PRIu32,
                                                    first.short_file, first.line)
                                        : xstrdup("");
    finding->advice = xasprintf("Call torch.cuda.empty_cache() once loading is done%s.", before);
}

void find_gaps(const struct clinic *clinic)
{
    const struct account *account = clinic->account, *end = &clinic->cache->at_step_end;
    /* With no steps to use the cache again, what is pinned at the end is stranded too. */
    if (!clinic->device->model.steps && !clinic->cache->fatal && !clinic->grows &&
        end->parts[PART_PINNED] > account->parts[PART_PINNED])
        account = end;
    struct pins pins = {0};
    struct blame idle = {0};
    uint64_t outgrown = sort_gaps(clinic, account, &pins);
    sort_leftovers(clinic, &pins, &idle);
    bool fatal = ended_run(clinic, CAUSE_FRAGMENTATION);
    if (matters(outgrown, account->mark.reserved, GAP_SHARE) ||
        (fatal && outgrown > pins.gaps.bytes))
        report_growth(clinic, outgrown);
    report_pins(clinic, &pins,
                matters(pins.gaps.bytes, account->mark.reserved, GAP_SHARE) ||
                    (fatal && pins.gaps.bytes && pins.gaps.bytes >= outgrown));
    report_idle(clinic, &idle);
}
