"""Real vLLM and TRL on the simulated GPU. `make test-serving` installs them."""

import json
import os
import struct
import sys
from pathlib import Path

import pytest

ENVIRONMENT = Path(sys.prefix, "serving")
REAL = Path(__file__).with_name("real")
MIB = 1 << 20
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 2,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "dtype": "bfloat16",
}

pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.skipif(not ENVIRONMENT.exists(), reason="`make test-serving` installs vLLM"),
]


@pytest.fixture(scope="module")
def launch(gpu, tmp_path_factory):
    model = tmp_path_factory.mktemp("model")
    (model / "config.json").write_text(json.dumps(CONFIG))

    def run(script, processes=1, check=True, **options):
        env = {
            "PATH": f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": REAL,
            "VLLM_ENABLE_V1_MULTIPROCESSING": int(processes > 1),
            "VLLM_USE_FLASHINFER_SAMPLER": 0,
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_NO_USAGE_STATS": 1,
        }
        command = [ENVIRONMENT / "bin" / "python", REAL / script, model, json.dumps(options)]
        return gpu.command(command, model="a100-40gb", env=env, timeout=3000, check=check)

    return run


def result_of(run):
    return json.loads((run.folder / "result.json").read_text())


def engine_trace(run):
    return max(run.traces, key=lambda trace: run.build.report(trace)["devices"][0]["allocations"])


def report_between(build, trace, span):
    (start_ns,) = struct.unpack_from("<Q", trace.read_bytes(), 16)
    began, ended = (f"{time - start_ns / 1e9:.3f}" for time in span)
    return build.report("--from", began, "--to", ended, trace)["devices"][0]


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("mode", ["eager", "graphs"])
def test_serves_sleeps_and_wakes(build, launch, mode, processes):
    run = launch("serve.py", processes, gpu_memory_utilization=0.8, enforce_eager=mode == "eager")
    result, trace = result_of(run), engine_trace(run)
    for stage, truth in result["stages"].items():
        whole = report_between(build, trace, truth["span"])["whole_device"]
        assert sum(owner["bytes"] for owner in whole["owners"]) + whole["context"] == truth["used"]
        assert bool(whole["asleep"]) == (stage == "asleep")
    report = build.report(trace)
    (device,) = report["devices"]
    assert device["kv_cache"]["tokens"] == result["tokens"]
    assert device["kv_cache"]["bytes_per_token"] == 2 * 2 * 8 * 128 * 2
    assert bool(device["kv_budget"]["graphs"]) == (mode == "graphs")
    assert device["replay"]["exact"]
    assert [finding["kind"] for finding in report["findings"]] == ["kv_budget"]


@pytest.mark.parametrize("extensible", [True, False])
def test_safe_value_works_and_a_higher_one_fails(launch, extensible):
    def serve(utilization):
        return launch(
            "serve.py",
            check=False,
            gpu_memory_utilization=utilization,
            enforce_eager=True,
            enable_extensible_kv_cache=extensible,
        )

    safe = serve(0.8).report()["devices"][0]["kv_budget"]["safe_utilization"]
    assert serve(safe).status == 0
    too_high = serve(safe + 0.02)
    assert "OutOfMemoryError" in too_high.stderr
    assert f"gpu_memory_utilization={safe:.2f}" in too_high.text("--brief")


def test_grpo_with_a_colocated_server(launch):
    run = launch("grpo.py")
    result, report = result_of(run), run.report()
    (device,) = report["devices"]
    assert device["steps"] == 4
    assert device["highest"]["optimizer"] == pytest.approx(result["state"], abs=MIB)
    assert device["highest"]["gradient"] == pytest.approx(result["policy"], abs=MIB)
    assert device["models"][0]["name"] == "trainer.model"
    assert device["models"][0]["bytes"] == pytest.approx(result["policy"], abs=MIB)
    assert device["theory_difference"] is None
    assert device["kv_cache"]["tokens"]
    assert device["whole_device"]["unattributed"] == 0
    assert {finding["kind"] for finding in report["findings"]} <= {"kv_budget"}
