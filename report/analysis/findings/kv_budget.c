/* vLLM's gpu_memory_utilization was too high for its traffic, or lower than it need be. */
#include "report/analysis/findings/context.h"
#include "report/analysis/serving/serving.h"
#include "report/base/size.h"

/* Less than this share of the GPU is no more than a prudent margin. */
#define NOTABLE_SHARE 100

static void word_too_high(struct finding *finding, const struct budget *budget)
{
    finding->summary = xasprintf(
        "At gpu_memory_utilization %.3g the KV cache takes %s, and leaves too little for this "
        "traffic: a step came to %s, where vLLM's own warm-up took %s.",
        budget->utilization, SIZE(budget->parts[BUDGET_CACHE]),
        SIZE(budget->parts[BUDGET_TRANSIENT]), SIZE(budget->start_up_transient));
    finding->advice = xstrdup(
        "This is the highest value that gets past the failure. The rest of that step was not seen, "
        "so record a run at a lower one to learn the safe value:");
}

static void word_too_low(struct finding *finding, const struct budget *budget)
{
    finding->summary =
        xasprintf("At gpu_memory_utilization %.3g the KV cache takes %s. It could have had %s: the "
                  "largest step needed %s beside it.",
                  budget->utilization, SIZE(budget->parts[BUDGET_CACHE]), SIZE(budget->safe_cache),
                  SIZE(budget->parts[BUDGET_TRANSIENT]));
    finding->advice =
        xstrdup("This is the highest value that is safe for the traffic in this "
                "trace. Heavier traffic, or more work on the GPU, needs a lower one:");
}

DETECTOR(kv_budget)
{
    const struct device_report *device = context->device;
    const struct budget *budget = device->serving ? device->serving->budget : NULL;
    if (!budget || !budget->safe)
        return;
    uint64_t cache = budget->parts[BUDGET_CACHE];
    if (budget->is_upper_bound
            ? budget->safe_cache >= cache
            : budget->safe_cache < cache + device->info->total_bytes / NOTABLE_SHARE)
        return;
    struct finding *finding =
        finding_add(context, distance(budget->safe_cache, cache), device->serving->cache.stack);
    (budget->is_upper_bound ? word_too_high : word_too_low)(finding, budget);
    finding->paste = xasprintf("gpu_memory_utilization=%.2f", budget->safe);
    finding->estimated = true;
}
