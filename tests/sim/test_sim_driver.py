"""The stand-in driver and runtime keep CUDA's rules about memory."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from harness.build import ROOT

HERE = Path(__file__).parent
MIB = 1 << 20


@pytest.fixture
def check(gpu):
    """Runs assertions in a new process, on a 64 MiB device whose context takes 8 MiB."""

    def run_script(script, env=None, **options):
        env = {"PYTHONPATH": HERE, "VRAMTRACE_SIM_CONTEXT": 8 * MIB, **(env or {})}
        command = [sys.executable, "-c", "from driver_api import *\n" + textwrap.dedent(script)]
        return gpu.command(command, **{"memory": "64MiB", "trace": False, "env": env, **options})

    return run_script


def test_the_device_fills_to_the_byte(check):
    check("""
        start()
        assert used() == 8 * MIB
        block = make("cuMemAlloc_v2", 54 * MIB + 1)
        assert used() == 64 * MIB
        assert status("cuMemAlloc_v2", byref(c_uint64()), 1) == OUT_OF_MEMORY
        assert status("cuMemFree_v2", block + 512) == INVALID_VALUE
        call("cuMemFree_v2", block)
        assert status("cuMemFree_v2", block) == INVALID_VALUE
        assert status("cuMemAlloc_v2", byref(c_uint64()), 2**64 - 1) == OUT_OF_MEMORY
        assert used() == 8 * MIB
    """)


def test_a_reset_frees_what_the_context_held(check):
    check("""
        start()
        pitch = c_size_t()
        make("cuMemAllocPitch_v2", byref(pitch), 1000, 1024, 4)
        assert (pitch.value, used()) == (1024, 9 * MIB)
        floats_by_two = 0x20 | 2 << 32
        make("cuArrayCreate_v2", (c_uint64 * 3)(512, 512, floats_by_two))
        assert used() == 11 * MIB
        make("cuMemAllocManaged", 1 << 30, 1), make("cuMemAllocHost_v2", 1 << 30)
        assert used() == 11 * MIB
        context = make("cuCtxCreate_v4", 0, 0, 0)
        make("cuMemAlloc_v2", 2 * MIB)
        assert used() == 21 * MIB
        call("cuCtxDestroy_v2", context)
        assert used() == 11 * MIB
        call("cuDevicePrimaryCtxReset_v2", 0)
        start()
        assert used() == 8 * MIB
    """)


def test_virtual_memory_lasts_until_its_last_handle_and_mapping(check):
    check("""
        start()
        base = make("cuMemAddressReserve", 1 << 40, 0, 0, 0)
        for page in range(2):
            handle = make("cuMemCreate", 2 * MIB, on_device(0), 0)
            call("cuMemMap", base + page * 2 * MIB, 2 * MIB, 0, handle, 0)
            call("cuMemRelease", handle)
        assert used() == 12 * MIB
        assert make("cuMemRetainAllocationHandle", base + 3 * MIB) == handle
        assert status("cuMemAddressFree", base, 1 << 40) == INVALID_VALUE
        call("cuMemUnmap", base, 4 * MIB)
        assert used() == 10 * MIB
        call("cuMemRelease", handle)
        assert used() == 8 * MIB
        call("cuMemAddressFree", base, 1 << 40)
    """)


def test_a_pool_shrinks_when_synchronised(check):
    check("""
        start()
        call("cuMemFreeAsync", make("cuMemAllocAsync_ptsz", MIB, 0), 0)
        assert used() == 40 * MIB
        call("cuCtxSynchronize")
        assert used() == 8 * MIB
    """)


CAPTURE = """
        from concurrent.futures import ThreadPoolExecutor
        GLOBAL, THREAD_LOCAL, RELAXED = range(3)
        start()
        memory, pool = make("cuMemAlloc_v2", 512), make("cuDeviceGetDefaultMemPool", 0)
        event, out = make("cuEventCreate", 0), byref(c_uint64())
        stream, second, blocking = (make("cuStreamCreate", flags) for flags in (1, 1, 0))

        def outcome(action, mode=GLOBAL, thread_mode=GLOBAL, elsewhere=None, on=stream):
            "The action's status inside a capture, which must be invalid unless that is 0."
            def act():
                start(elsewhere or 0)
                swapped = byref(ctypes.c_int(thread_mode))
                call("cuThreadExchangeStreamCaptureMode", swapped)
                result = status(*action) if isinstance(action, tuple) else action()
                call("cuThreadExchangeStreamCaptureMode", swapped)
                return result
            call("cuStreamBeginCapture_v2", on, mode)
            result = act() if elsewhere is None else ThreadPoolExecutor().submit(act).result()
            ending = CAPTURE_INVALIDATED if result else 0
            assert status("cuMemsetD8Async", memory, 0, 8, on) == ending, action
            assert status("cuStreamEndCapture", on, out) == ending, action
            return result
"""


def test_the_modes_decide_whether_an_unsafe_call_invalidates_a_capture(check):
    check(f"""{CAPTURE}
        for unsafe in [
            ("cuMemAlloc_v2", out, 512), ("cuMemFree_v2", 0), ("cuMemHostAlloc", out, 512, 0),
            ("cuEventQuery", event), ("cuEventSynchronize", event),
            ("cuMemPoolGetAttribute", pool, 4, out),
        ]:
            def refused(elsewhere):
                pairs = [(mode, own) for mode in range(3) for own in range(3)]
                return [p for p in pairs if outcome(unsafe, *p, elsewhere) == CAPTURE_UNSUPPORTED]
            assert refused(None) == [(0, 0), (0, 1), (1, 0), (1, 1)], unsafe
            assert refused(0) == [(GLOBAL, GLOBAL)], unsafe
        assert outcome(("cuMemGetInfo_v2", out, out)) == 0
    """)


def test_what_invalidates_a_capture_in_every_mode(check):
    script = f"""{CAPTURE}
        def relaxed(action, **options):
            return outcome(action, RELAXED, RELAXED, **options)
        def after_record(*action):
            return lambda: status("cuEventRecord", event, stream) or status(*action)

        assert relaxed(("cuStreamQuery", stream)) == CAPTURE_UNSUPPORTED
        assert relaxed(("cuStreamSynchronize", stream)) == CAPTURE_UNSUPPORTED
        assert relaxed(("cuCtxSynchronize",), elsewhere=0) == CAPTURE_UNSUPPORTED
        assert relaxed(("cuCtxSynchronize",), elsewhere=1) == 0
        assert relaxed(after_record("cuEventQuery", event)) == CAPTURED_EVENT
        for legacy in [("cuMemcpy", memory, memory, 8), ("cuStreamQuery", 0)]:
            assert (relaxed(legacy), relaxed(legacy, on=blocking)) == (0, CAPTURE_IMPLICIT)
        assert outcome(("cuStreamEndCapture", stream, out), elsewhere=0) == CAPTURE_WRONG_THREAD
        call("cuStreamBeginCapture_v2", second, RELAXED)
        assert relaxed(after_record("cuStreamWaitEvent", second, event, 0)) == CAPTURE_MERGE
    """
    check(script, gpus=2)


def test_lookups_choose_by_version(check):
    check("""
        for name, version, symbol in [
            ("cuMemAlloc", 3020, "cuMemAlloc_v2"), ("cuMemAlloc", 2000, "cuMemAlloc"),
            ("cuCtxCreate", 11040, "cuCtxCreate_v3"), ("cuCtxCreate", 13000, "cuCtxCreate_v4"),
            ("cuGetProcAddress", 11030, "cuGetProcAddress"), ("cuInit", 13000, "cuInit"),
        ]:
            found = ctypes.c_void_p()
            call("cuGetProcAddress_v2", name.encode(), byref(found), version, 0, None)
            assert found.value == ctypes.cast(getattr(driver, symbol), ctypes.c_void_p).value, name
    """)


@pytest.mark.parametrize(
    ("order", "steps"), [("falling", [-2, -2]), ("rising", [2, 2]), ("reused", [-2, 2])]
)
def test_address_order(check, order, steps):
    script = """
        start()
        first, second = (make("cuMemAlloc_v2", 2 * MIB) for _ in range(2))
        call("cuMemFree_v2", first)
        print([(second - first) // MIB, (make("cuMemAlloc_v2", 2 * MIB) - second) // MIB])
    """
    assert check(script, env={"VRAMTRACE_SIM_ADDRESSES": order}).json == steps


def test_processes_share_a_gpu_and_a_killed_one_gives_its_memory_back(check):
    script = """
        import subprocess, sys
        holder = subprocess.Popen(
            [sys.executable, "-c", "from driver_api import *; start(); "
                "make('cuMemAlloc_v2', 40 * MIB); print(flush=True); input()"],
            env={**__import__("os").environ, "CUDA_VISIBLE_DEVICES": "1"},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        holder.stdout.readline()
        start(0)
        assert used() == 8 * MIB
        start(1)
        assert used() == 56 * MIB
        assert status("cuMemAlloc_v2", byref(c_uint64()), 10 * MIB) == OUT_OF_MEMORY

        nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        count, rows = ctypes.c_uint(2), (c_uint64 * 6)()
        assert nvml.nvmlDeviceGetHandleByIndex_v2(1, byref(device)) == 0
        assert nvml.nvmlDeviceGetComputeRunningProcesses_v3(device, byref(count), rows) == 0
        assert (rows[1], rows[3] & 0xFFFFFFFF, rows[4]) == (8 * MIB, holder.pid, 48 * MIB)

        holder.kill(), holder.wait()
        assert used() == 8 * MIB
    """
    check(script, gpus=2)


def test_a_freed_block_stays_pending_for_the_lag(gpu):
    script = """
        import torch
        block = torch.empty(4 << 20, dtype=torch.uint8, device="cuda")
        block.record_stream(torch.cuda.Stream())
        del block
        def is_pending():
            torch.empty(1, device="cuda")
            return torch.cuda.memory_stats()["active_bytes.all.current"] > 0
        print([int(is_pending()) for _ in range(5)])
    """
    run = gpu.run(script, trace=False, env={"VRAMTRACE_SIM_EVENT_LAG": 3})
    assert run.json == [1, 1, 1, 0, 0]


def layouts_seen_through(headers, gpu, build, folder):
    program = folder / "layouts"
    command = ["cc", HERE / "layouts.c", *(f"-I{each}" for each in headers), "-o", program]
    subprocess.run([*command, build / "sim/libcudart-sim.so"], check=True)
    return json.loads(gpu.command([program], model="h100-80gb", gpus=2, trace=False).stdout)


@pytest.fixture(scope="module")
def cuda_13_layouts(gpu, build, tmp_path_factory):
    find = [ROOT / "tools/dev/setup/cuda-headers.sh", "fetch", ROOT / "build/cuda"]
    headers = subprocess.check_output(find, text=True, cwd=ROOT).strip()
    return layouts_seen_through([headers], gpu, build, tmp_path_factory.mktemp("layouts"))


def test_structures_match_the_headers_of_cuda_13(cuda_13_layouts):
    expected = {
        "name": "NVIDIA H100 80GB HBM3",
        "totalGlobalMem": 81079 * MIB,
        "major": 9,
        "multiProcessorCount": 132,
        "maxThreadsPerMultiProcessor": 2048,
        "sharedMemPerBlockOptin": 227 << 10,
        "maxDynamicSharedSizeBytes": 227 << 10,
        "ptxVersion": 90,
        "pciBusID": 2,
        "device": 1,
        "nodes": 2,
    }
    assert {name: cuda_13_layouts[name] for name in expected} == expected
    assert [name for name, value in cuda_13_layouts.items() if not value] == ["minor"]


@pytest.mark.slow
def test_structures_match_the_headers_of_cuda_12(gpu, build, cuda_13_layouts, tmp_path):
    wheels = ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86"]
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--target", tmp_path]
    subprocess.run([*install, "--python", sys.executable, *wheels], check=True)
    headers = tmp_path.glob("nvidia/*/include")
    assert layouts_seen_through(headers, gpu, build, tmp_path) == cuda_13_layouts
