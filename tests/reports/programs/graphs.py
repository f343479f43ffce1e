import torch
from public import main, report, update
from torch import nn


class Convolution(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, nodes, edges, weights):
        nodes = self.linear(nodes)
        return torch.zeros_like(nodes).index_add_(0, edges[1], nodes[edges[0]] * weights[:, None])


def random_edges(nodes, count):
    return torch.randint(nodes, (2, count), device="cuda"), torch.rand(count, device="cuda")


@report(memory="32GiB", cause="giant_tensor")
def features_of_every_pair(fixed):
    """diegoantognini/pyGAT 50. Each head of a graph attention layer joins the features of all
    N x N pairs of nodes. Cure: score each node alone, and add the scores."""

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.project, self.score = nn.Linear(64, 8), nn.Linear(16, 1)

        def forward(self, nodes, is_edge):
            own, count = self.project(nodes), len(nodes)
            if fixed:
                left, right = self.score.weight.view(2, 8)
                scores = (own @ left)[:, None] + own @ right
            else:
                pairs = torch.cat([own.repeat_interleave(count, 0), own.repeat(count, 1)], 1)
                scores = self.score(pairs).view(count, count)
            return torch.where(is_edge, nn.functional.leaky_relu(scores), -1e9).softmax(1) @ own

    heads = nn.ModuleList(Head() for _ in range(8)).cuda()
    optimizer = torch.optim.Adam(heads.parameters())
    nodes = torch.randn(10_242, 64, device="cuda")
    is_edge = torch.ones(10_242, 10_242, dtype=torch.bool, device="cuda")
    for _ in range(3):
        torch.cat([head(nodes, is_edge) for head in heads], 1).mean().backward()
        update(optimizer)


@report(memory="11GiB", cause="outlier_batch")
def batch_of_large_graphs(fixed):
    """pyg-team/pytorch_geometric 1113. Graphs have from 10 to 10,000 nodes, and a weighted sampler
    now and then draws only large ones. Cure: bound a batch's nodes."""
    layers = nn.ModuleList(Convolution(256, 256) for _ in range(4)).cuda()
    tail = nn.Sequential(*[m for _ in range(6) for m in (nn.Linear(256, 256), nn.ELU())]).cuda()
    optimizer = torch.optim.Adam([*layers.parameters(), *tail.parameters()])
    for drawn in [41_000, 87_000, 62_000, 120_000, 55_000, 98_000, 590_000, 70_000]:
        count = min(drawn, 120_000) if fixed else drawn
        nodes, edges = torch.randn(count, 256, device="cuda"), random_edges(count, 6 * count)
        for layer in layers:
            nodes = layer(nodes, *edges).relu()
        tail(nodes).mean().backward()
        update(optimizer)


@report(memory="8GiB", cause="leak", advice="backward()")
def loss_summed_over_snapshots(fixed):
    """benedekrozemberczki/pytorch_geometric_temporal 247. A recurrent graph network sums its loss
    over all time steps before one backward. Cure: backward every few steps, and detach."""

    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.keep, self.renew = Convolution(128, 64), Convolution(128, 64)

        def forward(self, nodes, state, edges):
            both = torch.cat([nodes, state], 1)
            return torch.lerp(
                self.renew(both, *edges).tanh(), state, self.keep(both, *edges).sigmoid()
            )

    cell, edges = Cell().cuda(), random_edges(70_000, 1_000_000)
    optimizer = torch.optim.Adam(cell.parameters())
    for _ in range(3):
        state, total = torch.zeros(70_000, 64, device="cuda"), 0
        for time in range(1, 101):
            state = cell(torch.randn(70_000, 64, device="cuda"), state, edges)
            total = total + state.square().mean()
            if time % (10 if fixed else 100) == 0:
                total.backward()
                state, total = state.detach(), 0
        update(optimizer)


main(globals())
