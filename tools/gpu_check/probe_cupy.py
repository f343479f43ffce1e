"""Computes a little in CuPy, and prints the size of its pool."""

from __future__ import annotations

import importlib
import json

if __name__ == "__main__":
    cupy = importlib.import_module("cupy")
    (cupy.ones((2048, 2048)) + 1).get()
    print(json.dumps({"pool": int(cupy.get_default_memory_pool().total_bytes())}))
