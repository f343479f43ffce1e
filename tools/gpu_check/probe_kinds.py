"""Takes and frees each kind of CUDA memory once, and prints the bytes that each should show.

Usage: probe_kinds.py dlsym|cuGetProcAddress
"""

from __future__ import annotations

import json
import sys
from ctypes import byref, c_size_t

from cuda_driver import (
    FORMAT_FLOAT,
    MIB,
    AllocNode,
    ArrayDescriptor,
    CudaError,
    Driver,
    on_device,
)


def linear(cuda: Driver) -> int:
    cuda.call("cuMemFree_v2", cuda.make("cuMemAlloc_v2", 3 * MIB))
    return 3 * MIB


def pitched(cuda: Driver) -> int:
    pitch = c_size_t()
    cuda.call("cuMemFree_v2", cuda.make("cuMemAllocPitch_v2", byref(pitch), 1000, 100, 4))
    return pitch.value * 100


def managed(cuda: Driver) -> int:
    cuda.call("cuMemFree_v2", cuda.make("cuMemAllocManaged", 5 * MIB, 1))
    return 5 * MIB


def stream_ordered(cuda: Driver) -> int:
    cuda.call("cuMemFreeAsync", cuda.make("cuMemAllocAsync", 7 * MIB, 0), 0)
    return 7 * MIB


def virtual(cuda: Driver) -> int:
    address = cuda.make("cuMemAddressReserve", 64 * MIB, 0, 0, 0)
    handle = cuda.make("cuMemCreate", 8 * MIB, byref(on_device()), 0)
    cuda.call("cuMemMap", address, 8 * MIB, 0, handle, 0)
    cuda.call("cuMemRelease", handle)
    cuda.call("cuMemUnmap", address, 8 * MIB)
    return 8 * MIB


def array(cuda: Driver) -> int:
    descriptor = ArrayDescriptor(512, 256, FORMAT_FLOAT, 2)
    cuda.call("cuArrayDestroy", cuda.make("cuArrayCreate_v2", byref(descriptor)))
    return 512 * 256 * 4 * 2


def graph(cuda: Driver) -> int:
    handle, parameters = cuda.make("cuGraphCreate", 0), AllocNode(on_device(), bytes=9 * MIB)
    node = c_size_t(cuda.make("cuGraphAddMemAllocNode", handle, 0, 0, byref(parameters)))
    cuda.make("cuGraphAddMemFreeNode", handle, byref(node), 1, parameters.address)
    return 9 * MIB


def pinned_host(cuda: Driver) -> int:
    cuda.call("cuMemFreeHost", cuda.make("cuMemHostAlloc", 11 * MIB, 0))
    return 11 * MIB


def main() -> None:
    cuda = Driver(sys.argv[1])
    cuda.use_device()
    expected, errors = {}, {}
    for kind in (linear, pitched, managed, stream_ordered, virtual, array, graph, pinned_host):
        try:
            expected[kind.__name__] = kind(cuda)
        except CudaError as error:
            errors[kind.__name__] = error.code
    print(json.dumps({"expected": expected, "errors": errors}))


if __name__ == "__main__":
    main()
