"""Every check, in the order of running.

To add one, write a function that runs probes and returns a verdict(), give it a row here, and name
in tests/cuda/test_gpu_check.py a broken tracer that it catches.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import checks_driver as driver
import checks_pytorch as pytorch
from outcome import Outcome
from probes import Probes


@dataclass(frozen=True)
class Check:
    run: Callable[[Probes], Outcome]
    # What a machine with a GPU and PyTorch may lack. Only such a check is ever skipped.
    needs: str = ""


CHECKS = {
    "kinds": Check(driver.check_kinds),
    "reentry": Check(driver.check_reentry),
    "capture": Check(driver.check_capture),
    "nvml": Check(driver.check_nvml, needs="NVML"),
    "exactness": Check(pytorch.check_exactness),
    "entry_points": Check(pytorch.check_entry_points),
    "losses": Check(pytorch.check_losses),
    "roles": Check(pytorch.check_roles),
    "holders": Check(pytorch.check_holders),
    "unattributed": Check(pytorch.check_unattributed, needs="NVML"),
    "ddp": Check(pytorch.check_ddp, needs="NCCL"),
    "graphs": Check(pytorch.check_graphs),
    "simulation": Check(pytorch.check_simulation),
    "jax": Check(driver.check_jax, needs="JAX"),
    "cupy": Check(driver.check_cupy, needs="CuPy"),
    "compile": Check(pytorch.check_compile, needs="Triton and a C compiler"),
}
