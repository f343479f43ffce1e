"""The report squares with the whole device, and names those who took it."""

import pytest
from strict_gpu import CONTEXT, MIB

GIB = 1 << 30
INTEGRATED, NUMA_CONFIG = 18, 130


def whole(report, device=0):
    parts = report["devices"][device]["whole_device"]
    held = sum(owner["bytes"] for owner in parts["owners"])
    keys = ("context", "unattributed", "other_processes", "system", "free")
    rest = [parts[key] or 0 for key in keys]
    assert held + sum(rest) == parts["total"]
    return parts


def owners(report):
    return {owner["name"]: owner["peak"] for owner in whole(report)["owners"]}


def findings(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def taker(strict, path, static_runtime=False):
    (strict.folder / path).parent.mkdir(exist_ok=True, parents=True)
    runtime = ["runtime.c", "-DSTATIC_RUNTIME", "-DVERSION=13000", "-Wl,-Bsymbolic"]
    library = strict.compile(path, "-shared", "-fPIC", "take.c", *(runtime * static_runtime))
    return f'ctypes.CDLL("{library}").take'


def test_each_library_is_named_from_its_stack(strict):
    run = strict.calls(f"""
        {taker(strict, "libnccl.so.2", static_runtime=True)}(30 * MIB)
        {taker(strict, "libcublasLt.so.13", static_runtime=True)}(20 * MIB)
        {taker(strict, "libmine.so")}(10 * MIB)
        cuda.make("cuMemHostAlloc", 5 * MIB, 0)
        cuda.make("cuMemAllocManaged", 6 * MIB, 1)
    """)
    report = run.report()
    assert owners(report) == {"NCCL": 30 * MIB, "cuBLAS": 20 * MIB, "libmine.so": 10 * MIB}
    parts = whole(report)
    assert (parts["context"], parts["unattributed"], parts["other_processes"]) == (CONTEXT, 0, 0)
    assert parts["process"] == CONTEXT + 60 * MIB
    assert [parts["kinds"][kind]["peak"] for kind in ("pinned_host", "managed")] == [
        5 * MIB,
        6 * MIB,
    ]
    assert report["findings"] == []
    device = report["devices"][0]
    assert (device["name"], device["total"]) == ("Strict GPU", GIB)
    assert device["uuid"] == "GPU-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfe00"
    assert not report["simulated"]
    assert "5.0 MiB of pinned host memory" in run.text()


@pytest.mark.parametrize("in_container", [0, 1])
def test_another_process_is_told_from_the_context(strict, in_container):
    report = strict.calls(
        'cuda.make("cuMemAlloc_v2", MIB)',
        DRIVER_OTHER_PROCESS=400 * MIB,
        DRIVER_PID_NAMESPACE=in_container,
    ).report()
    parts = whole(report)
    assert (parts["context"], parts["other_processes"]) == (CONTEXT, 400 * MIB)
    (finding,) = findings(report, "other_process")
    assert (finding["bytes"], finding["estimated"]) == (400 * MIB, bool(in_container))


@pytest.mark.parametrize("in_container", [0, 1])
@pytest.mark.parametrize("attribute", [INTEGRATED, NUMA_CONFIG], ids=["dgx_spark", "gh200"])
def test_the_page_cache_is_not_blamed_on_other_processes(strict, attribute, in_container):
    run = strict.calls(
        'cuda.make("cuMemAlloc_v2", MIB)',
        DRIVER_ATTRIBUTE=attribute,
        DRIVER_OTHER_PROCESS=400 * MIB,
        DRIVER_PID_NAMESPACE=in_container,
    )
    report = run.report()
    parts = whole(report)
    assert (parts["other_processes"], parts["system"]) == (None, 400 * MIB)
    assert parts["process"] == CONTEXT + MIB and report["findings"] == []
    assert "\n  the system " in run.text() and "\n  other processes" not in run.text()


@pytest.mark.parametrize(
    ("name", "has_nvml"), [("A100 MIG 1g.10gb", 1), ("A100 MIG 1g.10gb", 0), ("Slice", 1)]
)
def test_a_mig_instance_goes_by_the_uuid_that_nvml_knows(strict, name, has_nvml):
    report = strict.calls(
        'cuda.make("cuMemAlloc_v2", MIB)', DRIVER_MIG=1, DRIVER_NAME=name, VRAMTRACE_NVML=has_nvml
    ).report()
    assert report["devices"][0]["uuid"] == "MIG-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfe00"
    assert whole(report)["context"] == (CONTEXT if has_nvml else None)


def test_without_nvml_the_context_and_other_processes_are_unknown(strict):
    report = strict.calls(
        'cuda.make("cuMemAlloc_v2", MIB)', DRIVER_OTHER_PROCESS=400 * MIB, VRAMTRACE_NVML=0
    ).report()
    parts = whole(report)
    assert parts["context"] is None and parts["other_processes"] is None
    assert parts["unattributed"] == CONTEXT + 400 * MIB


def test_a_process_that_arrives_later_shows_at_the_failure(strict):
    report = strict.calls("""
        import os
        cuda.make("cuMemAlloc_v2", 100 * MIB)
        os.environ["DRIVER_OTHER_PROCESS"] = str(700 * MIB)
        assert cuda.status("cuMemAlloc_v2", byref(c_uint64()), 200 * MIB) == OUT_OF_MEMORY
    """).report()
    parts = whole(report)
    assert (parts["moment"], parts["free"]) == ("failure", 124 * MIB)
    assert findings(report, "other_process")[0]["bytes"] == 700 * MIB


def test_a_failure_in_the_systems_memory_names_the_page_cache(strict):
    script = """
        cuda.make("cuMemAlloc_v2", 100 * MIB)
        assert cuda.status("cuMemAlloc_v2", byref(c_uint64()), 200 * MIB) == OUT_OF_MEMORY
    """
    run = strict.calls(script, DRIVER_ATTRIBUTE=INTEGRATED, DRIVER_OTHER_PROCESS=700 * MIB)
    assert not findings(run.report(), "other_process")
    assert "the page cache, another process" in " ".join(run.text().split())


def test_a_gpu_too_full_for_a_context(strict):
    script = 'assert Driver().status("cuDevicePrimaryCtxRetain", byref(c_void_p()), 0) == 2'
    report = strict.script(script, DRIVER_OTHER_PROCESS=1000 * MIB).report()
    assert findings(report, "other_process")[0]["bytes"] == 1000 * MIB


@pytest.mark.parametrize(
    ("path", "static_runtime", "sizes", "setting"),
    [
        ("jax_plugins/xla_cuda_plugin.so", False, [768], "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
        ("jax_plugins/xla_cuda_plugin.so", False, [100, 200, 400], None),
        ("cupy_backends/runtime.so", True, [300, 300], "CUPY_GPU_MEMORY_LIMIT"),
        ("cupy_backends/runtime.so", True, [300], None),
        ("libmine.so", False, [900], None),
    ],
    ids=["stripped_jax", "stripped_jax_growing", "cupy", "cupy_modest", "own_data"],
)
def test_a_pool_that_takes_the_card_gets_its_setting(strict, path, static_runtime, sizes, setting):
    take = taker(strict, path, static_runtime)
    found = findings(strict.calls(f"for n in {sizes}: {take}(n * MIB)").report(), "library")
    assert [(f["bytes"], setting in f["advice"]) for f in found] == (
        [(sum(sizes) * MIB, True)] if setting else []
    )
    assert all(".take(" in finding["source"] for finding in found)


RANK = """
    import os, sys, torch
    rank = int(os.environ["RANK"])
    if sys.argv[1] == "stray":
        torch.zeros(1).cuda()
    torch.cuda.set_device(rank)
    model = torch.nn.Linear(64, 64).cuda()
    model(torch.ones(8, 64, device="cuda")).sum().backward()
"""


def test_stray_context_names_the_rank_and_the_line(gpu):
    first, second = gpu.run_ranks(RANK, 2, "stray")[0].traces
    assert not findings(gpu.build.report(first), "stray_context")
    report = gpu.build.report(second)
    (finding,) = findings(report, "stray_context")
    assert (finding["device"], finding["source"]) == (0, "torch.zeros(1).cuda()")
    assert finding["bytes"] == whole(report)["context"] + 2 * MIB
    assert "Rank 1 works on GPU 1" in finding["summary"]


def test_ranks_that_keep_to_their_gpus_raise_nothing(gpu):
    traces = gpu.run_ranks(RANK, 2, "healthy")[0].traces
    assert [gpu.build.report(trace)["findings"] for trace in traces] == [[], []]


def test_a_process_that_works_on_two_gpus_has_no_stray_context(gpu):
    script = """
        import torch
        data = torch.ones(4096, 1024, device="cuda:0")
        model = torch.nn.Linear(1024, 8).to("cuda:1")
        for batch in data.split(128):
            model(batch.to("cuda:1")).sum().backward()
    """
    assert not findings(gpu.run(script, gpus=2).report(), "stray_context")


@pytest.mark.parametrize("settings", [None, "expandable_segments:True"])
def test_a_library_beside_pytorch(gpu, strict, settings):
    run = gpu.run(
        f"""
        import ctypes, json, torch
        kept = torch.ones(100 << 20, dtype=torch.uint8, device="cuda")
        pinned = torch.empty(4 << 20, dtype=torch.uint8, pin_memory=True)
        {taker(strict, "libnccl.so.2", static_runtime=True)}(ctypes.c_size_t(3 << 30))
        print(json.dumps([torch.cuda.memory_reserved(), torch.cuda.mem_get_info()[0]]))
        """,
        alloc_conf=settings,
    )
    (reserved, free), report = run.json, run.report()
    assert owners(report) == {"NCCL": 3 * GIB, "PyTorch": reserved}
    assert (whole(report)["free"], whole(report)["unattributed"]) == (free, 0)
    assert whole(report)["kinds"]["pinned_host"]["peak"] == 4 * MIB
    (finding,) = findings(report, "library")
    assert (finding["bytes"], finding["line"]) == (3 * GIB, 4)
    assert "NCCL" in finding["summary"]


def test_pages_that_a_failed_segment_gives_back_count_as_free(gpu):
    script = """
        import json, torch
        kept = torch.ones(100 << 20, dtype=torch.uint8, device="cuda")
        try:
            torch.empty(1800 << 20, dtype=torch.uint8, device="cuda")
        except torch.OutOfMemoryError:
            print(json.dumps(torch.cuda.mem_get_info()[0]))
    """
    run = gpu.run(script, memory="2GiB", alloc_conf="expandable_segments:True")
    parts = whole(run.report())
    assert (parts["moment"], parts["free"], parts["unattributed"]) == ("failure", run.json, 0)
