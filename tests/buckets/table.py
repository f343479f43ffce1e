"""Runs every case, and prints how right its buckets are: `make bucket-table`."""

import math
import tempfile
from pathlib import Path

from buckets.cases import CASES
from harness.build import Build
from harness.gpu import Gpu


def percent(share):
    """Rounded down, so that 100% means every byte."""
    return f"{math.floor(share * 10_000) / 100:g}%"


with tempfile.TemporaryDirectory() as scratch:
    gpu = Gpu(Build(), Path(scratch))
    print("| Training | Right, at the worst moment | Named by the referee, at least |")
    print("|---|--:|--:|")
    for name, case in CASES.items():
        scores = case.run(gpu)[2]
        right, named = min(s.share for s in scores), min(s.named for s in scores)
        print(f"| {name} | {percent(right)} | {percent(named)} |", flush=True)
    gpu.close()
