"""`vramtrace estimate` where transformers builds the model, on the simulated GPU."""

import json
import shlex
import sys

import pytest
from model_configs import config_of

# Granite is Llama but for a few multipliers, so the formula can referee it.
LLAMA = config_of("llama", hidden_size=1024, intermediate_size=3072, num_hidden_layers=2)
GRANITE = {**LLAMA, "model_type": "granite"}
BATCH = {"batch": 2, "seq": 128}
AWQ = {"quantization_config": {"quant_method": "awq"}}
slow = pytest.mark.slow


@pytest.fixture
def built(estimate, warm_python):
    return lambda config=None, **flags: estimate(config, python=warm_python, **flags)


@pytest.fixture
def refusal(build, tmp_path, warm_python):
    def run(config, *flags, python=warm_python):
        (tmp_path / "config.json").write_text(json.dumps(config))
        words = ("estimate", "--model", ".", "--python", python, *flags)
        result = build.call("vramtrace", *words, check=False, cwd=tmp_path)
        assert (result.returncode, result.stdout) == (2, "")
        return result.stderr

    return run


@pytest.mark.parametrize(
    ("keys", "job"),
    [
        ({}, {**BATCH, "precision": "amp"}),
        ({}, {"precision": "bf16"}),
        pytest.param({}, {**BATCH, "lora": 8, "checkpointing": True}, marks=slow),
        pytest.param({}, {**BATCH, "precision": "bf16", "generate": 3}, marks=slow),
        pytest.param({}, {**BATCH, "gpus": 4, "shard": "fsdp"}, marks=slow),
        pytest.param({}, {**BATCH, "gpus": 4}, marks=slow),
        (AWQ, {"batch": 8, "seq": 512, "inference": True}),
    ],
)
def test_a_run_agrees_with_the_formula(built, keys, job):
    run, formula = built({**GRANITE, **keys}, **job), built({**LLAMA, **keys}, **job)
    assert (run["formula"], formula["formula"]) == ("simulated", "refined")
    assert "GraniteForCausalLM" in run["notes"][0]
    assert run["total"] == sum(run["buckets"].values()) == max(run["phase_peaks"].values())
    for key in ("parameters", "trained_parameters", "kv_cache"):
        assert run[key] == formula[key]
    # The allocator leaves up to 1 MiB of a large block unsplit, which only a run shows.
    weights = formula["buckets"]["parameter"]
    assert run["buckets"]["parameter"] == pytest.approx(weights, abs=0.03 * weights + 2**20)
    # Granite divides its logits, and so has a copy of them for a moment.
    logits = formula["highest"]["output"]
    assert abs(run["total"] - formula["total"]) < logits + 0.03 * formula["total"]


def test_an_option_that_the_formula_lacks_is_run_when_a_python_is_named(estimate, built):
    config = {**LLAMA, "output_hidden_states": True, "novelty": 3}
    job = {**BATCH, "inference": True}
    run, formula = built(config, **job), estimate(config, **job)
    assert "--python" in formula["notes"][-1]
    assert run["total"] > formula["total"]
    assert run["notes"][-1].endswith("config: `novelty`.")


def test_a_repositorys_code_is_never_run(refusal, built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("own", "answer", "empty_model"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    assert "never run" in refusal({**LLAMA, **code, "model_type": "own"})
    assert "`auto_map`" in built({**GRANITE, **code, "attn_implementation": "a/b"})["notes"][-1]
    assert not (tmp_path / "ran").exists()


def test_without_transformers_it_says_what_to_install(refusal, tmp_path):
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S "$@"\n')
    bare.chmod(0o755)
    assert "pip install torch transformers peft" in refusal(GRANITE, "--lora", 4, python=bare)
    assert "pip install torch transformers" in refusal(GRANITE, python=tmp_path / "absent")


@pytest.mark.parametrize("flags", ["--params 7B", "--formula textbook", "--offload-optimizer"])
def test_what_only_the_formula_does_is_refused(refusal, flags):
    assert f"{flags.split()[0]} applies to the formula" in refusal(GRANITE, *flags.split())


@slow
@pytest.mark.parametrize(
    ("name", "job", "count", "bytes_each"),
    [
        ("whisper-small", {"batch": 1, "seq": 8}, 241_734_912, 4),
        ("qwen3-vl-8b", {"precision": "bf16"}, 8_767_123_696, 2),
        ("deepseek-v3", {"inference": True}, 671_026_404_352, 1),
        # 19.1B expert weights at 4.25 bits, and 1.8B others at 16.
        ("gpt-oss-20b", {"inference": True}, 20_914_757_184, 0.658),
    ],
)
def test_newer_configs(built, shared_data, name, job, count, bytes_each):
    result = built(model=shared_data / "newer-configs" / f"{name}.json", **job)
    assert result["parameters"] == count
    assert result["buckets"]["parameter"] == pytest.approx(count * bytes_each, rel=0.01)
