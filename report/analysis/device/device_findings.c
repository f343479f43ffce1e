#include "report/analysis/device/device_findings.h"

#include "report/analysis/device/device_memory.h"
#include "report/base/size.h"

/* A desktop takes a few hundred MiB of the GPU that drives it, and a few handles take tens. */
#define NOTABLE_IN_OTHERS GIB
#define NOTABLE_IN_LIBRARY (512 * MIB)
/* A context with every kernel loaded, and its local memory, stay below this. */
#define MOST_THAT_A_PROCESS_HIDES (2 * GIB)
/* A process that works on two GPUs is not this much busier on one of them. */
#define BUSIER_BY 8

/* On a small device less matters. */
static bool is_notable(const struct device_report *device, uint64_t bytes, uint64_t floor)
{
    uint64_t total = device->info->total_bytes;
    return bytes >= floor || (total && bytes >= total / 10);
}

/* Reads no more of another device than it takes to tell. */
static bool allocates_more(struct source *source, size_t position, uint64_t allocations,
                           uint64_t bytes)
{
    void *reading = source->format->start(source, position);
    struct event events[64];
    uint64_t seen = 0, seen_bytes = 0;
    for (size_t count; seen <= allocations &&
                       (count = source->format->next(reading, events, COUNT_OF(events)));) {
        for (size_t i = 0; i < count; i++) {
            seen += events[i].kind == EVENT_ALLOC;
            seen_bytes += events[i].kind == EVENT_ALLOC ? events[i].bytes : 0;
        }
    }
    source->format->stop(reading);
    return seen > allocations || (seen && seen == allocations && seen_bytes > bytes);
}

/* The GPU on which the process does its work, if that is not this one. A rank is meant to have one
 * GPU; a lone process may well keep data on a second, and so must hold next to nothing there. */
static const struct device_info *home_elsewhere(const struct device_report *device)
{
    const struct device_memory *memory = device->memory;
    const struct model *model = &device->model;
    bool is_rank = device->source->run.rank >= 0;
    uint64_t tensor_bytes = model->totals.allocated.bytes;
    if (!memory->had_context || model->forward_passes || model->backward_passes ||
        (!is_rank && tensor_bytes > MIB))
        return NULL;
    uint64_t allocations = memory->tensor_allocations * (is_rank ? 1 : BUSIER_BY);
    for (size_t i = 0; i < device->source->devices.count; i++)
        if (i != model->device && allocates_more(device->source, i, allocations, tensor_bytes))
            return &device->source->devices.items[i];
    return NULL;
}

static bool find_stray_context(struct device_report *device)
{
    const struct device_info *home = home_elsewhere(device);
    if (!home)
        return false;
    const struct device_parts *parts = &device->memory->parts;
    uint64_t bytes = parts->process_is_known ? parts_process(parts) : parts->context + parts->owned;
    bool is_measured = parts->process_is_known || parts->context_is_known;
    int rank = device->source->run.rank;
    AUTO_FREE char *who = rank >= 0 ? xasprintf("Rank %d", rank) : xstrdup("The process");
    struct finding *finding =
        finding_add(device, "stray_context", bytes, device->memory->context_stack);
    finding->estimated = !parts->process_is_known;
    finding->summary =
        xasprintf("%s works on GPU %d, but also made a context on GPU %d, %s %s there.", who,
                  home->index, device->info->index,
                  is_measured ? "and holds" : "of unknown size, and holds another", SIZE(bytes));
    finding->advice = xstrdup(
        home->level == LEVEL_PYTORCH
            ? "Call torch.cuda.set_device() with the process's own GPU before this line, or show "
              "each process only its own GPU with CUDA_VISIBLE_DEVICES."
            : "Show the process only the GPU that it works on, with CUDA_VISIBLE_DEVICES.");
    return true;
}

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

static void find_other_process(struct device_report *device)
{
    const struct device_parts *parts = &device->memory->parts;
    uint64_t likely = likely_others_in_remainder(device->memory);
    uint64_t bytes = parts->other_processes + likely;
    if (device->info->is_system_memory || !is_notable(device, bytes, NOTABLE_IN_OTHERS))
        return;
    struct finding *finding = finding_add(device, "other_process", bytes, 0);
    finding->estimated = likely || !parts->process_is_known;
    finding->summary =
        xasprintf("Other processes %s %s of GPU %d's %s.", likely ? "probably held up to" : "held",
                  SIZE(bytes), device->info->index, SIZE(device->info->total_bytes));
    finding->advice = xstrdup("nvidia-smi lists them (from a container, run it on the host). Stop "
                              "those that are idle, or pick a free GPU with CUDA_VISIBLE_DEVICES.");
}

/* A pool that grows does so in pieces, so this never names a setting that is already on. */
static bool find_preallocation(struct device_report *device, const struct owner *owner)
{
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
    struct finding *finding = finding_add(device, "library", owner->peak - used, owner->stack);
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
        if (owner->is_allocator || owner->taker.library == &pytorch_library)
            return true;
    return false;
}

static void find_library(struct device_report *device, const struct owner *owner)
{
    const struct library *library = owner->taker.library;
    uint64_t floor = library && library->usual_bytes ? library->usual_bytes : NOTABLE_IN_LIBRARY;
    if (find_preallocation(device, owner) || owner->is_allocator ||
        !is_notable(device, owner->peak, floor))
        return;
    const char *advice = library ? library->advice : NULL;
    bool beside_tensors = has_tensors(device);
    /* What a program takes for its own data is the report's subject, and no finding. */
    if (library == &pytorch_library && device->info->level == LEVEL_CUDA)
        return;
    if (!beside_tensors &&
        (!advice || (library->keeps_freed_memory && owner->peak < device->info->total_bytes / 2)))
        return;
    struct finding *finding = finding_add(device, "library", owner->peak, owner->stack);
    finding->summary =
        xasprintf("%s took %s straight from CUDA%s.", owner->taker.name, SIZE(owner->peak),
                  beside_tensors ? ", which no counter of the framework's shows" : "");
    finding->advice = xstrdup(advice
                                  ?: "Free it once it is no longer needed, or have this code "
                                     "take its memory from the framework's allocator.");
}

void add_device_findings(struct device_report *device)
{
    /* On a GPU where the process is the intruder, the others are its rightful users. */
    if (find_stray_context(device))
        return;
    find_other_process(device);
    ARRAY_FOREACH (owner, &device->memory->owners)
        find_library(device, owner);
}
