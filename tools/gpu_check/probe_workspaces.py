"""What a few convolutions take beside their results: cuDNN's workspace, and any copies for it.

Usage: probe_workspaces.py heuristic|benchmark
"""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Callable
from typing import Any

import torch

BATCH = 32
# Channels in and out, kernel, stride, padding and groups; then the image's side.
CONVOLUTIONS = {
    "resnet_stem": ((3, 64, 7, 2, 3, 1), 224),
    "resnet_3x3": ((64, 64, 3, 1, 1, 1), 56),
    "resnet_1x1": ((1024, 256, 1, 1, 0, 1), 14),
    "depthwise": ((144, 144, 3, 1, 1, 144), 56),
    "vit_patches": ((3, 1024, 16, 16, 0, 1), 224),
}


def with_transient_bytes(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    torch.cuda.reset_peak_memory_stats()
    result = function(*arguments)
    statistics = torch.cuda.memory_stats()
    return result, statistics["requested_bytes.all.peak"] - statistics[
        "requested_bytes.all.current"
    ]


def measure(name: str, dtype: Any) -> dict[str, Any]:
    (inputs, outputs, kernel, stride, padding, groups), side = CONVOLUTIONS[name]
    where = {"device": "cuda", "dtype": dtype}
    layer = torch.nn.Conv2d(inputs, outputs, kernel, stride, padding, 1, groups, False, **where)
    images = torch.randn(BATCH, inputs, side, side, requires_grad=True, **where)
    output, forward = with_transient_bytes(layer, images)
    leaves, gradient = (images, layer.weight), torch.ones_like(output)
    _, backward = with_transient_bytes(torch.autograd.grad, output, leaves, gradient)
    case = {"name": name, "layer": repr(layer), "input": images.shape, "dtype": str(dtype)}
    return {**case, "forward": forward, "backward": backward}


def main() -> None:
    torch.backends.cudnn.benchmark = sys.argv[1] == "benchmark"
    cases = itertools.product(CONVOLUTIONS, (torch.float32, torch.float16))
    versions = {"torch": torch.__version__, "cudnn": torch.backends.cudnn.version()}
    print(json.dumps({**versions, "convolutions": [measure(*case) for case in cases]}))


if __name__ == "__main__":
    main()
