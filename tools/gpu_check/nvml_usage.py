"""What nvidia-smi would show for a GPU."""

from __future__ import annotations

import ctypes
import os
import uuid
from ctypes import byref, c_uint, c_uint64, c_void_p
from typing import Optional

from cuda_driver import MIB, Driver

MAX_PROCESSES = 256
NOT_AVAILABLE = 2**64 - 1
# NVML counts whole pages of 2 MiB, and a context's size is a difference of two readings.
SLACK = 8 * MIB

Usage = dict[str, Optional[int]]


def nvml_usage(device: int = 0) -> Usage:
    """The device's `free` bytes and this `process`'s use, each None where NVML does not say."""
    usage: Usage = {"free": None, "process": None}
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return usage
    raw, handle, memory = ctypes.create_string_buffer(16), c_void_p(), (c_uint64 * 3)()
    Driver().call("cuDeviceGetUuid_v2", raw, device)
    names = [f"{kind}-{uuid.UUID(bytes=raw.raw)}".encode() for kind in ("GPU", "MIG")]
    if nvml.nvmlInit_v2() or all(nvml.nvmlDeviceGetHandleByUUID(n, byref(handle)) for n in names):
        return usage
    if not nvml.nvmlDeviceGetMemoryInfo(handle, memory):
        usage["free"] = memory[1]
    # An entry is three words: the pid, the bytes used, and MIG's instances.
    count, entries = c_uint(MAX_PROCESSES), (c_uint64 * 3 * (2 * MAX_PROCESSES))()
    failed = nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle, byref(count), entries)
    for pid, used, _ in [] if failed else entries[: count.value]:
        if pid & 0xFFFFFFFF == os.getpid() and used != NOT_AVAILABLE:
            usage["process"] = used
    return usage


def used_by_process(before: Usage, now: Usage) -> int | None:
    """Where NVML does not list the process, the drop in free memory since `before` its context."""
    if now["process"] or before["free"] is None or now["free"] is None:
        return now["process"]
    return before["free"] - now["free"]
