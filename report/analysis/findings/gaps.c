/* Free memory on the stream at work that goes unused: outgrown, pinned, or left by loading. */
#include <inttypes.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

DETECTOR(growing_sizes)
{
    const struct cache_report *cache = context->device->cache;
    const struct gaps *gaps = &cache->gaps;
    if (!cache_matters(gaps->outgrown, gaps->reserved, GAP_SHARE) &&
        !(died_of(cache, CAUSE_FRAGMENTATION) && gaps->outgrown > gaps->pinned))
        return;
    struct finding *finding = finding_add(context, gaps->outgrown, gaps->growing_stack);
    finding->summary = xasprintf("This line's requests outgrew their segments %" PRIu32
                                 " times, up to %s. The older segments are too small to reuse.",
                                 gaps->growth.times, SIZE(gaps->growth.largest));
    finding_advise_setting(
        finding, context,
        context_evidence(context, gaps->growing_stack) & SEEN_KV_CACHE &&
                !context->device->model.backward_passes
            ? "The KV cache grows with each token: pass `cache_implementation=\"static\"` to "
              "generate()."
            : "Run the longest batch first, or pad batches to a few fixed sizes.");
}

DETECTOR(fragmentation)
{
    const struct cache_report *cache = context->device->cache;
    const struct gaps *gaps = &cache->gaps;
    if (!cache_matters(gaps->pinned, gaps->reserved, GAP_SHARE) &&
        !(died_of(cache, CAUSE_FRAGMENTATION) && gaps->pinned && gaps->pinned >= gaps->outgrown))
        return;
    struct finding *finding = finding_add(context, gaps->pinned, gaps->worst_pin.stack);
    finding->summary =
        xasprintf("Live blocks of %s in all keep these free bytes from being released or joined. "
                  "This line made %" PRIu64 " of them, pinning %s.",
                  SIZE(gaps->pins), gaps->worst_pin.blocks, SIZE(gaps->worst_pin.bytes));
    finding_advise_setting(
        finding, context,
        "Allocate this before the large temporaries, keep it on the CPU, or call "
        "torch.cuda.empty_cache() just before it.");
}

DETECTOR(idle_cache)
{
    struct device_report *device = context->device;
    const struct cache_report *cache = device->cache;
    if (!cache_matters(cache->gaps.idle, cache->worst->mark.reserved, OTHER_SHARE))
        return;
    struct code_line first =
        location_of(device->source, device->origins, cache->symptoms.first_step_stack).at;
    struct finding *finding = finding_add(context, cache->gaps.idle, cache->gaps.idle_stack);
    finding->summary = xstrdup("Segments that this line reserved were left empty by loading, and "
                               "no step used them.");
    AUTO_FREE char *before = first.line ? xasprintf(", ahead of the loop around %s:%" PRIu32,
                                                    first.short_file, first.line)
                                        : xstrdup("");
    finding->advice = xasprintf("Call torch.cuda.empty_cache() once loading is done%s.", before);
}
