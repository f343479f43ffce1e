"""`vramtrace estimate` on configs and flags as people have them, good and bad."""

import json

import pytest
from model_configs import config_of

CLEAN = config_of("llama", tie_word_embeddings=True)
TEXT = json.dumps(CLEAN, indent=2)
JOB = ("--batch", 2, "--seq", 64, "--json")

SAME_MODEL = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "utf16": TEXT.encode("utf-16"),
    "utf16 without a mark": TEXT.encode("utf-16-be"),
    "latin1": json.dumps({**CLEAN, "by": "Zoë"}, ensure_ascii=False).encode("latin-1"),
    "nulls": {**CLEAN, "head_dim": None, "mlp_bias": None, "architectures": None},
    "null text_config": {**CLEAN, "text_config": None},
    "unknown keys": {**CLEAN, "x": {"hidden_size": 1}, "y": [float("inf"), "NaN"], "z": 10**30},
    "whole floats": {**CLEAN, "hidden_size": 256.0},
    "class for a type": {**CLEAN, "model_type": None, "architectures": ["LlamaForCausalLM"]},
    "nested": {
        "model_type": "llava",
        "architectures": ["LlavaForConditionalGeneration"],
        "vision_config": {"hidden_size": 64},
        "text_config": CLEAN,
    },
}

REFUSED_CONFIGS = [
    ({k: v for k, v in CLEAN.items() if k != "hidden_size"}, "`hidden_size` is missing"),
    ({**CLEAN, "vocab_size": None}, "`vocab_size` is missing"),
    ({**CLEAN, "num_attention_heads": 0}, "`num_attention_heads` is 0"),
    ({**CLEAN, "num_key_value_heads": 0}, "`num_key_value_heads` is 0"),
    ({**CLEAN, "intermediate_size": -4}, "`intermediate_size` is -4"),
    ({**CLEAN, "hidden_size": 256.5}, "`hidden_size` is 256.5"),
    ({**CLEAN, "hidden_size": "\x1b[2J"}, '`hidden_size` is "\\u001B[2J"'),
    ({**CLEAN, "hidden_size": 10**30}, "`hidden_size` is 1e+30, which is too large"),
    ({**CLEAN, "num_hidden_layers": 10**9}, "`num_hidden_layers` is 1000000000, which is too"),
    ({**CLEAN, "hidden_size": 2**30, "vocab_size": 2**30}, "hidden size 1073741824"),
    ({**CLEAN, "hidden_size": float("-inf")}, '`hidden_size` is "-Infinity"'),
    ({**CLEAN, "mlp_bias": "no"}, "`mlp_bias`"),
    ({**CLEAN, "model_type": "mamba"}, "--params"),
    ({**CLEAN, "model_type": "mamba"}, "--simulate"),
    ({**CLEAN, "architectures": ["LlamaForMagic"]}, "LlamaForMagic"),
    ({**CLEAN, "hidden_act": "magic"}, "`hidden_act`"),
    (config_of("gpt2", n_head=7), "7 attention heads"),
    (config_of("gpt2", add_cross_attention=True), "`add_cross_attention`"),
    ({"hidden_size": 256}, "`model_type` is missing"),
    ([CLEAN], "a list"),
    (b"", "is empty"),
    (TEXT[:40].encode(), "line 3"),
]

REFUSED_FLAGS = [
    ("", "--model"),
    ("--params 0", "--params"),
    ("--params -7B", "--params"),
    ("--params 1,5B", "--params"),
    ("--params 7GB", "--params"),
    ("--params nan", "--params"),
    ("--params 7.5", "--params"),
    ("--params 1e400", "--params"),
    ("--params 1e15", "--params"),
    ("--params", "--params needs a value"),
    ("--model MODEL --batch 4", "--seq"),
    ("--model MODEL --seq 4", "--batch"),
    ("--model MODEL --batch 0 --seq 4", "--batch"),
    ("--model MODEL --batch 1 --seq 4k", "--seq"),
    ("--model MODEL --batch 99999999999999999999 --seq 4", "--batch"),
    ("--model MODEL --batch 1e9 --seq 1e9", "--batch"),
    ("--model MODEL --weight-bits 4", "--lora"),
    ("--model MODEL --weight-bits 3 --inference", "8 or 4"),
    ("--model MODEL --lora 8 --formula textbook", "--formula refined"),
    ("--model nowhere", "nowhere"),
    ("--params 7B --shard fsdp", "--gpus"),
    ("--params 7B --gpus 0", "--gpus"),
    ("--params 7B --precision fp8", "fp32, amp, bf16, fp16"),
    ("--params 7B --colour", "--colour"),
]


def save(folder, content):
    path = folder / "config.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def figures(build, path):
    result = json.loads(build.call("vramtrace", "estimate", "--model", path, *JOB).stdout)
    return result["parameters"], result["buckets"]


def refusal(build, *words):
    result = build.call("vramtrace", "estimate", *words, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize("form", SAME_MODEL)
def test_a_config_reads_as_the_clean_one(build, tmp_path, form):
    expected = figures(build, save(tmp_path, CLEAN))
    assert figures(build, save(tmp_path, SAME_MODEL[form])) == expected
    assert figures(build, tmp_path) == expected


@pytest.mark.parametrize(("content", "named"), REFUSED_CONFIGS, ids=lambda x: str(x)[-30:])
def test_a_bad_config_is_refused_by_name(build, tmp_path, content, named):
    assert named in refusal(build, "--python", "no-python", "--model", save(tmp_path, content))


@pytest.mark.parametrize(("flags", "named"), REFUSED_FLAGS)
def test_bad_flags_are_refused_by_name(build, tmp_path, flags, named):
    path = save(tmp_path, CLEAN)
    assert named in refusal(build, *(path if word == "MODEL" else word for word in flags.split()))


@pytest.mark.parametrize(
    "text", ["7B", "7e9", "7,000,000,000", "7b", " 7 B", "7000M", "7_000_000_000", "0.007T"]
)
def test_counts(estimate, text):
    assert estimate(params=text)["parameters"] == 7_000_000_000


def test_a_count_alone_gives_the_weights_state_and_says_what_is_missing(estimate):
    result = estimate(params="1.1B", precision="bf16")
    two_bytes_each = 2_200_000_000
    assert {name: size for name, size in result["buckets"].items() if size} == {
        "parameter": two_bytes_each,
        "gradient": two_bytes_each,
        "optimizer": 2 * two_bytes_each,
        "temporary": two_bytes_each,
    }
    assert "--model" in result["notes"][0]
    sharded = estimate(params="1.1B", precision="bf16", gpus=8, shard="fsdp")
    assert sharded["total"] == result["total"] / 8


def test_a_count_overrides_the_models_and_leaves_its_activations(estimate):
    own = estimate(CLEAN, batch=2, seq=64)["highest"]
    given = estimate(CLEAN, batch=2, seq=64, params="1B")["highest"]
    assert (given["parameter"], given["optimizer"]) == (4 * 10**9, 8 * 10**9)
    assert given["activation"] == own["activation"]


def test_the_text_fits_a_terminal_and_says_that_it_is_an_estimate(build, tmp_path):
    words = ("--model", save(tmp_path, CLEAN), "--batch", 16, "--seq", 4096, "--layer")
    text = build.call("vramtrace", "estimate", *words).stdout
    assert text.startswith("ESTIMATED PEAK")
    assert "rsqrt" in text
    assert max(map(len, text.splitlines())) <= 80
