"""Single layers and losses in plain PyTorch, with the peaks that Liger Kernel's benchmarks give.

Each function makes its tensors, and returns the step to repeat. Gradients are never cleared.
"""

import statistics
from functools import partial

import torch
from torch import nn
from torch.nn import functional

TOKENS = 8 * 2048
VOCABULARY = 128256


def leaf(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, requires_grad=True)


def cross_entropy(classes):
    logits, labels = leaf(TOKENS, classes), torch.zeros(TOKENS, dtype=int)
    return lambda: functional.cross_entropy(logits, labels).backward()


def head_and_loss(tokens):
    """The benchmark also builds the head that it compares with, and leaves it unused."""
    heads = [leaf(VOCABULARY, 4096, dtype=torch.bfloat16) for _ in range(2)]
    hidden, labels = leaf(tokens, 4096, dtype=torch.bfloat16), torch.zeros(tokens, dtype=int)
    return lambda: functional.cross_entropy(functional.linear(hidden, heads[0]), labels).backward()


def gated_mlp(length, activation, batch, width=4096, inner=11008, backward=True):
    hidden = leaf(batch, length, width, dtype=torch.bfloat16)
    shapes = [(width, inner), (width, inner), (inner, width)]
    gate, up, down = (nn.Linear(*shape, bias=False, dtype=torch.bfloat16) for shape in shapes)

    def step():
        output = down(activation(gate(hidden)) * up(hidden))
        if backward:
            output.backward(torch.empty_like(output), retain_graph=True)

    return step


def through(norm, hidden):
    gradient = torch.empty_like(hidden)
    return lambda: norm(hidden).backward(gradient, retain_graph=True)


def layer_norm(width):
    return through(nn.LayerNorm(width), leaf(4096, width))


def group_norm(channels):
    return through(nn.GroupNorm(channels // 4, channels), leaf(128, channels, 512))


def rms_norm(width):
    """As Llama writes it out, with an fp32 weight."""
    weight = leaf(width)

    def norm(hidden):
        wide = hidden.float()
        return weight * (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).bfloat16()

    return through(norm, leaf(2048, width, dtype=torch.bfloat16))


def kl_divergence(classes):
    ours, theirs = leaf(TOKENS, classes).log_softmax(-1), torch.empty(TOKENS, classes).softmax(-1)
    loss = partial(functional.kl_div, ours, theirs, reduction="batchmean")
    return lambda: loss().backward(retain_graph=True)


def total_variation(classes):
    ours, theirs = leaf(TOKENS, classes).softmax(-1), torch.empty(TOKENS, classes).softmax(-1)
    return lambda: (((ours - theirs).abs() / 2).sum() / TOKENS).backward(retain_graph=True)


def peak(make_step, size):
    """The median of ten steps' peaks of allocated memory, in MiB."""
    with torch.device("cuda"):
        step = make_step(size)
    peaks = []
    for _ in range(10):
        torch.cuda.reset_peak_memory_stats()
        step()
        peaks.append(torch.cuda.max_memory_allocated() / 2**20)
    return statistics.median(peaks)


def doubling(first, *figures):
    return {first << index: figure for index, figure in enumerate(figures)}


GEGLU = partial(gated_mlp, activation=partial(functional.gelu, approximate="tanh"), batch=8)
SWIGLU = partial(gated_mlp, activation=functional.silu, batch=4)
SERIES = {
    "cross-entropy": (
        cross_entropy,
        doubling(4096, 1280.126, 2560.126, 5120.126, 10240.126, 20480.125, 40960.125),
    ),
    "head and loss": (head_and_loss, doubling(4096, 6092.282, 9162.313, 15302.376, 27582.5)),
    "GeGLU": (GEGLU, doubling(1024, 1992.25, 3452.25, 6372.25, 12212.25)),
    "GeGLU, forward": (
        partial(GEGLU, backward=False),
        doubling(1024, 1090.25, 1906.25, 3538.25, 6802.25),
    ),
    "SwiGLU": (SWIGLU, doubling(1024, 1294.25, 1992.25, 3452.25, 6372.25)),
    "small SwiGLU": (
        partial(SWIGLU, batch=2, width=2048, inner=4096),
        doubling(1024, 264.25, 400.25, 688.25, 1264.25, 2416.25),
    ),
    "layer norm": (layer_norm, doubling(1024, 80.062, 160.094, 320.156, 640.281, 1280.531)),
    "RMS norm": (rms_norm, doubling(1024, 80.02, 160.031, 320.055, 640.102, 1280.195, 2560.383)),
    "group norm": (
        group_norm,
        doubling(32, 40.066, 80.129, 160.254, 320.508, 641.016, 1282.031, 2564.062),
    ),
    "KL divergence": (kl_divergence, doubling(4096, 1792, 3584, 7168, 14336, 28672, 57344)),
    "total variation": (
        total_variation,
        doubling(4096, 2048.001, 4096.001, 8192.001, 16384, 32768, 65536),
    ),
}
LAYERS = [
    (f"{name}, {size}: MiB", real, partial(peak, make_step, size))
    for name, (make_step, figures) in SERIES.items()
    for size, real in figures.items()
]
