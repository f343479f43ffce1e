/* Graphs. A graph only counts its nodes, and launching it does nothing. */
#include <stdlib.h>

#include "tools/sim/driver/regions.h"
#include "tools/sim/driver/stream.h"

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    (void)flags;
    *graph = calloc(1, sizeof(**graph));
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < graph->node_count ? (CUgraphNode)(i + 1) : NULL;
    if (!nodes || *count > graph->node_count)
        *count = graph->node_count;
    return CUDA_SUCCESS;
}

CUresult graph_allocate(CUdeviceptr *address, size_t size, CUdevice device)
{
    TRY(check_device(device));
    if (size == 0 || size > settings()->memory)
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    struct region region = {
        .size = size, .charged = round_up(size, 512), .kind = REGION_GRAPH, .device = device};
    TRY(region_add(&region, 512));
    *address = region.address;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                                size_t dependency_count, CUDA_MEM_ALLOC_NODE_PARAMS *request)
{
    (void)dependencies, (void)dependency_count;
    LOCKED;
    TRY(graph_allocate(&request->dptr, request->bytesize, request->poolProps.location.id));
    *node = (CUgraphNode)++graph->node_count;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                               size_t dependency_count, CUdeviceptr address)
{
    (void)dependencies, (void)dependency_count;
    LOCKED;
    TRY(free_device_memory(address));
    *node = (CUgraphNode)++graph->node_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    (void)attribute;
    *(uint64_t *)value = 0;
    return check_device(device);
}
