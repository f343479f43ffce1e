"""Real JAX, Flax and Optax on the simulated GPU, held to JAX's own figures."""

import shutil
import subprocess

import pytest

from harness.xla import xla_python

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(run_cases):
    return run_cases("jax_job.py", "plain", "donate")


def findings_of(run):
    return {finding["kind"]: finding for finding in run.report()["findings"]}


def assert_matches_jax(run, index=0):
    device, said = run.report()["devices"][index], run.json
    assert (device["level"], device["steps"]) == ("jax", said["steps"])
    assert (device["allocations"], device["peak_allocated"]) == (said["allocations"], said["peak"])
    assert device["theory"]["parameter"] == said["parameter"]
    assert device["theory"]["optimizer"] == said["optimizer"]
    return device


@pytest.mark.parametrize("case", ["plain", "donate"])
def test_the_figures_are_jaxs_own(runs, case):
    run = runs[case]
    (step,) = [function for function in assert_matches_jax(run)["compiled"] if function["trains"]]
    assert (step["name"], step["calls"]) == ("jit_train_step", run.json["steps"])
    blocks = {int(row["requested"]) for row in run.csv() if row["bucket"] == "temporary"}
    assert run.json["temporaries"] in blocks and step["temporaries"] >= run.json["temporaries"]


def test_state_that_is_not_donated_is_found_held_twice(runs):
    finding, said = findings_of(runs["plain"])["undonated_state"], runs["plain"].json
    assert finding["bytes"] >= said["parameter"] + said["optimizer"]
    assert 'donate_argnames=["params", "opt_state"]' in finding["advice"]
    assert runs["donate"].json["peak"] < said["peak"]
    assert list(findings_of(runs["donate"])) == ["library"]


@pytest.mark.exhaustive
def test_arguments_whose_names_say_nothing(run_cases):
    run = run_cases("jax_job.py", "bare")["bare"]
    assert_matches_jax(run)
    assert 'donate_argnames=["a", "b"]' in findings_of(run)["undonated_state"]["advice"]


@pytest.mark.exhaustive
def test_autotuning_is_told_from_the_steps(run_cases):
    run = run_cases("jax_job.py", "donate", env={})["donate"]
    device = assert_matches_jax(run)
    tuning = [row for row in run.csv() if row["phase"] == "autotuning"]
    assert {(row["step"], row["bucket"]) for row in tuning} == {("0", "workspace")}
    assert device["peak"]["phase"] == "autotuning"
    assert device["peak_without_autotuning"] < device["peak_allocated"]


@pytest.mark.exhaustive
def test_a_failure_gets_a_post_mortem(run_cases):
    run = run_cases("jax_job.py", "huge")["huge"]
    assert "RESOURCE_EXHAUSTED" in run.stderr
    assert "OUT OF MEMORY" in run.text() and "torch." not in run.text()


@pytest.mark.exhaustive
def test_a_stripped_plugin_falls_back_to_the_cuda_level(gpu, tmp_path):
    (installed,) = xla_python().parents[1].glob("lib/*/site-packages/jax_plugins/xla_cuda12")
    copy = shutil.copytree(installed, tmp_path / "jax_plugins" / installed.name)
    subprocess.run(["strip", copy / "xla_cuda_plugin.so"], check=True)
    script = "import jax, numpy; jax.device_put(numpy.ones(8)).block_until_ready()"
    report = gpu.command([xla_python(), "-c", script], env={"PYTHONPATH": tmp_path}).report()
    assert report["devices"][0]["level"] == "cuda"
    assert any("stripped" in note for note in report["run"]["notes"])
    assert report["findings"][0]["paste"] == "export XLA_PYTHON_CLIENT_PREALLOCATE=false"


def test_the_platform_allocator_gives_each_buffer_and_no_stale_value(gpu):
    script = """if True:
        import jax, numpy
        kept = [jax.device_put(numpy.ones((4096, 64), "float32")) for _ in range(20)]
        print(int((kept[0].sum(1) > 0).sum()), jax.devices()[0].memory_stats()["num_allocs"])
    """
    env = {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform", "XLA_FLAGS": "--xla_gpu_autotune_level=0"}
    run = gpu.command([xla_python(), "-c", script], env=env)
    assert run.stdout.split() == ["0", str(run.report()["devices"][0]["allocations"])]
