/* PyTorch rounds each request for pinned host memory up to a power of two. */
#include <inttypes.h>

#include "report/analysis/cache/cache.h"
#include "report/analysis/device/pinned.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

/* A loader's few batches round up too, and cost no host much. */
#define NOTABLE_ROUNDING (512 * MIB)
#define NOTABLE_SHARE 10
#define HAS_ROUNDING_THRESHOLD TORCH_VERSION(2, 13)

DETECTOR(pinned_rounding)
{
    const struct device_report *device = context->device;
    const struct pinned_memory *pinned = device->pinned;
    uint64_t rounding = pinned ? less_or_zero(pinned->bytes, pinned->requested) : 0;
    if (rounding < NOTABLE_ROUNDING || rounding < pinned->requested / NOTABLE_SHARE)
        return;
    const struct pinned_line *worst = pinned->lines.items;
    uint64_t smallest = UINT64_MAX;
    ARRAY_FOREACH (line, &pinned->lines) {
        if (line->bytes - line->requested > worst->bytes - worst->requested)
            worst = line;
        if (line->bytes - line->requested >= rounding / NOTABLE_SHARE)
            smallest = MIN(smallest, line->smallest_rounded ?: UINT64_MAX);
    }
    struct finding *finding = finding_add(context, rounding, worst->stack);
    finding->summary = xasprintf("%s of pinned host memory were asked for, and PyTorch took %s: it "
                                 "rounds each request up to a power of two.",
                                 SIZE(pinned->requested), SIZE(pinned->bytes));
    if (run_torch_version(&device->source->run) < HAS_ROUNDING_THRESHOLD) {
        finding->advice = xstrdup(
            "This PyTorch has no setting for it. Cut the tensors out of pinned buffers whose sizes "
            "are powers of two, or pin them in place with torch.cuda.cudart().cudaHostRegister().");
        return;
    }
    uint64_t threshold = 1;
    while (smallest != UINT64_MAX && 2 * threshold * MIB < smallest)
        threshold *= 2;
    /* The variable holds the other settings too. */
    const char *others = device->cache ? device->cache->what_if.recorded.setting : NULL;
    finding->advice =
        xstrdup("If their sizes repeat, have it take large requests at their own size. Where sizes "
                "vary from step to step this takes more, as only rounded blocks are reused:");
    finding->paste =
        xasprintf("export PYTORCH_CUDA_ALLOC_CONF=%s%spinned_max_round_threshold_mb:%" PRIu64,
                  others ?: "", others && *others ? "," : "", threshold);
}
