/* A job that survives by flushing the cache again and again. */
#include <inttypes.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"

/* What it takes to show a habit: three steps, and a quarter of those since the first. */
#define LEAST_FLUSHING_STEPS 3
#define FLUSHING_STEP_SHARE 4

DETECTOR(cache_thrash)
{
    const struct flushes *flushes = &context->device->cache->flushes;
    uint32_t steps = context->device->model.steps;
    uint64_t since = steps ? steps - flushes->first_step + 1 : 0;
    if ((steps ? flushes->steps : flushes->count) < LEAST_FLUSHING_STEPS ||
        flushes->steps < since / FLUSHING_STEP_SHARE)
        return;
    struct finding *finding = finding_add(context, flushes->bytes / flushes->count, flushes->stack);
    AUTO_FREE char *rate =
        since ? xasprintf(", %.1f retries a step", (double)flushes->count / (double)since)
              : xstrdup(" and retried");
    finding->summary =
        xasprintf("The GPU is full, so the allocator flushed about this much cache %" PRIu64
                  " times%s. The flushes took %.3f s%s; refilling the cache costs more.",
                  flushes->count, rate, (double)flushes->time_ns / 1e9,
                  context->device->source->run.simulated_gpu[0] ? " on the simulated GPU" : "");
    finding_advise_setting(finding, context,
                           "Leave more room, with a smaller batch or fewer distinct sizes.");
}
