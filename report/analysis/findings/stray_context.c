/* A context on a GPU that the process does not work on. */
#include "report/analysis/device/device_memory.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

/* A process that works on two GPUs is not this much busier on one of them. */
#define BUSIER_BY 8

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

DETECTOR(stray_context)
{
    const struct device_report *device = context->device;
    const struct device_info *home = home_elsewhere(device);
    if (!home)
        return;
    const struct device_parts *parts = &device->memory->parts;
    uint64_t bytes = parts->process_is_known ? parts_process(parts) : parts->context + parts->owned;
    bool is_measured = parts->process_is_known || parts->context_is_known;
    int rank = device->source->run.rank;
    AUTO_FREE char *who = rank >= 0 ? xasprintf("Rank %d", rank) : xstrdup("The process");
    struct finding *finding = finding_add(context, bytes, device->memory->context_stack);
    finding->estimated = !parts->process_is_known;
    finding->summary =
        xasprintf("%s works on GPU %d, but also made a context on GPU %d, %s %s there.", who,
                  home->index, device->info->index,
                  is_measured ? "and holds" : "of unknown size, and holds another", SIZE(bytes));
    const char *choose = home->framework->choose_gpu;
    finding->advice =
        choose
            ? xasprintf("%s, or show each process only its own GPU with CUDA_VISIBLE_DEVICES.",
                        choose)
            : xstrdup("Show the process only the GPU that it works on, with CUDA_VISIBLE_DEVICES.");
}
