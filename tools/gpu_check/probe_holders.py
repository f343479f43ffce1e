"""Leaks into a list and into graphs while it trains, and then runs out of memory. Prints what each
holder has by PyTorch's own count, and the losses."""

from __future__ import annotations

import json

import torch
from torch import nn

STEPS = 6


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    history, penalties, losses, in_graphs = [], [], [], 0
    for _ in range(STEPS):
        outputs = model(torch.randn(512, 256, device="cuda"))
        loss = outputs.square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(repr(loss.item()))
        history.append(outputs.detach())
        before = torch.cuda.memory_allocated()
        penalties.append(model(torch.randn(512, 256, device="cuda")).square().mean())
        in_graphs += torch.cuda.memory_allocated() - before
    try:
        torch.empty(1 << 46, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        holders = {"history": sum(each.nbytes for each in history), "penalties": in_graphs}
        print(json.dumps({"holders": holders, "losses": losses}))


if __name__ == "__main__":
    main()
