"""Makes one call inside each of many graph captures: in each mode, on either thread.

Usage: probe_capture.py allocations|queries
For each case it prints the status of the `call`, and that of ending the `capture`.
"""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_uint64
from typing import Any

from cuda_driver import MIB, Driver, on_device

MODES = {"global": 0, "thread_local": 1, "relaxed": 2}
NON_BLOCKING = 1
POOL_RELEASE_THRESHOLD = 4

Calls = dict[str, tuple[Any, ...]]


def allocations(cuda: Driver, stream: int) -> Calls:
    """By the kind of memory that each gives. A refusal makes the tracer ask how much is free."""
    made, device = byref(c_uint64()), byref(on_device())
    return {
        "graph": ("cuMemAllocAsync", made, MIB, stream),
        "stream_ordered": ("cuMemAllocAsync", made, MIB, cuda.make("cuStreamCreate", NON_BLOCKING)),
        "linear": ("cuMemAlloc_v2", made, MIB),
        "virtual": ("cuMemCreate", made, 2 * MIB, device, 0),
        "refused": ("cuMemCreate", made, 1 << 44, device, 0),
    }


def queries(cuda: Driver, stream: int) -> Calls:
    answer, event = byref(c_uint64()), cuda.make("cuEventCreate", 0)
    other_stream = cuda.make("cuStreamCreate", NON_BLOCKING)
    cuda.call("cuEventRecord", event, other_stream)
    pool = cuda.make("cuDeviceGetDefaultMemPool", 0)
    calls: list[tuple[Any, ...]] = [
        ("cuMemGetInfo_v2", answer, answer),
        ("cuMemPoolGetAttribute", pool, POOL_RELEASE_THRESHOLD, answer),
        ("cuMemHostAlloc", answer, MIB, 0),
        ("cuEventQuery", event),
        ("cuStreamQuery", other_stream),
        ("cuStreamSynchronize", other_stream),
        ("cuCtxSynchronize",),
    ]
    return {call[0]: call for call in calls}


def call_in_mode(cuda: Driver, call: tuple[Any, ...], thread_mode: str) -> int:
    cuda.use_device()
    mode = c_int(MODES[thread_mode])
    cuda.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    status = cuda.status(*call)
    cuda.call("cuThreadExchangeStreamCaptureMode", byref(mode))
    return status


def main() -> None:
    calls_for: Callable[[Driver, int], Calls] = {"allocations": allocations, "queries": queries}[
        sys.argv[1]
    ]
    cuda = Driver()
    cuda.use_device()
    stream = cuda.make("cuStreamCreate", NON_BLOCKING)
    cases = itertools.product(
        calls_for(cuda, stream).items(), MODES, ("same", "other"), ("global", "relaxed")
    )
    said = {}
    with ThreadPoolExecutor(1) as other:
        for (name, call), mode, thread, thread_mode in cases:
            cuda.call("cuStreamBeginCapture_v2", stream, MODES[mode])
            if thread == "same":
                status = call_in_mode(cuda, call, thread_mode)
            else:
                status = other.submit(call_in_mode, cuda, call, thread_mode).result()
            ending = cuda.status("cuStreamEndCapture", stream, byref(c_uint64()))
            case = f"{name}, {mode} capture, {thread} thread in {thread_mode} mode"
            said[case] = {"call": status, "capture": ending}
    print(json.dumps(said))


if __name__ == "__main__":
    main()
