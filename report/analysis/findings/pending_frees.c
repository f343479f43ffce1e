/* Blocks that were freed, and wait for another stream. */
#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"

DETECTOR(pending_frees)
{
    const struct account *account = context->device->cache->worst;
    uint64_t bytes = account->parts[PART_PENDING];
    if (!cache_matters(bytes, account->mark.reserved, OTHER_SHARE))
        return;
    struct finding *finding =
        finding_add(context, bytes, account->lines[PART_PENDING].items[0].share.stack);
    finding->summary = xstrdup("These blocks were freed, but wait for another stream, as after "
                               "record_stream(). It is not fragmentation.");
    finding->advice = xstrdup("Drop record_stream(): have the allocating stream wait_stream() for "
                              "the other before the tensor is freed, or synchronize more often.");
}
