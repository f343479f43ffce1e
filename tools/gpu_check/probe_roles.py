"""Trains layers that have no module above them, and prints what autograd's graph holds."""

from __future__ import annotations

import json
from typing import Any

import torch
from torch import nn

STEPS = 3
ROWS, WIDTH = 384, 256


def address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def factors_in_graph(loss: Any) -> dict[str, list[int]]:
    """Each product saves its input, and autocast's copy of its weight."""
    held: dict[str, list[int]] = {"activation": [], "weight_cast": []}
    nodes = [loss.grad_fn]
    for node in nodes:
        nodes += [following for following, _ in node.next_functions if following]
        if node.name() == "AddmmBackward0":
            held["activation"].append(address(node._saved_mat1))
            held["weight_cast"].append(address(node._saved_mat2))
    return held


def main() -> None:
    layers = [nn.Linear(WIDTH, WIDTH).cuda() for _ in range(4)]
    weights = [weight for layer in layers for weight in layer.parameters()]
    optimizer = torch.optim.SGD(weights, lr=0.01)
    for step in range(STEPS):
        x = torch.randn(ROWS, WIDTH, device="cuda", requires_grad=True)
        with torch.autocast("cuda", torch.float16):
            for layer in layers:
                x = layer(x).relu()
        loss = x.sum()
        held = factors_in_graph(loss)
        # The last graph is kept, so that nothing else takes its addresses.
        loss.backward(retain_graph=step == STEPS - 1)
        optimizer.step()
        optimizer.zero_grad()
    held["parameter"] = [address(weight) for weight in weights]
    print(json.dumps({"held": held, "steps": STEPS}), flush=True)


if __name__ == "__main__":
    main()
