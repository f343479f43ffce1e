import torch
from kit import main, mlp
from torch import nn

SIZES = range(32768, 8192, -4096)


def rows(size):
    return torch.zeros(size, 1024, device="cuda")


def graph_for_each_size(fixed):
    model, graphs = mlp(1024), []
    pool = torch.cuda.graph_pool_handle() if fixed else None
    model(rows(8)).mean().backward()
    for size in SIZES:
        inputs, graph = rows(size), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool):  # blamed
            model(inputs).mean().backward()
        graphs.append((graph, inputs))
    for graph, _ in graphs:
        graph.replay()
    return {"graphs": len(SIZES), "advice": "graph_pool_handle"}


def server_with_many_graphs(fixed):
    torch.set_grad_enabled(False)
    model, graphs, inputs = mlp(1024), [], rows(max(SIZES))
    model(rows(8))
    for size in SIZES:
        graph = torch.cuda.CUDAGraph()
        pool = graphs[0][0].pool() if fixed and graphs else None
        with torch.cuda.graph(graph, pool=pool):  # blamed
            graphs.append((graph, model(inputs[:size])))
    for graph, _ in graphs:
        graph.replay()
    return {"graphs": len(SIZES)}


def compiled_for_each_size(fixed):
    torch.set_grad_enabled(False)
    model = torch.compile(mlp(1024), backend="cudagraphs", dynamic=False)
    for size in sorted(SIZES, reverse=fixed):
        for _ in range(3):
            model(rows(size)).sum()  # blamed
    return {"advice": "largest shape first"}


def compiled_beside_eager_work(fixed):
    torch.set_grad_enabled(False)
    eager = nn.Sequential(nn.Linear(4, 4096), nn.GELU(), nn.Linear(4096, 4)).cuda()
    model = torch.compile(eager, backend="aot_eager" if fixed else "cudagraphs")
    for _ in range(4):
        made = model(torch.zeros(32768, 4, device="cuda"))  # blamed
        eager(made)
    return {"advice": "without CUDA graphs"}


def single_graph():
    model, inputs, graph = mlp(1024), rows(32768), torch.cuda.CUDAGraph()
    model(rows(8)).mean().backward()
    with torch.cuda.graph(graph):
        model(inputs).mean().backward()
    for _ in range(3):
        graph.replay()


main(globals())
