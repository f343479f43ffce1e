"""Gives a model on the meta device its GPU memory, quantized weights at their packed size."""

import math
import re
from typing import Any

import torch
from answer import Json
from transformers.pytorch_utils import Conv1D

SPARED_LISTS = (
    "modules_to_not_convert",
    "ignore",
    "ignored_layers",
    "llm_int8_skip_modules",
    "exclude_modules",
)


def _is_spared(name: str, patterns: list[str]) -> bool:
    for pattern in patterns:
        try:
            if pattern in name or re.match(pattern.removeprefix("re:"), name):
                return True
        except re.error:
            continue
    return False


def quantized_weights(model: Any, layout: Json, settings: Any) -> list[Any]:
    """`settings` is the config's own `quantization_config`, or None."""
    lists = [settings.get(key) for key in SPARED_LISTS] if isinstance(settings, dict) else []
    spared = [str(pattern) for each in lists if isinstance(each, list) for pattern in each]
    head = None if layout["of_head"] else model.get_output_embeddings()
    tables = {id(each.weight) for each in model.modules() if isinstance(each, torch.nn.Embedding)}
    found = {}
    for name, module in model.named_modules():
        if module is head or _is_spared(name, spared):
            continue
        if isinstance(module, (torch.nn.Linear, Conv1D)):
            found[id(module.weight)] = module.weight
        elif layout["of_experts"] and "expert" in name:
            found.update({id(each): each for each in module.parameters(False) if each.dim() == 3})
    return [weight for key, weight in found.items() if key not in tables]


def packed_bytes(weight: Any, layout: Json) -> float:
    *experts, rows, columns = weight.shape
    blocks = math.ceil(rows / (layout["block_rows"] or rows))
    blocks *= math.ceil(columns / (layout["block_columns"] or columns))
    scales = blocks * layout["block_bytes"] + columns * layout["column_bytes"]
    return math.prod(experts) * (rows * columns * layout["bits"] / 8 + scales)


def _on_gpu(tensors: list[Any]) -> list[Any]:
    """By way of a module, so that a trace shows them as weights."""
    holder = torch.nn.ParameterList(torch.nn.Parameter(each, False) for each in tensors)
    return [each.data for each in holder.to_empty(device="cuda")]


def _overlay(packed: list[Any], layout: Json) -> dict[int, Any]:
    """The packed weights all lie over one block of their total size. No value is ever computed,
    so each can pass for a 16-bit matrix, and no quantization library is needed."""
    total = math.ceil(sum(packed_bytes(weight, layout) for weight in packed))
    size = max(total, *(weight.nbytes for weight in packed))
    (block,) = _on_gpu([torch.empty(size, dtype=torch.uint8, device="meta")])
    views = {id(each): block[: each.nbytes].view(each.dtype).view(each.shape) for each in packed}
    return {key: torch.nn.Parameter(view, requires_grad=False) for key, view in views.items()}


def place(model: Any, packed: list[Any], layout: Json) -> None:
    placed = _overlay(packed, layout) if packed else {}
    weights = [weight for weight in model.parameters() if id(weight) not in placed]
    buffers = list(model.buffers())
    for weight, memory in zip(weights, _on_gpu(weights)):
        placed[id(weight)] = torch.nn.Parameter(memory, weight.requires_grad)
    for buffer, memory in zip(buffers, _on_gpu(buffers)):
        placed[id(buffer)] = memory.zero_()
    for module in model.modules():
        for table in (module._parameters, module._buffers):
            table.update({name: placed[id(old)] for name, old in table.items() if old is not None})
