"""Trains a small model for a few steps, and prints what PyTorch and NVML say of its memory."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

import torch
from models import MODELS
from nvml_usage import nvml_usage
from torch import nn

STEPS = 4
OPTIMIZERS: dict[str, Callable[[Any], Any]] = {
    "sgd": lambda parameters: torch.optim.SGD(parameters, lr=0.01),
    "momentum": lambda parameters: torch.optim.SGD(parameters, lr=0.01, momentum=0.9),
    "adam": lambda parameters: torch.optim.Adam(parameters, lr=0.001),
}


def wrap_in_ddp(model: Any) -> Any:
    rank, ranks = int(os.environ.get("PROBE_RANK", "0")), int(os.environ.get("PROBE_RANKS", "1"))
    # A traced job that died leaves its store behind, and a bare one follows it.
    store = os.path.abspath(f"ddp-{'traced' if 'VRAMTRACE_OUTPUT' in os.environ else 'bare'}.store")
    torch.distributed.init_process_group("nccl", f"file://{store}", rank=rank, world_size=ranks)
    return nn.parallel.DistributedDataParallel(model, device_ids=[rank])


def replay_as_graph(step: Callable[[], Any]) -> list[float]:
    """Captures in the global mode, in which a careless query by the tracer would be fatal."""
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()
    losses = []
    for _ in range(STEPS):
        graph.replay()
        losses.append(loss.item())
    return losses


def addresses(tensors: Iterable[Any]) -> list[int]:
    return [t.untyped_storage().data_ptr() for t in tensors if torch.is_tensor(t) and t.is_cuda]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=list(MODELS))
    parser.add_argument("precision", choices=["fp32", "amp"])
    parser.add_argument("optimizer", choices=list(OPTIMIZERS))
    parser.add_argument("mode", nargs="?", choices=["ddp", "compile", "graph"])
    options = parser.parse_args()

    torch.manual_seed(0)
    device = int(os.environ.get("PROBE_RANK", "0"))
    nvml_before = nvml_usage(device)
    torch.cuda.set_device(device)
    model, batch = (part.cuda() for part in MODELS[options.model]())
    optimizer = OPTIMIZERS[options.optimizer](model.parameters())
    wrap = {"ddp": wrap_in_ddp, "compile": torch.compile}.get(options.mode)
    network = wrap(model) if wrap else model

    def step() -> Any:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16, enabled=options.precision == "amp"):
            loss = network(batch).float().square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    is_graph = options.mode == "graph"
    losses = replay_as_graph(step) if is_graph else [step().item() for _ in range(STEPS)]
    statistics = torch.cuda.memory_stats()
    result = {
        "torch": torch.__version__,
        "losses": [loss.hex() for loss in losses],
        "allocations": statistics["allocation.all.allocated"],
        "peak_allocated": statistics["allocated_bytes.all.peak"],
        "peak_reserved": statistics["reserved_bytes.all.peak"],
        "reserved": statistics["reserved_bytes.all.current"],
        "nvml_before": nvml_before,
        "nvml": nvml_usage(device),
        "held": {
            "parameter": addresses(model.parameters()),
            "gradient": addresses(parameter.grad for parameter in model.parameters()),
            "optimizer": addresses(v for s in optimizer.state.values() for v in s.values()),
        },
    }
    print(json.dumps(result), flush=True)
    if options.mode == "ddp":
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
