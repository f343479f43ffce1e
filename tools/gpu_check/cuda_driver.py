"""Just enough of the CUDA Driver API, through ctypes, so that probes need no compiler."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

MIB = 1 << 20
OUT_OF_MEMORY, NOT_FOUND, NOT_SUPPORTED = 2, 500, 801
LOCATION_DEVICE, LOCATION_HOST_NUMA, LOCATION_LOCALITY_DOMAIN = 1, 3, 6
FORMAT_FLOAT = 0x20

# How cuGetProcAddress is asked for the symbols whose suffix is not simply the newest in CUDA 12.0.
VERSIONS = {
    "cuCtxCreate_v2": 3020,
    "cuCtxCreate_v4": 12050,
    "cuGraphAddNode_v2": 12030,
    "cuGraphAddNode_v3": 13040,
}


class CudaError(Exception):
    def __init__(self, name: str, code: int) -> None:
        super().__init__(f"{name} gave error {code}")
        self.code = code


class AllocationProperties(ctypes.Structure):
    """CUmemAllocationProp, which is also how CUmemPoolProps starts."""

    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location_id", c_int),
        ("rest", ctypes.c_char * 72),
    )


class AllocNode(ctypes.Structure):
    """CUDA_MEM_ALLOC_NODE_PARAMS"""

    _fields_ = (
        ("pool", AllocationProperties),
        ("access", c_void_p),
        ("access_count", c_size_t),
        ("bytes", c_size_t),
        ("address", c_uint64),
    )


class ArrayDescriptor(ctypes.Structure):
    """CUDA_ARRAY_DESCRIPTOR"""

    _fields_ = (("width", c_size_t), ("height", c_size_t), ("format", c_int), ("channels", c_uint))


class Array3dDescriptor(ctypes.Structure):
    """CUDA_ARRAY3D_DESCRIPTOR"""

    _fields_ = (
        ("width", c_size_t),
        ("height", c_size_t),
        ("depth", c_size_t),
        ("format", c_int),
        ("channels", c_uint),
        ("flags", c_uint),
    )


def on_device(device: int = 0) -> AllocationProperties:
    return AllocationProperties(1, 0, LOCATION_DEVICE, device)


class Driver:
    """Calls functions by their exported names, found by dlsym or by cuGetProcAddress."""

    def __init__(self, route: str = "dlsym") -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.route = route
        self.call("cuInit", 0)

    def look_up(self, name: str, version: int, flags: int = 0) -> Any:
        address = c_void_p()
        code = self.library.cuGetProcAddress_v2(
            name.encode(), byref(address), version, c_uint64(flags), None
        )
        if code or not address.value:
            raise CudaError(f"cuGetProcAddress({name})", code or NOT_FOUND)
        return ctypes.cast(address, self.library._FuncPtr)

    def status(self, symbol: str, *arguments: object) -> int:
        if self.route == "dlsym":
            function = self.library[symbol]
        else:
            flags = 2 if symbol.endswith("_ptsz") else 0
            function = self.look_up(symbol.split("_")[0], VERSIONS.get(symbol, 12000), flags)
        return int(function(*(c_uint64(a) if isinstance(a, int) else a for a in arguments)))

    def call(self, symbol: str, *arguments: object) -> None:
        code = self.status(symbol, *arguments)
        if code:
            raise CudaError(symbol, code)

    def make(self, symbol: str, *arguments: object) -> int:
        """Calls a function that stores a pointer or a handle through its first argument."""
        made = c_uint64()
        self.call(symbol, byref(made), *arguments)
        return made.value

    def use_device(self, device: int = 0) -> int:
        context = self.make("cuDevicePrimaryCtxRetain", device)
        self.call("cuCtxSetCurrent", context)
        return context
