"""Real PyTorch's tensors are named by the user's variables, in every view."""

import contextlib
import functools
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

HERE = Path(__file__).parent
MIB = 1 << 20
RETAINED = {"leak", "stale_model", "failed_attempt", "gc_delay"}

METER = """
    import types, torch
    def main():
        meter, model = types.SimpleNamespace(history=[]), torch.nn.Linear(256, 4096).cuda()
        for step in range({steps}):
            outputs = model(torch.randn(2048, 256, device="cuda"))
            outputs.sum().backward()
            meter.history.append(outputs.detach())
    main()
"""


def by_path(report):
    return {holder["path"]: holder for holder in report["devices"][0]["holders"]}


def test_each_kind_of_holder_is_named(gpu):
    result = gpu.run(HERE / "kinds.py")
    named = {str(each["line"]): each["holder"] for each in result.report()["findings"]}
    assert named == result.json
    assert len(set(named.values())) > 30


def test_a_failure_names_a_local_with_its_exact_bytes(gpu):
    result = gpu.run(METER.format(steps=1000), memory="2GiB", check=False)
    report = result.report()
    holder = by_path(report)["meter.history"]
    assert holder["bytes"] == holder["length"] * 32 * MIB > 1024 * MIB
    assert (holder["tensors"], holder["function"]) == (holder["length"], "main")
    assert report["devices"][0]["census"]["when"] == "at the failure"
    size = f"{holder['bytes'] / (1 << 30):.2f} GiB"
    brief = " ".join(result.text("--brief").split())
    assert f"meter.history holds {size} in {holder['tensors']} tensors" in brief
    assert "held in train.py, main(): meter.history" in brief


def test_a_local_that_is_gone_by_the_end_is_in_every_view(gpu, build):
    result = gpu.run(METER.format(steps=12))
    report = result.report()
    assert next(iter(by_path(report))) == "meter.history"
    assert [each["holder"] for each in report["findings"]] == ["meter.history"]
    assert "meter.history" in result.text().partition("HOLDERS")[2]
    assert "meter.history" in build.text("--follow", result.trace)


def test_without_a_census_nothing_is_guessed(gpu):
    result = gpu.run(METER.format(steps=6), env={"VRAMTRACE_HOLDERS": 0})
    (finding,) = result.report()["findings"]
    assert finding["holder"] is None
    assert finding["advice"].startswith("No holder was found: the trace has no census")
    assert "HOLDERS" not in result.text().replace("VRAMTRACE_HOLDERS", "")


def test_a_healthy_run_lists_its_model_and_optimizer(gpu):
    script = """
        import torch
        policy = torch.nn.Linear(1024, 1024, bias=False).cuda()
        optimizer = torch.optim.AdamW(policy.parameters())
        for step in range(3):
            policy(torch.randn(8, 1024, device="cuda")).sum().backward()
            optimizer.step()
    """
    holders = by_path(gpu.run(script).report())
    assert (holders["policy"]["bytes"], holders["optimizer.state"]["bytes"]) == (8 * MIB, 8 * MIB)


def test_a_failure_in_the_first_step_has_its_holders_and_no_culprit(gpu):
    script = """
        import torch
        model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(8)]).cuda()
        model(torch.randn(1 << 16, 1024, device="cuda")).sum().backward()
    """
    report = gpu.run(script, memory="2GiB", check=False).report()
    holders = by_path(report)
    assert holders["model"]["bytes"] == 8 * (4 * MIB + 4096)
    assert max(each["graph_bytes"] for each in holders.values()) > 512 * MIB
    assert [each["kind"] for each in report["findings"]] == ["oom"]


def test_a_retry_that_ends_the_program_blames_its_except_block(gpu):
    script = """
        import torch
        def attempt(count):
            return [torch.empty(1 << 26, device="cuda") for _ in range(count)]
        def attempt_in_steps(count):
            first = attempt(4)
            return first, attempt(count)
        try:
            attempt_in_steps(100)
        except torch.OutOfMemoryError:
            attempt(3)
    """
    result = gpu.run(script, memory="2GiB", check=False)
    assert "OUT OF MEMORY from failed_attempt" in result.text()
    (finding,) = [each for each in result.report()["findings"] if each["kind"] == "failed_attempt"]
    assert (finding["holder"], finding["bytes"]) == ("sys.exc_info()", 1024 * MIB)


def test_a_worker_thread_is_counted_while_the_main_one_waits(gpu):
    script = METER.format(steps=12).replace(
        "\n    main()",
        "\n    import threading; (worker := threading.Thread(target=main)).start(); worker.join()",
    )
    assert [each["holder"] for each in gpu.run(script).report()["findings"]] == ["meter.history"]


@contextlib.contextmanager
def notebook(gpu, folder):
    """Gives a function that runs a cell, and says whether it went through."""
    kernel = KernelManager(connection_file=str(folder / "kernel.json"))
    environment = gpu.environment(memory="2GiB", env={"IPYTHONDIR": folder / "ipython"})
    kernel.start_kernel(env=environment, cwd=folder)
    try:
        client = kernel.client()
        client.start_channels()
        client.wait_for_ready(timeout=300)
        execute = functools.partial(client.execute_interactive, timeout=300, stop_on_error=False)
        yield lambda cell: execute(cell)["content"]["status"] == "ok"
        client.stop_channels()
    finally:
        kernel.shutdown_wait_time = 120
        kernel.shutdown_kernel()


@pytest.mark.slow
def test_a_notebook_keeps_its_outputs_and_its_last_failure(gpu, build, tmp_path):
    train = (
        "import torch\ndef train(count):\n    kept = []\n    for _ in range(count):\n"
        "        kept.append(torch.empty(1 << 25, device='cuda'))"
    )
    with notebook(gpu, tmp_path) as run:
        assert run(train)
        for size in (20, 22, 24, 26):
            assert run(f"torch.empty({size} << 18, device='cuda')")
        assert not run("train(100)")
        assert not run("train(4)")
        report = build.report(tmp_path)
        (finding,) = [each for each in report["findings"] if each["kind"] == "failed_attempt"]
        assert finding["holder"] == "sys.last_traceback"
        assert by_path(report)["Out"]["bytes"] == 92 * MIB
        assert not run("train(100)")
        assert run(finding["advice"].split("`")[1])
        assert run("train(5)")
    assert "OUT OF MEMORY" in build.text("--brief", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "loop",
    ["lightning_trainer", "timm_recipe", pytest.param("trl_trainer", marks=pytest.mark.exhaustive)],
)
def test_a_leak_in_a_librarys_loop_is_named_and_the_loop_alone_is_clean(gpu, loop):
    leaking = gpu.run(HERE / "loops.py", loop, "--leak")
    findings = [each for each in leaking.report()["findings"] if each["kind"] in RETAINED]
    assert [each["holder"] for each in findings] == [leaking.json]
    assert gpu.run(HERE / "loops.py", loop).report()["findings"] == []
