"""Pools with allocators of their own, and memory that sleeps."""

import re
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")
GIB = 1 << 30


@pytest.mark.parametrize(("stage", "asleep"), [("filled", 0), ("working", 10), ("awake", 0)])
def test_whole_device_counts_what_is_resident(gpu, stage, asleep):
    run = gpu.run(SCRIPTS / "sleeper.py", stage, memory="16GiB")
    report = run.report()
    (device,) = report["devices"]
    whole = device["whole_device"]
    assert [device["peak_allocated"], device["peak_reserved"]] == run.json["peaks"]
    assert (whole["process"], whole["unattributed"]) == (run.json["used"], 0)
    assert whole["asleep"] == asleep * GIB
    assert not report["findings"]
    assert f"The model predicted all {device['allocations']} addresses" in run.text()


def test_timeline_shows_what_sleeps(gpu):
    run = gpu.run(SCRIPTS / "sleeper.py", "awake", memory="16GiB")
    rows = run.export("timeline").splitlines()
    column = rows[0].split(",").index("asleep")
    asleep = [int(row.split(",")[column]) for row in rows[1:]]
    assert (asleep[0], max(asleep), asleep[-1]) == (0, 10 * GIB, 0)
    assert "z asleep" in run.text()


def test_failure_beside_a_sleeping_pool(gpu):
    run = gpu.run(SCRIPTS / "sleeper.py", "never", memory="16GiB", check=False)
    (failure,) = run.report()["devices"][0]["out_of_memory"]["failures"]
    assert (failure["cause"], failure["asleep"]) == ("tensors_do_not_fit", 10 * GIB)
    assert 12 * GIB < failure["free"] < 13 * GIB
    whole, *terms = map(float, re.findall(r"[\d.]+", re.search(r"GPU .* = .*", run.text())[0]))
    assert sum(terms) == pytest.approx(whole, abs=0.02)
    assert "export PYTORCH_CUDA_ALLOC_CONF=expandable" not in run.text()


def test_pluggable_allocators_pool_is_called_a_pool(gpu, tmp_path):
    source = """
        int cuMemAlloc_v2(char **, unsigned long);
        static char *next;
        void *take(unsigned long size) {
            if (!next) cuMemAlloc_v2(&next, 40ul << 30);
            return (next += size + 512) - size - 512;
        }
        void give(void) {}
    """
    library = tmp_path / "arena.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    run = gpu.run(f"""
        import torch
        from torch.cuda import memory
        memory.change_current_allocator(memory.CUDAPluggableAllocator("{library}", "take", "give"))
        model = torch.nn.Linear(1024, 1024).cuda()
        model(torch.ones(8, 1024, device="cuda")).sum().backward()
    """)
    (device,) = run.report()["devices"]
    owner = device["whole_device"]["owners"][0]
    assert (owner["name"], owner["bytes"], owner["pool"]) == ("arena.so", 40 * GIB, True)
    assert not device["peak"]["buckets"]["parameter"]
    assert "MOSTLY OUTSIDE" in run.text()
