"""`make gpu-check` passes a sound tracer, and each of its checks fails a broken one."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from strict_gpu import CONTEXT, MIB

from harness.build import ROOT
from harness.xla import xla_python

FOLDER = ROOT / "tools/gpu_check"
SIMULATED = ("--simulate", "a100-80gb", "--seconds", "3000")

# For each fault of native/faults.c, the checks that catch it and what they then say.
CAUGHT_ON_THE_STRICT_DRIVER = {
    "fails_a_call": {
        "kinds": "virtual memory gives error 801 only when traced",
        "reentry": "virtual memory gives error 801 only when traced",
        "capture": "{'call': 801, 'capture': 0} when traced",
        "nvml": "fails only when traced",
    },
    "drops_events": {
        "kinds": "linear memory shows as None",
        "reentry": "linear memory shows as None",
        "capture": "saw 6 of 12 graph allocations",
        "nvml": f"we count {CONTEXT + 384 * MIB} bytes, and NVML {CONTEXT + 448 * MIB}",
        "cupy": f"shows as {{'CuPy': {8 * MIB}}}",
    },
    "counts_twice": {
        "kinds": "'allocations': 2",
        "reentry": "'allocations': 2",
        "capture": "saw 24 of 12 graph allocations",
        "nvml": f"we count {CONTEXT + 2 * 448 * MIB} bytes, and NVML {CONTEXT + 448 * MIB}",
        "cupy": f"shows as {{'CuPy': {32 * MIB}}}",
    },
    "queries_in_capture": {"capture": "{'call': 0, 'capture': 901} when traced"},
}
CAUGHT_WITH_PYTORCH = {
    "fails_a_call": {
        "entry_points": "fails only when traced",
        # Half of its cases use that call.
        "exactness": "llama-fp32-momentum-expandable fails only when traced",
    },
    "drops_events": {
        "exactness": "llama-amp-adam: allocations is",
        "ddp": "allocations is",
        "graphs": "allocations is",
        "compile": "allocations is",
    },
    "counts_twice": {"entry_points": "bytes of expandable segments", "unattributed": "we count"},
    "queries_in_capture": {"graphs": "fails only when traced"},
    "loses_roles": {"roles": "no activation was observed"},
    "loses_holders": {"holders": "the census says None"},
    "changes_settings": {
        "losses": "the tracer changes peak_reserved",
        "simulation": "peak_reserved is",
    },
}
DRIVER_CHECKS = sorted(set().union(*CAUGHT_ON_THE_STRICT_DRIVER.values()))
PYTORCH_CHECKS = sorted(set().union(*CAUGHT_WITH_PYTORCH.values()))
JAX_CHECKS = ["jax"]

POOL_LIBRARY = """
import ctypes, cuda_driver, pathlib, unittest.mock
cuda_driver.Driver().use_device()
take = ctypes.CDLL(pathlib.Path(__file__).with_name("runtime.so")).take
assert take(8 << 20) == take(8 << 20) == 0
ones = get_default_memory_pool = unittest.mock.MagicMock()
get_default_memory_pool().total_bytes.return_value = 16 << 20
"""


@dataclass
class Checked:
    status: int
    output: str
    folder: Path

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    def having(self, status):
        checks = self.results["checks"].items()
        return {name: check["summary"] for name, check in checks if check["status"] == status}

    def measured(self, name):
        return self.results["measurements"][name]["details"]


@pytest.fixture
def gpu_check(build, tmp_path):
    """Runs it on a copy of what a GPU's machine is given, perhaps with another tracer."""
    copy = tmp_path / "build"
    shutil.copytree(build / "sim", copy / "sim")
    for name in ("vramtrace", "vramtrace-report", "libvramtrace.so"):
        shutil.copy(build / name, copy)

    def run(*flags, tracer=None, fault=None, **variables):
        if tracer or fault:
            shutil.copy(
                tracer or build / "tests/breakable/libvramtrace.so", copy / "libvramtrace.so"
            )
        done = subprocess.run(
            [sys.executable, FOLDER / "gpu_check.py", "--build", copy, *flags],
            env={**os.environ, "TRACER_FAULT": fault or "", **variables},
            capture_output=True,
            text=True,
            check=False,
        )
        return Checked(done.returncode, done.stdout + done.stderr, copy / "gpu-check")

    return run


@pytest.fixture(scope="module")
def on_strict_driver(strict):
    """Its environment, with a stand-in for CuPy that takes a pool in two pieces."""
    packages = strict.folder / "packages"
    (packages / "cupy").mkdir(parents=True)
    strict.compile("packages/cupy/runtime.so", "-shared", "-fPIC", "take.c")
    (packages / "cupy/__init__.py").write_text(POOL_LIBRARY)
    return {"LD_LIBRARY_PATH": str(strict.folder), "PYTHONPATH": str(packages)}


@pytest.fixture(scope="module")
def empty_tracer(strict):
    return strict.library("libempty.so", "-xc", "/dev/null")


def without(tmp_path, *packages):
    """A PYTHONPATH on which these cannot be imported."""
    for package in packages:
        (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError('no {package} here')")
    return str(tmp_path)


def assert_fails_just(checked, expected):
    failed = checked.having("FAIL")
    assert checked.status == 1 and set(failed) == set(expected), checked.output
    assert all(words in failed[name] for name, words in expected.items()), checked.output


def test_every_check_has_a_broken_tracer_to_catch():
    command = [sys.executable, "-c", "import checks; print(*checks.CHECKS)"]
    names = subprocess.check_output(command, cwd=FOLDER, text=True).split()
    assert sorted(names) == sorted(DRIVER_CHECKS + PYTORCH_CHECKS + JAX_CHECKS)


def test_it_fails_where_there_is_no_gpu(gpu_check):
    checked = gpu_check(CUDA_VISIBLE_DEVICES="")
    assert checked.status == 1 and "no GPU" in checked.output
    assert not list(checked.folder.iterdir())


@pytest.mark.parametrize(
    "options",
    [{}, {"fault": "none"}, {"DRIVER_PID_NAMESPACE": "1"}, {"DRIVER_MIG": "1"}],
    ids=["plain", "breakable", "in_container", "mig"],
)
def test_a_sound_tracer_passes_on_the_strict_driver(gpu_check, on_strict_driver, options):
    checked = gpu_check("--only", *DRIVER_CHECKS, **on_strict_driver, **options)
    assert (checked.status, list(checked.having("pass"))) == (0, DRIVER_CHECKS), checked.output
    assert "cuMemAlloc_v2" in checked.results["checks"]["reentry"]["details"]


@pytest.mark.parametrize("fault", CAUGHT_ON_THE_STRICT_DRIVER)
def test_a_broken_tracer_fails_on_the_strict_driver(gpu_check, on_strict_driver, fault):
    checked = gpu_check("--only", *DRIVER_CHECKS, fault=fault, **on_strict_driver)
    assert_fails_just(checked, CAUGHT_ON_THE_STRICT_DRIVER[fault])


def test_an_empty_tracer_fails_on_the_strict_driver(gpu_check, on_strict_driver, empty_tracer):
    checked = gpu_check("--only", *DRIVER_CHECKS, tracer=empty_tracer, **on_strict_driver)
    assert_fails_just(checked, dict.fromkeys(DRIVER_CHECKS, "left no trace"))


def test_a_query_inside_a_capture_fails_on_the_simulated_gpu(gpu_check):
    assert gpu_check(*SIMULATED, "--only", "capture").status == 0
    checked = gpu_check(*SIMULATED, "--only", "capture", fault="queries_in_capture")
    assert_fails_just(checked, CAUGHT_ON_THE_STRICT_DRIVER["queries_in_capture"])


@pytest.mark.parametrize(("error", "status"), [(801, 0), (1, 1)])
def test_only_an_unsupported_kind_is_excused(gpu_check, on_strict_driver, error, status):
    checked = gpu_check("--only", "kinds", DRIVER_MANAGED_ERROR=str(error), **on_strict_driver)
    assert checked.status == status
    assert ("gives error 1 without" if status else "has no managed memory") in checked.output


@pytest.mark.exhaustive
def test_real_jax_passes_a_sound_tracer_and_fails_a_broken_one(gpu_check):
    flags = (*SIMULATED, "--only", *JAX_CHECKS, "--python", xla_python())
    checked = gpu_check(*flags)
    assert (checked.status, list(checked.having("pass"))) == (0, JAX_CHECKS), checked.output
    assert_fails_just(gpu_check(*flags, fault="drops_events"), {"jax": "allocations is"})


def test_only_a_check_with_further_needs_is_skipped(gpu_check, tmp_path):
    only = ["--only", "kinds", "jax", "exactness", "graphs", "workspaces"]
    checked = gpu_check(*SIMULATED, *only, PYTHONPATH=without(tmp_path, "torch", "jax"))
    assert_fails_just(checked, {"exactness": "no torch here", "graphs": "no torch here"})
    assert "needs JAX" in checked.having("skip")["jax"]
    assert checked.results["measurements"]["workspaces"]["status"] == "none"


def test_it_leaves_the_results_and_one_archive(gpu_check):
    checked = gpu_check(*SIMULATED, "--only", "nvml", "capture_rules")
    assert checked.status == 0 and "SIMULATED" in checked.output
    assert checked.results["gpu"]["simulated"]
    rules = checked.measured("capture_rules")
    case = "cuEventQuery, global capture, other thread in {} mode"
    assert [rules[case.format(mode)]["capture"] for mode in ("global", "relaxed")] == [901, 0]
    assert sorted(os.listdir(checked.folder)) == ["gpu-check.tar.gz", "results.json"]
    with tarfile.open(checked.folder / "gpu-check.tar.gz") as archive:
        assert {"gpu-check/nvml.bin", "gpu-check/nvml.log"} < set(archive.getnames())
        assert json.load(archive.extractfile("gpu-check/results.json")) == checked.results


@pytest.mark.slow
def test_all_of_it_with_nothing_but_pytorch(gpu_check, tmp_path):
    missing = without(tmp_path, "transformers", "torchvision", "jax", "cupy")
    cache = {"TRITON_CACHE_DIR": missing, "TORCHINDUCTOR_CACHE_DIR": missing}
    checked = gpu_check(*SIMULATED, PATH=missing, PYTHONPATH=missing, **cache)
    assert checked.status == 0, checked.output
    assert set(checked.having("skip")) == {"jax", "cupy", "compile"}
    assert checked.measured("context") == {"new": 480 * MIB, "after_training": 480 * MIB}
    assert len(checked.measured("workspaces")["benchmark"]["convolutions"]) == 10
    assert len(checked.measured("overhead")["gpt2_small"]["traced_seconds"]) == 3
    assert (checked.folder / "gpu-check.tar.gz").stat().st_size < 4 * MIB


@pytest.mark.slow
def test_compile_passes_where_there_is_a_compiler(gpu_check):
    checked = gpu_check(*SIMULATED, "--only", "compile")
    assert checked.status == 0, checked.output


@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", CAUGHT_WITH_PYTORCH)
def test_a_broken_tracer_fails_with_pytorch(gpu_check, fault):
    checked = gpu_check(*SIMULATED, "--only", *CAUGHT_WITH_PYTORCH[fault], fault=fault)
    assert_fails_just(checked, CAUGHT_WITH_PYTORCH[fault])


@pytest.mark.slow
def test_an_empty_tracer_fails_with_pytorch(gpu_check, empty_tracer):
    checked = gpu_check(*SIMULATED, "--only", *PYTORCH_CHECKS, tracer=empty_tracer)
    assert_fails_just(checked, dict.fromkeys(PYTORCH_CHECKS, "left no trace"))
