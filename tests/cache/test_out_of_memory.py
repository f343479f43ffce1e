"""The verdict, held against PyTorch's own error and against reruns."""

import re
import textwrap

import pytest

from harness.build import ROOT

MIB = 2**20
EXAMPLE = ROOT / "examples" / "cache" / "out_of_memory.py"
PRELUDE = """\
import ctypes, sys, torch
def block(mebibytes):
    return torch.empty(mebibytes * 2**20, dtype=torch.uint8, device="cuda")
"""
TRAINING = """
    layers = [torch.nn.Linear(2048, 2048) for _ in range(6)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters())
    def step(rows):
        model(torch.empty(rows, 2048, device="cuda")).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    for _ in range(3):
        step(4096)
"""


def run_of(gpu, *parts, memory="2GiB", **options):
    source = PRELUDE + "".join(textwrap.dedent(part) for part in parts)
    return gpu.run(source, memory=memory, check=False, **options)


def last_failure(run):
    return run.report()["devices"][0]["out_of_memory"]["failures"][-1]


def test_fragmentation_leads_the_report_and_the_fix_works(gpu):
    run = gpu.run(EXAMPLE, memory="3GiB", check=False)
    assert run.status == 1
    failure, text = last_failure(run), run.text()
    assert (failure["where"], failure["fatal"]) == ("allocator", True)
    assert failure["cause"] == "fragmentation"
    assert f"line {failure['line']}, in <module>" in run.stderr
    asked = float(re.search(r"Tried to allocate ([\d.]+) MiB", run.stderr)[1])
    free = float(re.search(r"of which ([\d.]+) MiB is free", run.stderr)[1])
    assert (failure["bytes"], failure["free"]) == (asked * MIB, free * MIB)
    reserved = sum(failure["account"]["parts"].values())
    assert reserved + failure["outside"] + failure["free"] == 3072 * MIB

    assert text.index("OUT OF MEMORY from fragmentation") < text.index("PEAK")
    assert "Estimated from step" in " ".join(text.split())
    assert all(len(line) <= 80 for line in text.splitlines())
    setting = re.search(r"FIX +export PYTORCH_CUDA_ALLOC_CONF=(\S+)", text)[1]
    assert gpu.run(EXAMPLE, memory="3GiB", alloc_conf=setting).status == 0


def test_tensors_that_do_not_fit_get_no_setting(gpu):
    run = run_of(gpu, TRAINING, "step(40000)")
    report, failure = run.report(), last_failure(run)
    assert failure["cause"] == "tensors_do_not_fit"
    needed = failure["account"]["allocated"] + failure["bytes"] + failure["outside"]
    assert failure["shortfall"] == needed - 2048 * MIB
    assert max(failure["account"]["buckets"].items(), key=lambda item: item[1])[0] == "activation"
    assert not any(each["fits"] for each in report["devices"][0]["what_if"])
    assert "export" not in run.text()
    assert [each["kind"] for each in report["findings"]] == ["oom"]
    assert report["devices"][0]["bloat"]["at_step_end"]["step"] == 3


def test_the_rest_of_the_step_is_estimated_from_the_last_one(gpu):
    whole = run_of(gpu, TRAINING, "step(40000)", memory="8GiB").report()["devices"][0]
    failure = last_failure(run_of(gpu, TRAINING, "step(40000)"))
    reached = failure["account"]["allocated"] + failure["bytes"]
    estimate = reached + failure["rest_of_step_estimate"]
    assert reached < 0.6 * whole["peak_allocated"]
    assert estimate == pytest.approx(whole["peak_allocated"], rel=0.05)


def test_a_request_that_fits_is_not_called_a_job_that_is_saved(gpu):
    run = run_of(gpu, "block(1000)\npin = block(2)\nblock(1100)")
    text = " ".join(run.text().split())
    assert "this request fits" in text
    assert "what came next may need more" in text


@pytest.mark.parametrize("status", [0, 3])
def test_a_failure_that_was_caught_is_told_apart(gpu, status):
    ending = f"""
        for rows in (90000, 40000, 4096, 4096):
            try:
                step(rows)
            except torch.OutOfMemoryError:
                optimizer.zero_grad()
        sys.exit({status})
    """
    run = run_of(gpu, TRAINING, ending)
    failures = run.report()["devices"][0]["out_of_memory"]
    assert (failures["count"], failures["fatal"]) == (2, False)
    for failure in failures["failures"]:
        assert sum(failure["account"]["parts"].values()) == failure["account"]["reserved"] > 0
    assert "SURVIVED" in run.text()
    assert "OUT OF MEMORY" not in run.text()


def test_of_many_failures_the_first_and_the_last_are_kept(gpu):
    script = """
        for attempt in range(100):
            try:
                block(3000 + 2 * attempt)
            except torch.OutOfMemoryError:
                block(1)
        block(5000)
    """
    failures = run_of(gpu, script).report()["devices"][0]["out_of_memory"]
    assert (failures["count"], failures["fatal"]) == (101, True)
    sizes = [failure["bytes"] // MIB for failure in failures["failures"]]
    assert sizes == [*range(3000, 3064, 2), 5000]


def test_a_failure_in_another_library(gpu):
    script = """
        block(1400)
        if len(sys.argv) > 1:
            torch.cuda.empty_cache()
        allocate = ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2
        sys.exit(allocate(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(500 * 2**20)))
    """
    run = run_of(gpu, script)
    failure = last_failure(run)
    assert (failure["where"], failure["fatal"]) == ("library", True)
    assert (failure["cause"], failure["bytes"]) == ("cache_not_released", 500 * MIB)
    assert failure["source"].startswith("sys.exit(allocate(")
    assert "empty_cache()" in run.text()
    assert gpu.run(run.folder / "train.py", "--fixed", memory="2GiB").status == 0


def test_memory_that_a_library_holds_is_blamed(gpu):
    script = """
        block(1)
        allocate = ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2
        allocate(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1000 * 2**20))
        block(1000)
    """
    assert last_failure(run_of(gpu, script))["cause"] == "outside_allocator"


def test_the_programs_own_memory_fraction_is_blamed(gpu):
    failure = last_failure(
        run_of(gpu, "torch.cuda.set_per_process_memory_fraction(0.25)\nblock(600)")
    )
    assert (failure["cause"], failure["allowed"]) == ("memory_fraction", 512 * MIB)


def test_an_absurd_request(gpu):
    failure = last_failure(run_of(gpu, "block(2**29)"))
    assert (failure["cause"], failure["bytes"]) == ("tensors_do_not_fit", 2**49)


def test_a_last_straw_is_not_taken_for_the_cause(gpu):
    run = run_of(gpu, "kept = block(1400)\nblock(80)\npin = block(2)\nblock(100)")
    assert last_failure(run)["cause"] == "nearly_full"
    assert [each["kind"] for each in run.report()["findings"]] == ["oom"]


def test_a_leak_that_fills_the_gpu_is_the_first_thing_to_fix(gpu):
    script = """
        kept = []
        while True:
            step(4096)
            kept.append(block(64))
    """
    text = run_of(gpu, TRAINING, script).text()
    assert "OUT OF MEMORY from leak" in text
    assert ". leak," not in text
    assert ". oom," not in text


def test_a_program_that_catches_the_error_and_stops(gpu):
    script = """
        block(1000)
        pin = block(2)
        try:
            block(1100)
        except torch.OutOfMemoryError:
            print("giving up")
    """
    text = " ".join(run_of(gpu, script).text().split())
    assert "did no more work" in text
    assert "fits under expandable_segments:True" in text


def test_a_failure_after_a_gap_keeps_its_exact_account(gpu):
    script = """
        for size in range(60000):
            torch.empty(1 + 977 * size % 10**7, dtype=torch.uint8, device="cuda")
        block(1000)
        pin = block(30)
        block(1100)
    """
    run = run_of(gpu, script, env={"VRAMTRACE_MAX_SIZE": "256KiB"})
    (device,) = run.report()["devices"]
    account = device["out_of_memory"]["failures"][-1]["account"]
    assert (account["parts"]["live"], account["parts"]["pinned"]) == (30 * MIB, 970 * MIB)
    assert device["replay"]["exact"]
    assert "middle of the run" in device["replay"]["why_estimated"]
    assert all(each["estimated"] for each in device["what_if"])
