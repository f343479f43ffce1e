"""Makes a context and takes memory, with no kernel, and prints what NVML says along the way."""

from __future__ import annotations

import json
from ctypes import byref

from cuda_driver import MIB, Driver, on_device
from nvml_usage import nvml_usage


def main() -> None:
    cuda = Driver()
    said = {"before": nvml_usage()}
    cuda.use_device()
    said["with_context"] = nvml_usage()
    cuda.make("cuMemAlloc_v2", 64 * MIB)
    cuda.make("cuMemCreate", 128 * MIB, byref(on_device()), 0)
    cuda.call("cuMemFree_v2", cuda.make("cuMemAlloc_v2", 32 * MIB))
    cuda.make("cuMemAlloc_v2", 256 * MIB)
    print(json.dumps({**said, "after": nvml_usage()}))


if __name__ == "__main__":
    main()
