/* Why free memory on the stream at work goes unused: outgrown, pinned, or left by loading. */
#include "report/analysis/cache/cache.h"

#define LEAST_GROWTHS 2
/* From this much of the device on, even passing gaps stand in the way. */
#define FULL_PERCENT 80

static const struct segment_growth *growth_of(const struct device_report *device, uint32_t stack)
{
    static const struct segment_growth none;
    const struct symptoms *symptoms = &device->cache->symptoms;
    return stack < symptoms->growth.count ? &symptoms->growth.items[stack] : &none;
}

/* In a run whose sizes grow, old segments are cut up for smaller tensors. That is no fault of
 * those tensors, unless they live long and the segment was never outgrown. */
static bool is_outgrown(const struct device_report *device, const struct map_segment *segment,
                        const struct map_block *gap)
{
    const struct segment_growth *growth = growth_of(device, segment->range.tag);
    if (!device->cache->gaps.growth.times || segment->small || segment->range.expandable)
        return false;
    return gap->part == PART_EMPTY ||
           (gap->step && gap->step + 1 >= device->cache->worst->mark.step) ||
           (growth->times && segment->range.end - segment->range.start < growth->largest);
}

static bool was_left_by_loading(const struct device_report *device,
                                const struct map_segment *segment)
{
    const struct ranges *unused = &device->cache->symptoms.unused;
    size_t at = ranges_after(unused, segment->range.start);
    return at < unused->count && unused->items[at].start < segment->range.end &&
           !device->cache->fatal;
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
static bool strands(const struct device_report *device, const struct account *account,
                    const struct map_block *gap)
{
    uint64_t reserved = account->mark.reserved, total = device->info->total_bytes;
    if (device->cache->fatal || !device->model.steps)
        return true;
    if (!cache_matters(less_or_zero(reserved, device->model.totals.allocated.bytes), reserved,
                       OTHER_SHARE))
        return false;
    return gap->step < account->mark.step || gap->bucket == BUCKET_PARAMETER ||
           gap->bucket == BUCKET_OPTIMIZER || gap->bucket == BUCKET_OTHER ||
           device->cache->flushes.count ||
           (total && reserved + device->cache->what_if.outside >= total / 100 * FULL_PERCENT);
}

/* Returns the bytes that are outgrown, and adds the other gaps to `pins`. */
static uint64_t sort_gaps(const struct device_report *device, const struct account *account,
                          struct pins *pins)
{
    uint64_t outgrown = 0;
    ARRAY_FOREACH (segment, &account->map.segments) {
        for (size_t i = 0; i < segment->block_count; i++) {
            const struct map_block *gap = &account->map.blocks.items[segment->first_block + i];
            if ((gap->part != PART_PINNED && gap->part != PART_EMPTY) ||
                was_left_by_loading(device, segment))
                continue;
            if (is_outgrown(device, segment, gap))
                outgrown += gap->bytes;
            else if (gap->part == PART_PINNED && strands(device, account, gap))
                add_pin(pins, gap, gap->bytes);
        }
    }
    return outgrown;
}

/* A batch that was fetched just before the first step is not what pins a segment for good. */
static void sort_leftovers(const struct device_report *device, struct pins *pins,
                           struct blame *idle)
{
    const struct memory_map *loaded = &device->cache->symptoms.loaded;
    const struct map_segment *segment = loaded->segments.items;
    if (device->cache->fatal || device->model.steps < 2)
        return;
    ARRAY_FOREACH (unused, &device->cache->symptoms.unused) {
        const struct map_block *gap = &loaded->blocks.items[unused->tag];
        while (segment->first_block + segment->block_count <= unused->tag)
            segment++;
        if (gap->part == PART_EMPTY || gap->bucket == BUCKET_INPUT)
            blame_stack(idle, segment->range.tag, unused->end - unused->start);
        else
            add_pin(pins, gap, unused->end - unused->start);
    }
}

void gaps_find(const struct device_report *device)
{
    struct cache_report *cache = device->cache;
    struct gaps *gaps = &cache->gaps;
    ARRAY_FOREACH (growth, &cache->symptoms.growth) {
        if (growth->times >= LEAST_GROWTHS &&
            (!gaps->growth.times || growth->bytes > gaps->growth.bytes)) {
            gaps->growth = *growth;
            gaps->growing_stack = (uint32_t)(growth - cache->symptoms.growth.items);
        }
    }
    const struct account *account = cache->worst, *end = &cache->at_step_end;
    /* With no steps to use the cache again, what is pinned at the end is stranded too. */
    if (!device->model.steps && !cache->fatal && !gaps->growth.times &&
        end->parts[PART_PINNED] > account->parts[PART_PINNED])
        account = end;
    struct pins pins = {0};
    struct blame idle = {0};
    gaps->reserved = account->mark.reserved;
    gaps->outgrown = sort_gaps(device, account, &pins);
    sort_leftovers(device, &pins, &idle);
    gaps->pinned = pins.gaps.bytes;
    gaps->pins = pins.blocks.bytes;
    gaps->idle = idle.bytes;
    gaps->worst_pin = blame_worst(&pins.gaps, device);
    gaps->idle_stack = blame_worst(&idle, device).stack;
    live_set_deinit(&pins.blocks.set);
}
