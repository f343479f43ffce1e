/* Memory of the GPU that other processes hold. */
#include "report/analysis/device/device_memory.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

/* A desktop takes a few hundred MiB of the GPU that drives it. */
#define NOTABLE_IN_OTHERS GIB
/* A context with every kernel loaded, and its local memory, stay below this. */
#define MOST_THAT_A_PROCESS_HIDES (2 * GIB)

/* Without the process's own figure, other processes that grow show in the remainder. So do pools
 * and managed pages, and then nothing can be said. */
static uint64_t likely_others_in_remainder(const struct device_memory *memory)
{
    const struct device_parts *parts = &memory->parts;
    if (parts->process_is_known || parts->unattributed <= (int64_t)MOST_THAT_A_PROCESS_HIDES ||
        memory->kinds[MEMORY_STREAM_ORDERED].peak || memory->kinds[MEMORY_GRAPH].peak ||
        memory->kinds[MEMORY_MANAGED].peak)
        return 0;
    return (uint64_t)parts->unattributed;
}

DETECTOR(other_process)
{
    const struct device_report *device = context->device;
    const struct device_parts *parts = &device->memory->parts;
    uint64_t likely = likely_others_in_remainder(device->memory);
    uint64_t bytes = parts->other_processes + likely;
    /* On a GPU where the process is the intruder, the others are its rightful users. */
    if (was_found(context, "stray_context", 0) || device->info->is_system_memory ||
        !is_notable(device, bytes, NOTABLE_IN_OTHERS))
        return;
    struct finding *finding = finding_add(context, bytes, 0);
    finding->estimated = likely || !parts->process_is_known;
    finding->summary =
        xasprintf("Other processes %s %s of GPU %d's %s.", likely ? "probably held up to" : "held",
                  SIZE(bytes), device->info->index, SIZE(device->info->total_bytes));
    finding->advice = xstrdup("nvidia-smi lists them (from a container, run it on the host). Stop "
                              "those that are idle, or pick a free GPU with CUDA_VISIBLE_DEVICES.");
}
