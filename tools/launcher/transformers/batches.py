"""A batch for a model of transformers, by the input that it takes and the head that it has."""

import inspect
from typing import Any

import torch
from answer import Json, Refusal

# An ordinary token: the first few of a vocabulary tend to pad or to end a text.
TOKEN = 11
LABEL_EACH_TOKEN = ("LM", "LMHeadModel", "Generation", "TokenClassification")


def _tokens(model: Any, *shape: int) -> Any:
    vocabulary = getattr(model.config.get_text_config(), "vocab_size", None) or TOKEN + 1
    return torch.full(shape, min(TOKEN, vocabulary - 1), device="cuda")


def _main_input(model: Any, batch: int, length: int, notes: list[str]) -> Any:
    config, name = model.config, model.main_input_name
    if name == "input_ids":
        return _tokens(model, batch, length)
    if name == "input_values":
        shape = [length]
        notes.append("--seq counts the samples of a recording.")
    elif name == "input_features" and hasattr(config, "max_source_positions"):
        shape = [config.num_mel_bins, 2 * config.max_source_positions]
        notes.append(f"Each recording has the model's {shape[1]} frames; --seq counts its text.")
    elif name == "pixel_values" and getattr(config, "image_size", None):
        side = config.image_size
        shape = [config.num_channels, *([side, side] if isinstance(side, int) else side)]
        notes.append(f"Each image has the config's size, {shape[1]} x {shape[2]}, whatever --seq.")
    else:
        raise Refusal(
            f"{type(model).__name__} takes {name}, whose shape the config does not give. Leave "
            "out --batch and --seq, or run your own script with `vramtrace run --simulate`"
        )
    return torch.zeros(batch, *shape, dtype=model.dtype, device="cuda")


def make(model: Any, job: Json, notes: list[str]) -> Json:
    batch, length = job["batch"], job["seq"]
    inputs = {model.main_input_name: _main_input(model, batch, length, notes)}
    if job["generate"]:
        return inputs
    most = getattr(model.config, "max_target_positions", None) or length
    if length > most:
        length = most
        notes.append(f"The decoder takes at most {most} tokens, so --seq is cut to that.")
    takes = inspect.signature(model.forward).parameters
    kind = type(model).__name__
    if not job["inference"] and "labels" in takes:
        if kind.endswith(LABEL_EACH_TOKEN):
            inputs["labels"] = inputs.get("input_ids", _tokens(model, batch, length))
        elif kind.endswith("Classification"):
            inputs["labels"] = torch.zeros(batch, dtype=torch.long, device="cuda")
    if "decoder_input_ids" in takes and "labels" not in inputs:
        inputs["decoder_input_ids"] = _tokens(model, batch, length)
    if "decoder_input_ids" in takes and "input_ids" in inputs:
        notes.append("The decoder's sequence is taken to be as long as the encoder's.")
    return inputs
