import torch
from kit import adam, main, mlp, update
from torch import nn

ROWS, WIDTH = 2_000_000, 64


def ids(*shape, rows=ROWS):
    return torch.randint(rows, shape, device="cuda")


def bags_with_sgd(fixed):
    with torch.device("cuda"):
        bags = nn.ModuleList(nn.EmbeddingBag(ROWS, WIDTH, sparse=fixed) for _ in range(4))
    top = mlp(4 * WIDTH, 1)
    optimizer = torch.optim.SGD([*bags.parameters(), *top.parameters()], 0.1)
    for _ in range(3):
        top(torch.cat([bag(ids(2048, 3)) for bag in bags], 1)).mean().backward()  # blamed
        update(optimizer)
    return {"tables": 4}


def factorisation_with_adam(fixed):
    users = nn.Embedding(ROWS, WIDTH, sparse=fixed, device="cuda")
    items = nn.Embedding(ROWS // 2, WIDTH, sparse=fixed, device="cuda")
    optimizer = (torch.optim.SparseAdam if fixed else torch.optim.Adam)(
        [users.weight, items.weight]
    )
    for _ in range(3):
        (users(ids(4096)) * items(ids(4096, rows=ROWS // 2))).sum().backward()  # blamed
        update(optimizer)
    return {"tables": 2, "advice": "SparseAdam"}


def looked_up_twice(fixed):
    nodes = nn.Embedding(2 * ROWS, WIDTH, sparse=fixed, device="cuda")
    optimizer = torch.optim.SGD(nodes.parameters(), 0.1)
    for _ in range(3):
        (nodes(ids(1024, 1)) * nodes(ids(1024, 20))).sum().backward()  # blamed
        update(optimizer)
    return {"tables": 1}


def beside_a_large_network(fixed):
    table = nn.Embedding(ROWS, WIDTH, sparse=fixed, device="cuda")
    top = nn.Sequential(nn.Linear(WIDTH, 4096), mlp(4096, 1, depth=4)).cuda()
    optimizer = torch.optim.SGD([table.weight, *top.parameters()], 0.1)
    for _ in range(3):
        top(table(ids(512))).mean().backward()  # blamed
        update(optimizer)
    return {"tables": 1}


def table_that_also_scores():
    items = nn.Embedding(ROWS // 2, WIDTH, device="cuda")
    optimizer = adam(items)
    for _ in range(3):
        (items(ids(8, 20, rows=1000)).mean(1) @ items.weight.T).mean().backward()
        update(optimizer)


def every_row_is_used():
    nodes = nn.Embedding(ROWS // 4, WIDTH, device="cuda")
    optimizer = adam(nodes)
    for _ in range(3):
        nodes(torch.arange(ROWS // 4, device="cuda")).square().mean().backward()
        update(optimizer)


def language_model():
    with torch.device("cuda"):
        model = nn.Sequential(nn.Embedding(100_000, 512), mlp(512, 100_000))
    optimizer = adam(model)
    for _ in range(3):
        model(ids(2, 64, rows=100_000)).mean().backward()
        update(optimizer)


main(globals())
