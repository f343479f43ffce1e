"""CUDA C, PyTorch without its caching allocator, and TensorFlow."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from strict_gpu import HERE, MIB

from harness.build import ROOT
from harness.xla import xla_python


def misplaced(rows, held):
    buckets = {int(row["address"]): row["bucket"] for row in rows}
    assert all(held.values())
    return {
        (wanted, buckets.get(address))
        for wanted, addresses in held.items()
        for address in addresses
        if buckets.get(address) != wanted
    }


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_the_cuda_c_example(gpu, tmp_path):
    libraries = Path(shutil.which("nvcc")).resolve().parents[1] / "lib64"
    build = ["nvcc", "-cudart", "shared", "-o", tmp_path / "heat", ROOT / "examples/heat.cu"]
    subprocess.run([*build, f"-Xlinker=-rpath={libraries}"], check=True)
    run = gpu.command([tmp_path / "heat"])
    (device,) = run.report()["devices"]
    assert (device["level"], device["allocations"]) == ("cuda", 6)
    assert device["peak_allocated"] == 6 * 64 * MIB
    kinds = device["whole_device"]["kinds"]
    assert {kind: usage["peak"] for kind, usage in kinds.items()} == {
        "pitched": 128 * MIB,
        "linear": 256 * MIB,
        "pinned_host": 4096 * 4,
    }
    assert "take_snapshot" in run.text() and "make_plate" in run.text()


@pytest.mark.parametrize(
    "variables",
    [
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    ],
    ids=["no_cache", "async_backend"],
)
def test_pytorch_without_its_cache_gets_buckets_from_the_cuda_level(gpu, variables):
    probe = ROOT / "tools/gpu_check/probe_training.py"
    run = gpu.run(probe, "mlp", "fp32", "adam", env=variables, fresh=True)
    (device,) = run.report()["devices"]
    assert (device["level"], device["steps"]) == ("cuda", 4)
    assert not misplaced(run.csv(), run.json["held"])
    assert device["whole_device"]["owners"][0]["name"] == "PyTorch"
    if "PYTORCH_CUDA_ALLOC_CONF" in variables:
        assert device["peak_allocated"] == run.json["peak_allocated"]


@pytest.fixture(scope="session")
def tensorflow_python():
    return xla_python()


def run_keras(build, python, folder, *arguments, **variables):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables}
    command = ["run", "--", python, HERE / "train_keras.py", *arguments]
    done = build.call("vramtrace", *command, env=environment, cwd=folder)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "case", ["fit", "fit momentum", "tape", "mixed", "recompute", "mirrored", "raw"]
)
def test_tensorflow_on_its_cpu_allocator(build, tensorflow_python, tmp_path, case):
    said = run_keras(
        build, tensorflow_python, tmp_path, *case.split(), TF_CPU_ALLOCATOR_USE_BFC="true"
    )
    (device,) = build.report(tmp_path / "trace.bin")["devices"]
    assert device["level"] == "tensorflow"
    assert device["peak_reserved"] >= device["peak_allocated"] == said["peak"]
    rows = build.csv(tmp_path / "trace.bin")
    assert ("[256, 512]", "fp32") in {(row["shape"], row["dtype"]) for row in rows}
    assert not misplaced(rows, said["held"])


ON_SECOND_GPU = """
import json, tensorflow as tf
tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[1], "GPU")
kept = tf.Variable(lambda: tf.ones((1024, 1024)))
try:
    tf.ones((1 << 20, 1 << 20))
except tf.errors.ResourceExhaustedError:
    print(json.dumps(tf.config.experimental.get_memory_info("GPU:0")["peak"]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("grows", ["false", "true"])
def test_tensorflow_on_the_simulated_gpu(gpu, tensorflow_python, grows):
    variables = {"TF_FORCE_GPU_ALLOW_GROWTH": grows}
    run = gpu.command([tensorflow_python, "-c", ON_SECOND_GPU], gpus=2, env=variables)
    report = run.report("--device", "1")
    (device,) = report["devices"]
    assert (device["level"], device["peak_allocated"]) == ("tensorflow", run.json)
    assert device["at_peak"]["parameter"] >= 4 * MIB
    assert device["whole_device"]["moment"] == "failure"
    assert "no known segment" not in run.text("--device", "1")
    pastes = [finding["paste"] for finding in report["findings"] if finding["kind"] == "library"]
    assert pastes == ([] if grows == "true" else ["export TF_FORCE_GPU_ALLOW_GROWTH=true"])


@pytest.mark.slow
def test_tensorflow_on_the_cpu_otherwise_leaves_no_file(build, tensorflow_python, tmp_path):
    assert run_keras(build, tensorflow_python, tmp_path, "tape")["held"]["parameter"]
    assert not list(tmp_path.iterdir())
