/* Hooks on PyTorch's CUDA graphs, whose replays do a pass's work and allocate nothing. */
#include "preload/session.h"
#include "preload/torch/abi.h"
#include "preload/torch/autograd.h"

#define BEGIN_CAPTURE "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode"
#define END_CAPTURE "_ZN2at4cuda9CUDAGraph11capture_endEv"
#define END_CAPTURE_FIRST_HALF "_ZN2at4cuda9CUDAGraph15capture_end_preEv"
#define REPLAY "_ZN2at4cuda9CUDAGraph6replayEv"

struct graph_call {
    word graph;
    enum trace_graph_action action;
};

static bool write_call(struct device *device, void *data)
{
    const struct graph_call *call = data;
    struct torch_device *torch = &torch_devices[device->index];
    struct map_entry *known = map_find(&torch->graphs, call->graph);
    if (call->action == TRACE_GRAPH_BEGIN) {
        known = known ?: map_add_within(&torch->graphs, TRACE_MAX_GRAPHS - 1, call->graph, 0);
        if (known && !known->value)
            known->value = torch->graphs.count;
    }
    if (known) {
        struct moment moment = moment_now(device, autograd_flags());
        uint32_t stack = stack_capture_python(&device->stacks, autograd_caller());
        events_graph(&device->events, &moment, stack, known->value, call->action);
    }
    return false;
}

static void record_call(word graph, enum trace_graph_action action)
{
    session_visit_devices(0, write_call, &(struct graph_call){graph, action});
}

EXPORT void begin_capture_hook(word graph, word pool_first, word pool_second,
                               word mode) __asm__(BEGIN_CAPTURE);
void begin_capture_hook(word graph, word pool_first, word pool_second, word mode)
{
    ((__typeof__(&begin_capture_hook))REAL(BEGIN_CAPTURE))(graph, pool_first, pool_second, mode);
    record_call(graph, TRACE_GRAPH_BEGIN);
}

/* A capture that has failed ends here too, and then this throws. */
#define END_CAPTURE_HOOK(name, symbol)                                                             \
    EXPORT void name(word graph) __asm__(symbol);                                                  \
    void name(word graph)                                                                          \
    {                                                                                              \
        record_call(graph, TRACE_GRAPH_END);                                                       \
        ((__typeof__(&name))REAL(symbol))(graph);                                                  \
    }

/* Later versions have both, and the first calls the second. */
END_CAPTURE_HOOK(end_capture_hook, END_CAPTURE)
END_CAPTURE_HOOK(end_capture_first_half_hook, END_CAPTURE_FIRST_HALF)

EXPORT void replay_hook(word graph) __asm__(REPLAY);
void replay_hook(word graph)
{
    ((__typeof__(&replay_hook))REAL(REPLAY))(graph);
    record_call(graph, TRACE_GRAPH_REPLAY);
}
