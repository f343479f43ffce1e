"""One side of the tracer's benchmark: runs a round of a workload for each line of standard input.

A line is `WORKLOAD MODE STEPS`, and the answer is a line of JSON. The mode is `plain`, or PyTorch's
own recorder with `python` or `all` stacks.
"""

import argparse
import ctypes
import gc
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers

TINY_TENSORS_IN_STEP = 2000


def gpt2(lengths: Iterator[int]) -> Callable[[], None]:
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        tokens = torch.zeros(8, next(lengths), dtype=torch.long, device="cuda")
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def tiny() -> Callable[[], None]:
    start = torch.zeros(16, device="cuda")

    def step() -> None:
        value = start
        for _ in range(TINY_TENSORS_IN_STEP // 2):
            value = (value + start) * start

    return step


WORKLOADS: dict[str, Callable[[], Callable[[], None]]] = {
    "gpt2": lambda: gpt2(itertools.repeat(1024)),
    "varied": lambda: gpt2(itertools.cycle(range(1024, 16, -1))),
    "tiny": tiny,
}


def resident() -> int:
    """Bytes that are this process's own. Code that files back is shared with others."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) * 1024


def allocations() -> int:
    return int(torch.cuda.memory_stats()["allocation.all.allocated"])


def run_round(step: Callable[[], None], mode: str, steps: int) -> dict[str, float]:
    counter = os.environ.get("BENCH_COUNTER")
    if mode != "plain":
        torch.cuda.memory._record_memory_history(stacks=mode)
    times = []
    # The step that warms up runs from the same line as the rest, or their stacks would be new.
    for number in range(1 + steps):
        if number == 1:
            before = allocations()
            if counter:
                ctypes.CDLL(counter).start_counting()
        start = time.process_time_ns()
        step()
        times.append(time.process_time_ns() - start)
    if counter:
        ctypes.CDLL(counter).stop_counting()
    result = {"ns": min(times[1:]), "allocations": (allocations() - before) / steps}
    torch.cuda.memory._record_memory_history(enabled=None)
    return {**result, "all_allocations": allocations(), "resident": resident()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["gpt2", "tiny"])
    parser.add_argument("--keep", type=int, default=0, help="small tensors to keep throughout")
    arguments = parser.parse_args()
    _kept = [torch.empty(128, device="cuda") for _ in range(arguments.keep)]
    steps = {name: WORKLOADS[name]() for name in arguments.workloads}
    for step in [*steps.values()] * 3:
        step()
    gc.disable()
    for line in sys.stdin:
        workload, mode, count = line.split()
        print(json.dumps(run_round(steps[workload], mode, int(count))), flush=True)


if __name__ == "__main__":
    main()
