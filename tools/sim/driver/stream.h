/* Streams, and the graphs that capture them. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tools/sim/driver/driver.h"

struct CUstream_st {
    CUcontext context;
    unsigned flags;
    int priority;
    unsigned long long id;
    _Atomic(CUgraph) capture; /* the graph that takes this stream's work, if any */
    CUstream next_in_capture;
};

struct CUgraph_st {
    _Atomic size_t node_count;
    /* While it is being captured: */
    uint64_t id;
    CUstreamCaptureMode mode;
    pthread_t thread;
    atomic_bool spoiled;
    CUstream origin, streams;
    CUgraph next_capture;
    CUgraph target; /* the caller's own graph that is to get the nodes, or NULL */
};

/* The default streams are small constants, with no structure behind them. */
static inline bool is_default_stream(CUstream stream)
{
    return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD;
}

static inline CUgraph stream_capture(CUstream stream)
{
    return is_default_stream(stream) ? NULL : stream->capture;
}

/* True where the stream is being captured, and the work has become a node. Needs no lock. */
bool stream_capture_work(CUstream stream);

/* These two take the lock. The first comes before work is queued: it fails in a capture that is
 * invalid, and on the legacy stream while that would wait for a captured one. The second comes
 * before a wait or a query, which also invalidates the stream's own capture. */
CUresult check_stream_usable(CUstream stream);
CUresult check_stream_not_captured(CUstream stream);

/* For an event that was recorded in the capture `id`, or in none if that is 0. A query invalidates
 * a capture that is still under way, and a stream that waits becomes part of it. */
CUresult check_capture_ended(uint64_t id);
CUresult capture_join(uint64_t id, CUstream stream);

/* Memory for a graph's allocation node. It is charged from now until it is freed. */
CUresult graph_allocate(CUdeviceptr *address, size_t size, CUdevice device);
