"""Writes a checkpoint whose weights are holes in sparse files, and so read as zeros."""

import json
import math
import shutil
import struct
import tempfile
from pathlib import Path
from typing import Any

import stand_in_tokenizer
from answer import Json, Refusal, require, serve

# Linux refuses to map a single file that is larger than its memory.
SHARD_BYTES = 2 << 30
MOST_HEADER_BYTES = 100 << 20
METADATA = {"format": "pt", "vramtrace": "hollow"}
INDEX = "model.safetensors.index.json"
WARNING_FILE = "HOLLOW.txt"
WARNING = """\
`vramtrace hollow` made this checkpoint. Its weights are all zeros, and serve only to measure
memory. They are holes in sparse files: a copy by scp, rsync, tar, zip, git or Docker, or an upload
to a hub or a bucket, fills them in to their full size. Make the folder again where it is needed.
"""
WEIGHT_SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".h5", ".msgpack"}
VOCABULARIES = ("tokenizer.json", "tekken.json", "*.model", "*.tiktoken", "vocab.*")
COMPANIONS = (
    *VOCABULARIES,
    "*token*.json",
    "merges.txt",
    "normalizer.json",
    "chat_template.*",
    "*processor_config.json",
    "generation_config.json",
)
DTYPE_CODES = {
    "float64": "F64",
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "complex64": "C64",
    "int64": "I64",
    "int32": "I32",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}


def is_hollow(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(min(length, MOST_HEADER_BYTES)))
            return header["__metadata__"] == METADATA
    except (struct.error, ValueError, KeyError, TypeError):
        return False


def earlier_weights(folder: Path) -> list[Path]:
    """What an earlier run left. Refuses a folder that holds anyone else's work."""
    present = sorted(folder.iterdir()) if folder.exists() else []
    weights = [path for path in present if path.suffix in WEIGHT_SUFFIXES]
    for path in weights:
        if not is_hollow(path):
            raise Refusal(f"{path} may hold real weights, and stays as it is: name a new folder")
    if present and not (folder / WARNING_FILE).exists():
        raise Refusal(f"{folder} is not empty, and is no hollow checkpoint: name a new folder")
    return weights


def check_holes(folder: Path) -> None:
    size = 16 << 20
    with tempfile.NamedTemporaryFile(dir=folder) as probe:
        probe.truncate(size)
        if Path(probe.name).stat().st_blocks * 512 >= size:
            raise Refusal(f"{folder} is on a file system without sparse files: name a local disk")


def stored_tensors(model: Any) -> dict[str, Any]:
    """A weight that has several names is stored under the one that the others are tied to."""
    tied = getattr(model, "all_tied_weights_keys", None) or {}
    first: dict[int, tuple[str, Any]] = {}
    state = model.state_dict(keep_vars=True)
    for name in sorted(state, key=lambda name: name in tied):
        first.setdefault(id(state[name]), (name, state[name]))
    return dict(first.values())


def size_of(tensor: Any) -> int:
    return math.prod(tensor.shape) * tensor.element_size()


def cut_into_shards(tensors: dict[str, Any]) -> list[dict[str, Any]]:
    shards: list[dict[str, Any]] = [{}]
    used = 0
    for name, tensor in tensors.items():
        if used and used + size_of(tensor) > SHARD_BYTES:
            shards.append({})
            used = 0
        shards[-1][name] = tensor
        used += size_of(tensor)
    return shards


def write_shard(path: Path, tensors: dict[str, Any]) -> None:
    header: Json = {"__metadata__": METADATA}
    end = 0
    # The widest types come first, which keeps every tensor aligned.
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):
        start, end = end, end + size_of(tensor)
        code = DTYPE_CODES[str(tensor.dtype).removeprefix("torch.")]
        header[name] = {"dtype": code, "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("xb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)


def replace(path: Path, text: str) -> None:
    """Never writes through a link."""
    path.unlink(missing_ok=True)
    path.write_text(text)


def write_weights(folder: Path, tensors: dict[str, Any]) -> None:
    shards = cut_into_shards(tensors)
    (folder / INDEX).unlink(missing_ok=True)
    if len(shards) == 1:
        write_shard(folder / "model.safetensors", tensors)
        return
    places: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_shard(folder / name, shard)
        places.update(dict.fromkeys(shard, name))
    total = sum(map(size_of, tensors.values()))
    replace(folder / INDEX, json.dumps({"metadata": {"total_size": total}, "weight_map": places}))


def copy_companions(source: Path, folder: Path) -> None:
    if not source.is_dir() or source.samefile(folder):
        return
    for path in {path for pattern in COMPANIONS for path in source.glob(pattern)}:
        if path.is_file() and path.suffix != ".py":
            (folder / path.name).unlink(missing_ok=True)
            shutil.copyfile(path, folder / path.name)


def provide_tokenizer(model: Any, folder: Path) -> str:
    """Says which the folder has: `given`, `stand-in`, `missing` or `needless`."""
    if any(path for pattern in VOCABULARIES for path in folder.glob(pattern)):
        return "given"
    if model.main_input_name != "input_ids":
        return "needless"
    files = stand_in_tokenizer.files_for(model.config.get_text_config())
    if not files or any((folder / name).exists() for name in files):
        return "missing"
    for name, text in files.items():
        replace(folder / name, text)
    return "stand-in"


def make(request: Json) -> Json:
    folder = Path(request["folder"])
    earlier_weights(folder)
    require("torch", "transformers")
    import empty_model
    import torch

    keys = empty_model.read_keys(request["model"])
    dtype = str(empty_model.lookup(keys, "dtype", "torch_dtype") or "float32")
    quantization = empty_model.lookup(keys, "quantization_config")
    if dtype not in ("float32", "float16", "bfloat16"):
        dtype = "bfloat16"
    model = empty_model.build(keys, getattr(torch, dtype))
    tensors = stored_tensors(model)

    folder.mkdir(parents=True, exist_ok=True)
    check_holes(folder)
    for path in earlier_weights(folder):
        path.unlink()
    replace(folder / WARNING_FILE, WARNING)
    known = {"model_type": model.config.model_type, "architectures": [type(model).__name__]}
    replace(folder / "config.json", json.dumps({**empty_model.plain_keys(keys), **known}, indent=2))
    write_weights(folder, tensors)
    stand_in_tokenizer.remove(folder)
    copy_companions(Path(request["model"]), folder)
    tokenizer = provide_tokenizer(model, folder)
    return {
        "class": type(model).__name__,
        "dtype": dtype,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "bytes": sum(map(size_of, tensors.values())),
        "on_disk": sum(path.lstat().st_blocks * 512 for path in folder.iterdir()),
        "was_quantized": bool(quantization),
        "tokenizer": tokenizer,
    }


if __name__ == "__main__":
    serve(make)
