/* PyTorch's row. */
#include <string.h>

#include "preload/torch/autograd.h"
#include "preload/torch/census.h"
#include "preload/torch/deferred.h"
#include "preload/torch/request.h"
#include "preload/torch/settings.h"

struct torch_device torch_devices[TRACE_MAX_DEVICES];
THREAD_LOCAL struct torch_thread torch_thread;

static void describe_segment(struct device *device, const struct moment *moment, struct site *site,
                             struct shape_key *shape)
{
    torch_thread.last_device = device->index;
    settings_write_if_changed(device, moment);
    request_describe(device, site, shape);
    site->stream = request_stream(device->index);
    torch_devices[device->index].has_side_stream |= site->stream != NULL;
}

static bool is_at_work(void)
{
    return torch_thread.request || torch_thread.is_emptying_cache;
}

static void describe_pinned(struct shape_key *shape)
{
    if (torch_thread.pinned_request && torch_thread.pinned_request < shape->requested)
        shape->requested = torch_thread.pinned_request;
}

/* Why a segment went tells empty_cache() from a flush for want of memory. */
static bool segment_goes(struct device *device, uint64_t address)
{
    if (torch_thread.request)
        request_remember_storage(device, SPACE_CUDA, address);
    return events_have_seen(&device->events, TRACE_LAYER_TORCH_TENSOR);
}

static void forget_parent(void)
{
    memset(torch_devices, 0, sizeof torch_devices);
    autograd_forget_parent();
    census_forget_progress();
}

const struct framework torch_framework = {
    .tensors = TRACE_LAYER_TORCH_TENSOR,
    .segments = TRACE_LAYER_TORCH_SEGMENT,
    .loader_function = "from_pretrained",
    .layer_class = " Module ",
    .allocator_module = "libc10_cuda.",
    .is_at_work = is_at_work,
    .describe_segment = describe_segment,
    .describe_pinned = describe_pinned,
    .segment_goes = segment_goes,
    .thread_flags = autograd_flags,
    .thread_caller = autograd_caller,
    .event_recorded = deferred_event_recorded,
    .event_done = deferred_event_done,
    .forget_parent = forget_parent,
};
