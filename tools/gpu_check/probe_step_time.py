"""Prints the median seconds of a training step, for two jobs."""

from __future__ import annotations

import json
import time
from statistics import median

import torch
from models import decoder

WARM_UP, STEPS = 5, 20
# Layers, width, vocabulary and the batch's shape. The first keeps a GPU busy. The second waits for
# the processor, where the tracer's time is spent.
JOBS = {"gpt2_small": (12, 768, 50304, (4, 1024)), "tiny_gpt": (12, 128, 1000, (4, 64))}


def seconds_per_step(layers: int, width: int, vocabulary: int, shape: tuple[int, int]) -> float:
    with torch.device("cuda"):
        model, tokens = decoder(layers, width, vocabulary), torch.randint(vocabulary, shape)
    optimizer = torch.optim.AdamW(model.parameters())
    seconds = []
    for _ in range(WARM_UP + STEPS):
        start = time.perf_counter()
        with torch.autocast("cuda", torch.float16):
            loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return median(seconds[WARM_UP:])


if __name__ == "__main__":
    print(json.dumps({name: seconds_per_step(*job) for name, job in JOBS.items()}))
