/* Cache that is stranded on streams which are no longer at work. */
#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"

static struct blame idle_stream_cache(const struct cache_report *cache,
                                      const struct account *account)
{
    struct blame blame = {0};
    ARRAY_FOREACH (segment, &account->map.segments) {
        if (!stream_is_idle(&cache->symptoms, segment->range.stream, account->mark.step))
            continue;
        for (size_t i = 0; i < segment->block_count; i++) {
            const struct map_block *gap = &account->map.blocks.items[segment->first_block + i];
            if (gap->part == PART_OTHER_STREAM)
                blame_stack(&blame, segment->range.tag, gap->bytes);
        }
    }
    return blame;
}

DETECTOR(stream_cache)
{
    const struct cache_report *cache = context->device->cache;
    struct blame at_peak = idle_stream_cache(cache, cache->worst);
    struct blame at_end = idle_stream_cache(cache, &cache->at_step_end);
    struct share shares[] = {blame_worst(&at_peak, context->device),
                             blame_worst(&at_end, context->device)};
    bool later = at_end.bytes > at_peak.bytes;
    uint64_t bytes = later ? at_end.bytes : at_peak.bytes;
    if (!cache_matters(bytes, cache->at_peak.mark.reserved, OTHER_SHARE) &&
        !(bytes && died_of(cache, CAUSE_STREAMS)))
        return;
    struct finding *finding = finding_add(context, bytes, shares[later].stack);
    finding->summary = xstrdup("This is cached on streams that are no longer at work, and a stream "
                               "never uses another's cache.");
    finding->advice = xstrdup("Create one stream and reuse it, or call torch.cuda.empty_cache() "
                              "when a stream's work is done. Expandable segments do not help.");
}
