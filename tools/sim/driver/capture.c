/* Stream capture, and the calls that invalidate one. The rules are those of "Prohibited and
 * Unhandled Operations" in CUDA's programming guide, and of cuThreadExchangeStreamCaptureMode(). */
#include <stdlib.h>

#include "tools/sim/driver/stream.h"
#include "tools/sim/services.h"

static _Atomic(CUgraph) captures;
static __thread CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool vramtrace_sim_is_capturing(void)
{
    return captures != NULL;
}

static CUresult invalidate(CUgraph graph, CUresult reason)
{
    graph->spoiled = true;
    return reason;
}

/* Invalidates each capture that stands in this thread's way, and fails if there is one. */
static CUresult check_captures(bool (*conflicts)(CUgraph), CUresult reason)
{
    if (!captures)
        return CUDA_SUCCESS;
    LOCKED;
    CUresult result = CUDA_SUCCESS;
    for (CUgraph graph = captures; graph; graph = graph->next_capture)
        if (conflicts(graph))
            result = invalidate(graph, reason);
    return result;
}

static bool forbids_unsafe_calls(CUgraph graph)
{
    if (pthread_equal(graph->thread, pthread_self()))
        return graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
               thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* Whether a stream of the current context, with none of these flags, takes part in the capture. */
static bool has_stream_here(CUgraph graph, unsigned flags)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    for (CUstream stream = graph->streams; stream; stream = stream->next_in_capture)
        if (stream->context == context && !(stream->flags & flags))
            return true;
    return false;
}

static bool is_in_context(CUgraph graph)
{
    return has_stream_here(graph, 0);
}

static bool blocks_legacy_stream(CUgraph graph)
{
    return has_stream_here(graph, CU_STREAM_NON_BLOCKING);
}

CUresult check_unsafe_call(void)
{
    return check_captures(forbids_unsafe_calls, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult check_context_not_captured(void)
{
    return check_captures(is_in_context, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult check_stream_usable(CUstream stream)
{
    if (!stream || stream == CU_STREAM_LEGACY)
        return check_captures(blocks_legacy_stream, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    CUgraph graph = stream_capture(stream);
    return graph && graph->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult check_stream_not_captured(CUstream stream)
{
    CUgraph graph = stream_capture(stream);
    return graph ? invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                 : check_stream_usable(stream);
}

bool stream_capture_work(CUstream stream)
{
    CUgraph graph = stream_capture(stream);
    if (graph)
        graph->node_count++;
    return graph != NULL;
}

static CUgraph capture_by_id(uint64_t id)
{
    CUgraph graph = captures;
    while (graph && graph->id != id)
        graph = graph->next_capture;
    return graph;
}

CUresult check_capture_ended(uint64_t id)
{
    CUgraph graph = capture_by_id(id);
    return graph ? invalidate(graph, CUDA_ERROR_CAPTURED_EVENT) : CUDA_SUCCESS;
}

CUresult capture_join(uint64_t id, CUstream stream)
{
    CUgraph graph = capture_by_id(id);
    if (!graph || is_default_stream(stream) || stream->capture == graph)
        return CUDA_SUCCESS;
    if (stream->capture) {
        stream->capture->spoiled = true;
        return invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    stream->capture = graph;
    stream->next_in_capture = graph->streams;
    graph->streams = stream;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    static uint64_t last_id;
    if (is_default_stream(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    LOCKED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    CUgraph graph;
    TRY(cuGraphCreate(&graph, 0));
    graph->id = ++last_id;
    graph->mode = mode;
    graph->thread = pthread_self();
    graph->origin = stream;
    graph->next_capture = captures;
    captures = graph;
    return capture_join(graph->id, stream);
}

/* The work is counted in a graph of the capture's own, and joins the given one at the end. */
CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph target,
                                     const CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                                     size_t dependency_count, CUstreamCaptureMode mode)
{
    (void)dependencies, (void)edges, (void)dependency_count;
    TRY(cuStreamBeginCapture_v2(stream, mode));
    stream_capture(stream)->target = target;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *captured)
{
    LOCKED;
    CUgraph graph = stream_capture(stream);
    if (!graph)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (graph->origin != stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    if (graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(graph->thread, pthread_self()))
        return invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    for (CUstream member = graph->streams; member; member = member->next_in_capture)
        member->capture = NULL;
    if (captures == graph)
        captures = graph->next_capture;
    for (CUgraph other = captures; other; other = other->next_capture)
        if (other->next_capture == graph)
            other->next_capture = graph->next_capture;
    /* The stand-in libraries queue nothing, so a graph of their calls would pass for empty. */
    if (graph->node_count == 0)
        graph->node_count = 1;
    if (graph->target)
        graph->target->node_count += graph->node_count;
    *captured = graph->spoiled ? NULL : graph->target ?: graph;
    if (*captured != graph)
        free(graph);
    return *captured ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    CUgraph graph = stream_capture(stream);
    if (!graph)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (graph->spoiled)
        *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

static CUresult capture_info_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *captured, const void **dependencies, const void **edges,
                                size_t *dependency_count)
{
    CUgraph graph = stream_capture(stream);
    if (id)
        *id = graph ? graph->id : 0;
    if (captured)
        *captured = graph;
    if (dependencies)
        *dependencies = NULL;
    if (edges)
        *edges = NULL;
    if (dependency_count)
        *dependency_count = 0;
    return cuStreamIsCapturing(stream, status);
}
ALSO_NAMED(cuStreamGetCaptureInfo_v3, capture_info_v3);

static CUresult capture_info_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *captured, const void **dependencies,
                                size_t *dependency_count)
{
    return capture_info_v3(stream, status, id, captured, dependencies, NULL, dependency_count);
}
ALSO_NAMED(cuStreamGetCaptureInfo_v2, capture_info_v2);

static CUresult capture_info_v1(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
    return capture_info_v3(stream, status, id, NULL, NULL, NULL, NULL);
}
ALSO_NAMED(cuStreamGetCaptureInfo, capture_info_v1);
