"""A model on the meta device, from a config.json and transformers' own classes alone."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from answer import Json, Refusal

MOST_LAYERS = 2048
# Through these a config can have code fetched and run.
NAMES_CODE = ("auto_map", "custom_pipelines", "trust_remote_code", "_implementation", "kernel")
SEQUENCE_TO_SEQUENCE = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ")
ONE_STACK = ("IMAGE_TEXT_TO_TEXT", "MASKED_LM", "CAUSAL_LM")


def _is_left_out(key: str, value: object) -> bool:
    if key == "quantization_config":
        return True
    names_something = isinstance(value, (str, dict)) or key == "trust_remote_code"
    return names_something and any(word in key for word in NAMES_CODE)


def plain_keys(keys: Json) -> Json:
    """Without what names code, and without quantization."""
    return {
        key: plain_keys(value) if isinstance(value, dict) else value
        for key, value in keys.items()
        if not _is_left_out(key, value)
    }


def config_file(model: str) -> Path:
    return Path(model, "config.json") if Path(model).is_dir() else Path(model)


def read_keys(model: str) -> Json:
    saved = config_file(model).read_bytes()
    try:
        return json.loads(saved)
    except UnicodeDecodeError:
        return json.loads(saved.decode("latin-1"))


def lookup(keys: Json, *names: str) -> Any:
    """The first of `names` that is given, at the top or for the language model."""
    scopes = [keys, keys.get("text_config") or {}]
    return next((scope[name] for scope in scopes for name in names if scope.get(name)), None)


def _not_known(what: str) -> Refusal:
    return Refusal(
        f"transformers {transformers.__version__} has no {what}. A newer one may (`pip install "
        "-U transformers`); code from a model's repository is never run"
    )


def _check_depth(keys: Json) -> None:
    for key, value in keys.items():
        if isinstance(value, dict):
            _check_depth(value)
        elif key.endswith(("layers", "n_layer")) and isinstance(value, int) and value > MOST_LAYERS:
            raise Refusal(f"`{key}` is {value}, which is too large: the limit is {MOST_LAYERS}")


def _named_class(keys: Json) -> Any:
    names = keys.get("architectures")
    if not names:
        return None
    name = names[0] if isinstance(names, list) else names
    found = getattr(transformers, str(name), None)
    if not (isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)):
        raise _not_known(f"class {name!r}")
    return found


def _usual_class(config: Any) -> Any:
    for task in SEQUENCE_TO_SEQUENCE if getattr(config, "is_encoder_decoder", False) else ONE_STACK:
        classes = getattr(transformers, f"MODEL_FOR_{task}_MAPPING", {})
        if type(config) in classes:
            return classes[type(config)]
    return transformers.MODEL_MAPPING[type(config)]


def build(keys: Json, dtype: torch.dtype, attention: "str | None" = None) -> Any:
    _check_depth(keys)
    family = keys.get("model_type")
    if family and str(family) not in transformers.CONFIG_MAPPING:
        raise _not_known(f"model type {family!r}")
    model_class = _named_class(keys)
    if not family and not model_class:
        raise Refusal("`model_type` is missing, so the family is unknown")
    config_class = transformers.CONFIG_MAPPING[family] if family else model_class.config_class
    release = tuple(int(part) for part in transformers.__version__.split(".")[:2])
    options = {"dtype" if release >= (4, 56) else "torch_dtype": dtype}
    try:
        config = config_class.from_dict(plain_keys(keys))
        with torch.device("meta"):
            return (model_class or _usual_class(config))._from_config(
                config, attn_implementation=attention, **options
            )
    except Exception as error:
        raise Refusal(f"transformers cannot build it: {type(error).__name__}: {error}") from error
