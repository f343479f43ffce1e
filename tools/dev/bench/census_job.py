"""Trains GPT-2 for a while. Usage: census_job.py healthy|leaking|failing SECONDS"""

import contextlib
import itertools
import sys
import time

import torch
from workload import gpt2


def main(job: str, seconds: float) -> None:
    step, kept = gpt2(itertools.repeat(128)), []
    _records = [[number] for number in range(3_000_000 if job == "failing" else 0)]
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        step()
        if job == "leaking":
            kept.append(torch.empty(1 << 20, device="cuda"))
        elif job == "failing":
            with contextlib.suppress(torch.OutOfMemoryError):
                torch.empty(1 << 40, device="cuda")


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
