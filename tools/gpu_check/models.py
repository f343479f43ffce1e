"""Models in plain PyTorch, since the machine under test may have no other package."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Any) -> Any:
        return self.weight * x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)


class GatedUnit(nn.Module):
    def forward(self, x: Any) -> Any:
        gate, value = x.chunk(2, dim=-1)
        return functional.silu(gate) * value


class Block(nn.Module):
    """Like GPT-2's, or if `gated` like Llama's, with its norm and no biases."""

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        norm, bias = (RMSNorm if gated else nn.LayerNorm), not gated
        self.qkv = nn.Sequential(norm(width), nn.Linear(width, 3 * width, bias))
        self.mix = nn.Linear(width, width, bias)
        self.mlp = nn.Sequential(
            norm(width),
            nn.Linear(width, (8 if gated else 4) * width, bias),
            GatedUnit() if gated else nn.GELU(),
            nn.Linear(4 * width, width, bias),
        )

    def forward(self, x: Any) -> Any:
        query, key, value = self.qkv(x).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def decoder(layers: int, width: int, vocabulary: int, gated: bool = False) -> Any:
    embedding, head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary, False)
    if not gated:
        embedding.weight = head.weight
    return nn.Sequential(embedding, *(Block(width, gated) for _ in range(layers)), head)


def mlp() -> tuple[Any, Any]:
    return nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 10)), torch.randn(64, 512)


def conv() -> tuple[Any, Any]:
    layers = nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 10, 3)
    return nn.Sequential(*layers), torch.randn(16, 3, 32, 32)


def gpt2() -> tuple[Any, Any]:
    return decoder(2, 128, 1000), torch.randint(1000, (4, 64))


def llama() -> tuple[Any, Any]:
    return decoder(2, 128, 1000, gated=True), torch.randint(1000, (4, 64))


# Each gives a small model and a batch for it.
MODELS = {model.__name__: model for model in (mlp, conv, gpt2, llama)}
