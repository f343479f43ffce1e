"""What the benchmarks share: running programs on the simulated GPU, timing them, and tables."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
MIB = 1 << 20


@dataclass(frozen=True)
class Bench:
    build: Path
    scratch: Path

    def simulated(self, *command: object, trace: bool) -> list[str]:
        flags = ["--simulate", "a100-80gb", "--memory", "40GiB", *([] if trace else ["--no-trace"])]
        return [str(word) for word in (self.build / "vramtrace", "run", *flags, "--", *command)]

    def workload(self, *flags: str, trace: bool, under: Sequence[str] = ()) -> list[str]:
        return self.simulated(*under, sys.executable, HERE / "workload.py", *flags, trace=trace)


def environment(**more: object) -> dict[str, str]:
    fixed = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "PYTHONHASHSEED": "0"}
    return {**os.environ, **fixed, **{name: str(value) for name, value in more.items()}}


def pin() -> None:
    """Keeps the calling process on one processor, always the same."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    resident: int


def measure(command: Sequence[object], env: "dict[str, str] | None" = None) -> Cost:
    """Runs a command to its end. `resident` is at least what this process held when it forked."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    )


def best_of(rounds: int, command: Sequence[object], env: "dict[str, str] | None" = None) -> Cost:
    costs = [measure(command, env) for _ in range(rounds)]
    return Cost(
        min(cost.wall for cost in costs),
        min(cost.cpu for cost in costs),
        max(cost.resident for cost in costs),
    )


def print_table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n|---|{'--:|' * (len(heads) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
