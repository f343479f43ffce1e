/* Graphs that are built node by node, as XLA's command buffers are. */
#include "tools/sim/driver/stream.h"

#define MAX_BRANCHES 64

/* The first two arguments are those of every function that adds a node of work. */
static CUresult add_work(CUgraphNode *node, CUgraph graph)
{
    *node = (CUgraphNode)++graph->node_count;
    return CUDA_SUCCESS;
}
ALSO_NAMED(cuGraphAddChildGraphNode, add_work);
ALSO_NAMED(cuGraphAddEmptyNode, add_work);
ALSO_NAMED(cuGraphAddKernelNode_v2, add_work);
ALSO_NAMED(cuGraphAddMemcpyNode, add_work);
ALSO_NAMED(cuGraphAddMemsetNode, add_work);

/* Nobody asks what a branch holds, so all conditionals share theirs. */
static CUresult give_branches(CUDA_CONDITIONAL_NODE_PARAMS *conditional)
{
    static struct CUgraph_st branch;
    static CUgraph branches[MAX_BRANCHES] = {[0 ... MAX_BRANCHES - 1] = &branch};
    conditional->phGraph_out = branches;
    return conditional->size <= MAX_BRANCHES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                         size_t dependency_count, CUgraphNodeParams *request)
{
    if (request->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return cuGraphAddMemFreeNode(node, graph, dependencies, dependency_count,
                                     request->free.dptr);
    if (request->type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
        TRY(give_branches(&request->conditional));
    if (request->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        LOCKED;
        TRY(graph_allocate(&request->alloc.dptr, request->alloc.bytesize,
                           request->alloc.poolProps.location.id));
    }
    return add_work(node, graph);
}
ALSO_NAMED(cuGraphAddNode, add_node);

static CUresult add_node_with_edges(CUgraphNode *node, CUgraph graph,
                                    const CUgraphNode *dependencies, const void *edges,
                                    size_t dependency_count, CUgraphNodeParams *request)
{
    (void)edges;
    return add_node(node, graph, dependencies, dependency_count, request);
}
ALSO_NAMED(cuGraphAddNode_v2, add_node_with_edges);

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type)
{
    *type = CU_GRAPH_NODE_TYPE_KERNEL;
    return node ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return cuGraphGetNodes(graph, nodes, count);
}
