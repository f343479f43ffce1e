/* What the PyTorch hooks keep for each device and each thread. */
#pragma once

#include <stdbool.h>

#include "preload/base/map.h"
#include "preload/census/schedule.h"
#include "preload/format.h"

struct torch_device {
    unsigned settings_version; /* of those last written; 0 before the first */
    bool has_side_stream;      /* some segment was for another stream than the default */
    struct map storages;       /* that were resized to nothing: their shapes and sizes */
    struct map events;         /* that a deferred free waits for: the halves of its address */
    struct map deferred;       /* addresses: how many events each waits for */
    struct map graphs;         /* CUDA graphs that were captured: their numbers */
    struct map savers;         /* addresses: the node that saved each, and the block's serial */
    struct growth_watch growth;
};

/* By index, and used only inside that device. */
extern HIDDEN struct torch_device torch_devices[TRACE_MAX_DEVICES];

struct torch_thread {
    struct torch_request *request; /* the innermost that is under way */
    uint64_t cast_source;          /* the storage that autocast is about to copy, or 0 */
    uint64_t pinned_request;       /* bytes, while the allocator of pinned memory runs */
    int last_device;
    uint16_t backward_depth; /* calls of the autograd engine that are under way */
    bool is_autograd_worker, is_emptying_cache;
    uint8_t recorded_event_count;
};

extern HIDDEN THREAD_LOCAL struct torch_thread torch_thread;
