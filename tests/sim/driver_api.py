"""The stand-in driver through ctypes, for scripts that test_sim_driver.py runs."""

import ctypes
from ctypes import byref, c_size_t, c_uint64

MIB = 1 << 20
INVALID_VALUE, OUT_OF_MEMORY, NOT_READY = 1, 2, 600
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_MERGE = 900, 901, 902
CAPTURE_IMPLICIT, CAPTURED_EVENT, CAPTURE_WRONG_THREAD = 906, 907, 908

driver = ctypes.CDLL("libcuda.so.1")


def status(name, *arguments):
    words = [c_uint64(each) if isinstance(each, int) else each for each in arguments]
    return getattr(driver, name)(*words)


def call(name, *arguments):
    result = status(name, *arguments)
    assert result == 0, f"{name} gave {result}"


def make(name, *arguments):
    """Calls a function whose first parameter is its result."""
    result = c_uint64()
    call(name, byref(result), *arguments)
    return result.value


def start(device=0):
    call("cuInit", 0)
    call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", device))


def used():
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return total.value - free.value


def on_device(device):
    """A CUmemAllocationProp for pinned memory on that device."""
    return (ctypes.c_int * 8)(1, 0, 1, device)
