/* Graphs' memory nodes. A node gets its address when it is added, and that is when it is recorded.
 * The driver takes the memory at the graph's launch, with no call that we could see. */
#include "preload/cuda/device.h"
#include "preload/cuda/memory.h"

static int add_alloc_node(struct call *call, const CUmemPoolProps *pool, const size_t *bytes,
                          const CUdeviceptr *address)
{
    int result = call_real(call);
    if (result != CUDA_SUCCESS || !*address || !*bytes)
        return result;
    struct cuda_memory memory = memory_at(&pool->location, TRACE_MEMORY_GRAPH, *bytes);
    memory.address = *address;
    device_allocated(&memory);
    return result;
}

/* (&node, graph, dependencies, count, &parameters) */
int on_alloc_node(struct call *call)
{
    const CUDA_MEM_ALLOC_NODE_PARAMS *node = call->args[4].pointer;
    if (!node)
        return call_real(call);
    return add_alloc_node(call, &node->poolProps, &node->bytesize, &node->dptr);
}

/* (&node, graph, dependencies, count, address) */
int on_free_node(struct call *call)
{
    return free_around_call(call, call->args[4].number);
}

static int add_any_node(struct call *call, const CUgraphNodeParams *node)
{
    if (node && node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return add_alloc_node(call, &node->alloc.poolProps, &node->alloc.bytesize,
                              &node->alloc.dptr);
    if (node && node->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return free_around_call(call, node->free.dptr);
    return call_real(call);
}

/* (&node, graph, dependencies, count, &parameters) */
int on_any_node(struct call *call)
{
    return add_any_node(call, call->args[4].pointer);
}

/* (&node, graph, dependencies, edges, count, &parameters) */
int on_any_node_v2(struct call *call)
{
    return add_any_node(call, call->args[5].pointer);
}
