"""A tokenizer for a hollow checkpoint that was given none: byte-level BPE with made-up merges.

It has the model's vocabulary size and special ids, and gives back any text that it encoded.
"""

import itertools
import json
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from answer import Json

FILES = ("tokenizer.json", "tokenizer_config.json")
MARK = "<|hollow_"
MOST_TOKENS = 1 << 21
# Byte-level BPE spells the 68 unprintable bytes with the characters from U+0100 on.
BYTES = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 256 + 68))]
SPACE = "\u0120"
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:{{ '\\n' }}"
    "{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content }}{{ eos_token }}{% endgeneration %}"
    "{% else %}{{ message.content }}{{ eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{{ '\\n' }}{% endif %}"
)


def _merges() -> Iterator[tuple[str, str]]:
    """Every piece of two letters, then of three, then of four. A space may start one."""
    letters = string.ascii_lowercase
    pairs = [first + second for first in SPACE + letters for second in letters]
    yield from ((pair[0], pair[1]) for pair in pairs)
    yield from itertools.product(pairs, letters)
    yield from itertools.product(pairs, (pair for pair in pairs if SPACE not in pair))


def _special_ids(config: Any, size: int) -> dict[str, int]:
    ids = {}
    for role in ("eos", "pad", "bos"):
        given = getattr(config, f"{role}_token_id", None)
        given = given[0] if isinstance(given, list) and given else given
        if isinstance(given, int) and 0 <= given < size:
            ids[role] = given
    ids.setdefault("eos", size - 1)
    ids.setdefault("pad", ids["eos"])
    return ids


def _describe(size: int, special: dict[int, str]) -> Json:
    merges = list(itertools.islice(_merges(), size - len(special) - len(BYTES)))
    unused = (f"<{number}>" for number in itertools.count())
    pieces = itertools.chain(BYTES, map("".join, merges), unused)
    vocabulary = {special.get(index) or next(pieces): index for index in range(size)}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": text, "special": True, **plain}
            for index, text in sorted(special.items())
        ],
        "pre_tokenizer": by_bytes,
        "decoder": by_bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": list(map(" ".join, merges))},
    }


def remove(folder: Path) -> None:
    for path in (folder / name for name in FILES):
        if path.is_file() and MARK.encode() in path.read_bytes():
            path.unlink()


def files_for(config: Any) -> dict[str, str]:
    """Their names and texts. There are none for a vocabulary that cannot hold the bytes."""
    size = getattr(config, "vocab_size", None) or 0
    ids = _special_ids(config, size)
    if not len(BYTES) + len(ids) <= size <= MOST_TOKENS:
        return {}
    special = {index: f"{MARK}{role}|>" for role, index in reversed(ids.items())}
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "chat_template": CHAT_TEMPLATE,
        "unk_token": special[ids["eos"]],
        **{f"{role}_token": special[index] for role, index in ids.items()},
    }
    contents = (_describe(size, special), settings)
    return {name: json.dumps(each, separators=(",", ":")) for name, each in zip(FILES, contents)}
