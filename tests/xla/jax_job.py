"""Trains a small Flax model with Optax, and prints JAX's own figures.

Usage: jax_job.py [OPTION...]
Options: donate, bare (arguments whose names say nothing), sharded, huge
"""

import json
import sys

import flax.linen as nn
import jax
import numpy as np
import optax

options = sys.argv[1:]
STEPS = 4
BATCH = 32


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(16, (3, 3))(x))
        x = nn.relu(nn.Dense(1024)(x.reshape(len(x), -1)))
        return nn.Dense(10)(x)


model, optimizer = Net(), optax.adam(1e-3)
inputs, targets = np.ones((BATCH, 16, 16, 3), "float32"), np.ones((BATCH, 10), "float32")


def train_step(params, opt_state, x, y):
    if "huge" in options:
        x, y = x.repeat(8192, 0), y.repeat(8192, 0)
    loss, gradients = jax.value_and_grad(lambda p: ((model.apply(p, x) - y) ** 2).mean())(params)
    updates, opt_state = optimizer.update(gradients, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


def bare_step(a, b, x, y):
    return train_step(a, b, x, y)


shapes = jax.eval_shape(model.init, jax.random.key(0), inputs[:1])
weights = jax.tree.map(lambda leaf: jax.device_put(np.zeros(leaf.shape, leaf.dtype)), shapes)
state = jax.jit(optimizer.init)(weights)
if "sharded" in options:
    mesh = jax.sharding.Mesh(jax.devices(), "batch")
    weights, state = jax.device_put((weights, state), jax.NamedSharding(mesh, jax.P()))
    inputs, targets = jax.device_put((inputs, targets), jax.NamedSharding(mesh, jax.P("batch")))
donated = (0, 1) if "donate" in options else ()
step = jax.jit(bare_step if "bare" in options else train_step, donate_argnums=donated)
for _ in range(STEPS):
    weights, state, loss = step(weights, state, inputs, targets)
    loss.block_until_ready()


def size(tree):
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree) if leaf.ndim)


usage = step.lower(weights, state, inputs, targets).compile().memory_analysis()
counters = jax.devices()[0].memory_stats()
print(
    json.dumps(
        {
            "peak": counters["peak_bytes_in_use"],
            "allocations": counters["num_allocs"],
            "parameter": size(weights),
            "optimizer": size(state),
            "temporaries": usage.temp_size_in_bytes,
            "steps": STEPS,
        }
    )
)
