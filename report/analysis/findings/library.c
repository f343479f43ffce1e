/* Memory that a library took straight from CUDA, or for a pool that it does not fill. */
#include "report/analysis/device/device_memory.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

/* A few handles take tens of MiB. */
#define NOTABLE_IN_LIBRARY (512 * MIB)

/* A pool that grows does so in pieces, so this never names a setting that is already on. */
static bool find_preallocation(const struct context *context, const struct owner *owner)
{
    const struct device_report *device = context->device;
    const struct library *library = owner->taker.library;
    const struct device_parts *parts = &device->memory->parts;
    uint64_t total = device->info->total_bytes;
    uint64_t not_ours = parts->other_processes + parts->system;
    if (!library || !library->preallocation_setting || total <= not_ours ||
        owner->largest_allocation < (total - not_ours) / 2 ||
        owner->largest_allocation < owner->peak / 10 * 9)
        return false;
    uint64_t used = owner->is_allocator ? device->model.totals.allocated.bytes : 0;
    if (used >= owner->peak / 10 * 9)
        return true;
    struct finding *finding = finding_add(context, owner->peak - used, owner->stack);
    AUTO_FREE char *use = owner->is_allocator
                              ? xasprintf("its tensors never needed more than %s", SIZE(used))
                              : xstrdup("the trace cannot see how much of that it used");
    finding->summary = xasprintf("%s took %s of the GPU's %s at once for its pool; %s.",
                                 library->name, SIZE(owner->largest_allocation), SIZE(total), use);
    finding->advice = xstrdup("Let the pool grow as it is needed:");
    finding->paste = xstrdup(library->preallocation_setting);
    return true;
}

static bool has_tensors(const struct device_report *device)
{
    ARRAY_FOREACH (owner, &device->memory->owners)
        if (owner->is_allocator || (owner->taker.library && owner->taker.library->takes_tensors))
            return true;
    return false;
}

static void find_library(const struct context *context, const struct owner *owner)
{
    const struct device_report *device = context->device;
    const struct library *library = owner->taker.library;
    uint64_t floor = library && library->usual_bytes ? library->usual_bytes : NOTABLE_IN_LIBRARY;
    if (find_preallocation(context, owner) || owner->is_allocator ||
        (library && library->is_server) || !is_notable(device, owner->peak, floor))
        return;
    const char *advice = library ? library->advice : NULL;
    bool beside_tensors = has_tensors(device);
    /* What a program takes for its own data is the report's subject, and no finding. */
    if (library && library->takes_tensors && !device->info->framework->name)
        return;
    if (!beside_tensors && !owner->is_pool &&
        (!advice || (library->keeps_freed_memory && owner->peak < device->info->total_bytes / 2)))
        return;
    struct finding *finding = finding_add(context, owner->peak, owner->stack);
    if (owner->is_pool) {
        finding->summary = xasprintf("%s took %s for a pool, and serves the framework's tensors "
                                     "from it. The trace cannot see how much of it they use.",
                                     owner->taker.name, SIZE(owner->peak));
        finding->advice =
            xstrdup(advice ?: "To see the tensors, record a run without that allocator.");
        return;
    }
    finding->summary =
        xasprintf("%s took %s straight from CUDA%s.", owner->taker.name, SIZE(owner->peak),
                  beside_tensors ? ", which no counter of the framework's shows" : "");
    finding->advice = xstrdup(advice
                                  ?: "Free it once it is no longer needed, or have this code "
                                     "take its memory from the framework's allocator.");
}

DETECTOR(library)
{
    if (!was_found(context, "stray_context", 0))
        ARRAY_FOREACH (owner, &context->device->memory->owners)
            find_library(context, owner);
}
