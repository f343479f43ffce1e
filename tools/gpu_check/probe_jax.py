"""Trains one matrix in JAX, and prints JAX's own counters under the report's names for them."""

from __future__ import annotations

import importlib
import json
from typing import Any

STEPS = 3

if __name__ == "__main__":
    jax = importlib.import_module("jax")
    gpu = jax.devices("gpu")[0]

    def step(weights: Any, batch: Any) -> Any:
        gradient = jax.grad(lambda matrix: jax.numpy.tanh(batch @ matrix).sum())(weights)
        return weights - 0.1 * gradient

    weights, batch = jax.numpy.ones((512, 512)), jax.numpy.ones((64, 512))
    compiled = jax.jit(step)
    for _ in range(STEPS):
        weights = compiled(weights, batch).block_until_ready()
    counters = gpu.memory_stats()
    said = {
        "allocations": counters["num_allocs"],
        "peak_allocated": counters["peak_bytes_in_use"],
        "peak_reserved": counters["peak_pool_bytes"],
        "steps": STEPS,
    }
    print(json.dumps(said))
