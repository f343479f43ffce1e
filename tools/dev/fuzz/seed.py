"""Does a little of all that the readers must understand, and saves snapshots of it."""

import contextlib
import pickle
import sys
from pathlib import Path

import torch

MIB = 2**20


def block(mebibytes: int, device: str = "cuda:0") -> torch.Tensor:
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device=device)


def train() -> None:
    model, kept = torch.nn.Linear(1024, 512, bias=False).cuda(), []
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    for step in range(1, 4):
        with torch.autocast("cuda"):
            kept.append(model(torch.empty(4096 * step, 1024, device="cuda")))
        kept[-1].sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    kept.append(kept[0].nonzero())  # raises a doubt
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        block(1)
    graph.replay()


def streams() -> None:
    side = torch.cuda.Stream()
    torch.empty(3 * MIB, pin_memory=True)
    kept = [block(30), block(1), block(3, "cuda:1")]
    kept[0].record_stream(side)
    with torch.cuda.stream(side):
        block(50)
    del kept[0]
    with contextlib.suppress(torch.OutOfMemoryError):
        block(4096)
    kept.append(block(25))
    torch.cuda.empty_cache()


def die() -> None:
    with torch.cuda.use_mem_pool(torch.cuda.MemPool()):
        block(3)
    block(60)
    kept = [block(2), block(200)]
    block(150)
    kept.append(block(160))
    kept.append(block(512))


def main() -> None:
    name, folder = sys.argv[1:]
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        {"train": train, "streams": streams, "die": die}[name]()
    finally:
        snapshot = torch.cuda.memory._snapshot()
        for protocol in (0, 2, 4):
            Path(folder, f"{name}-{protocol}.pickle").write_bytes(pickle.dumps(snapshot, protocol))


main()
