"""What a config says of its checkpoint, and the keys that the formula cannot follow."""

import json

import pytest
from model_configs import config_of

LLAMA = config_of("llama")
MIXTRAL = config_of("mixtral")
SERVING = {"batch": 1, "seq": 8, "inference": True, "precision": "bf16"}
ATTENTION = [(256, 256), (128, 256), (128, 256), (256, 256)]
MLP = [(704, 256), (704, 256), (256, 704)]
EXPERTS = 8 * [(1408, 256), (256, 704)]


def groups(rows, columns, size):
    return rows * -(-columns // size)


def compressed(**weights):
    group = {"targets": ["Linear"], "weights": weights}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


# Each method's tensors for a matrix of r x c.
LAYOUTS = [
    ({"quant_method": "awq", "group_size": 64}, lambda r, c: r * c / 2 + groups(r, c, 64) * 2.5),
    (
        {"quant_method": "gptq", "bits": 3, "group_size": -1},
        lambda r, c: r * c * 3 / 8 + r * (2 + 3 / 8) + 4 * c,
    ),
    ({"quant_method": "fp8"}, lambda r, c: r * c + 4),
    (
        {"quant_method": "fp8", "weight_block_size": [128, 128]},
        lambda r, c: r * c + 4 * groups(-(-r // 128), c, 128),
    ),
    ({"quant_method": "mxfp4"}, lambda r, c: r * c / 2 + groups(r, c, 32)),
    (compressed(num_bits=4, group_size=32), lambda r, c: r * c / 2 + 2 * groups(r, c, 32)),
    (compressed(num_bits=8, type="float", strategy="channel"), lambda r, c: r * c + 2 * r),
]


def notes(result):
    return " ".join(result["notes"])


@pytest.mark.parametrize(("settings", "packed"), LAYOUTS)
@pytest.mark.parametrize(("config", "matrices"), [(LLAMA, MLP), (MIXTRAL, EXPERTS)])
def test_packed_weights(estimate, config, matrices, settings, packed):
    plain = estimate(config, **SERVING)["buckets"]["parameter"]
    result = estimate({**config, "quantization_config": settings}, **SERVING)
    saved = 4 * sum(2 * r * c - packed(r, c) for r, c in ATTENTION + matrices)
    assert result["buckets"]["parameter"] == plain - saved
    assert settings["quant_method"] in notes(result)
    assert "quantization_config" not in notes(result)


def test_bitsandbytes_leaves_the_experts(estimate):
    result = estimate(MIXTRAL, **SERVING, weight_bits=4)
    assert result["buckets"]["parameter"] > 4 * sum(2 * r * c for r, c in EXPERTS)
    assert "experts stay in 16 bits" in notes(result)


def test_fp8_weights_are_expanded_to_be_trained(estimate):
    result = estimate({**LLAMA, "quantization_config": {"quant_method": "fp8"}})
    assert result["buckets"] == estimate(LLAMA, precision="bf16")["buckets"]
    assert "fp8 quantization is left out" in notes(result)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("quantization_config", {"quant_method": "hqq"}),
        ("quantization_config", {"quant_method": "awq", "bits": -4}),
        ("quantization_config", {"quant_method": "fp8", "modules_to_not_convert": ["self_attn"]}),
        ("quantization_config", "awq"),
        ("output_hidden_states", True),
        ("num_nextn_predict_layers", 1),
        ("vision_config", {"depth": 3}),
        ("layer_types", 4 * ["linear_attention"]),
        ("sliding_window", 16),
        ("dtype", "float8_e4m3fn"),
    ],
)
def test_what_is_not_modelled_is_named(estimate, key, value):
    assert f"config: `{key}`." in notes(estimate({**LLAMA, key: value}, **SERVING))


def test_odd_keys_stay_short_and_plain(estimate):
    text = notes(estimate({**LLAMA, **{f"\x1b{n}" * 99: 1 for n in range(99)}}, **SERVING))
    assert "and more" in text
    assert text.isprintable()


def test_published_configs_are_wholly_modelled(estimate, shared_data):
    for path in (shared_data / "configs").glob("*.json"):
        assert "does not model" not in notes(estimate(json.loads(path.read_text()), **SERVING))


def test_listed_layer_types_overrule_the_pattern(estimate):
    def cache(sliding):
        types = sliding * ["sliding_attention"] + (4 - sliding) * ["full_attention"]
        config = config_of("gemma2", sliding_window=4, layer_types=types)
        return estimate(config, batch=1, seq=8, generate=9)["kv_cache"]

    assert cache(1) / cache(0) == (4 + 3 * 16) / (4 * 16)


def test_a_dtype_that_differs_from_the_assumed_one_is_named(estimate):
    config, job = {**LLAMA, "torch_dtype": "bfloat16"}, {"batch": 1, "seq": 8}
    assert "--precision bf16" in notes(estimate(config, **job))
    assert not notes(estimate(config, **job, precision="fp32"))
    assert not notes(estimate({**LLAMA, "dtype": "float32"}, **job))
