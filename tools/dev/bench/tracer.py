"""What tracing costs the program, beside PyTorch's own recorder."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tools.dev.bench.common import HERE, MIB, Bench, environment, measure, pin, print_table

WORKLOADS = {"gpt2": "GPT-2 small", "tiny": "tiny tensors"}
# Each side's name, whether it runs in the traced process, and the recorder's mode.
SIDES = [
    ("bare", False, "plain"),
    ("vramtrace", True, "plain"),
    ("recorder, Python stacks", False, "python"),
    ("recorder, all stacks", False, "all"),
]
# Processes differ by the luck of their memory layout, so the minimum is taken over several.
PROCESSES = 3
ROUNDS = 12
STEPS_IN_ROUND = 4

Figures = dict[tuple[str, str], float]


class Worker:
    """A process that runs rounds on request."""

    def __init__(self, command: Sequence[str], log: Path, **variables: object) -> None:
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=environment(**variables),
                preexec_fn=pin,  # noqa: PLW1509 (this program has no threads)
            )
        self.log = log

    def run(self, workload: str, mode: str, steps: int) -> dict[str, float]:
        assert self.process.stdin and self.process.stdout
        print(workload, mode, steps, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"the workload failed:\n{self.log.read_text()}")
        return json.loads(answer)

    def close(self) -> None:
        self.process.communicate()


def start_pair(bench: Bench) -> dict[bool, Worker]:
    return {
        trace: Worker(
            bench.workload(trace=trace),
            bench.scratch / f"{trace}.log",
            VRAMTRACE_OUTPUT=bench.scratch / "timed.%p.bin",
        )
        for trace in (False, True)
    }


def print_costs(title: str, figures: Figures) -> None:
    def row(side: str) -> list[str]:
        cells = [side]
        for workload in WORKLOADS:
            bare = figures[workload, "bare"]
            added = figures[workload, side] - bare
            peer = figures[workload, "recorder, Python stacks"] - bare
            cells += (
                [f"{bare:,.0f}", ""]
                if side == "bare"
                else [f"+{added:,.0f}", f"{added / peer:.2f}"]
            )
        return cells

    heads = ["", *(head for name in WORKLOADS.values() for head in (name, "ratio"))]
    print_table(title, heads, (row(side) for side, _, _ in SIDES))


def time(bench: Bench) -> None:
    best: Figures = {}
    for _ in range(PROCESSES):
        workers = start_pair(bench)
        for workload in [*WORKLOADS] * ROUNDS:
            for side, trace, mode in SIDES:
                result = workers[trace].run(workload, mode, STEPS_IN_ROUND)
                each = result["ns"] / result["allocations"]
                best[workload, side] = min(each, best.get((workload, side), each))
        for worker in workers.values():
            worker.close()
    print_costs("Nanoseconds of CPU time for an allocation with its free", best)


def instructions(bench: Bench) -> None:
    if not shutil.which("valgrind"):
        print("\nInstruction counts need valgrind, which is not installed.")
        return
    counter = bench.scratch / "counter.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", counter, HERE / "counter.c"], check=True)
    counts: Figures = {}
    for trace in (False, True):
        output = bench.scratch / f"callgrind.{trace}"
        valgrind = ["valgrind", "--tool=callgrind", "--instr-atstart=no"]
        worker = Worker(
            bench.workload(trace=trace, under=[*valgrind, f"--callgrind-out-file={output}"]),
            bench.scratch / "callgrind.log",
            BENCH_COUNTER=counter,
            VRAMTRACE_OUTPUT=bench.scratch / "counted.bin",
        )
        cases = [(name, side) for name in WORKLOADS for side in SIDES if side[1] == trace]
        for part, (workload, (side, _, mode)) in enumerate(cases, 1):
            allocations = worker.run(workload, mode, 1)["allocations"]
            total = re.search(r"^totals: (\d+)", Path(f"{output}.{part}").read_text(), re.M)
            assert total, "callgrind wrote no total"
            counts[workload, side] = int(total[1]) / allocations
        worker.close()
    print_costs("Instructions for an allocation with its free", counts)


def size(bench: Bench) -> None:
    rows = []
    for workload, name in {**WORKLOADS, "varied": "GPT-2, a new length each step"}.items():
        trace = bench.scratch / f"{workload}.bin"
        results = {}
        for traced in (False, True):
            log = bench.scratch / "size.log"
            worker = Worker(bench.workload(workload, trace=traced), log, VRAMTRACE_OUTPUT=trace)
            results[traced] = [worker.run(workload, "plain", steps) for steps in (50, 450)]
            worker.close()
        added = [
            f"{(ours['resident'] - bare['resident']) / MIB:.1f}"
            for bare, ours in zip(results[False], results[True])
        ]
        each = trace.stat().st_size / results[True][-1]["all_allocations"]
        rows.append([name, f"{each:.1f}", *added])
    heads = ["", "bytes an allocation", "MiB resident, step 50", "step 500"]
    print_table("The whole trace, and the memory that tracing adds", heads, rows)


def startup(bench: Bench) -> None:
    preloaded = {**os.environ, "LD_PRELOAD": str(bench.build / "libvramtrace.so")}
    pairs = [
        [measure(["/bin/true"], env).wall for env in (dict(os.environ), preloaded)]
        for _ in range(500)
    ]
    bare, traced = (min(times) * 1000 for times in zip(*pairs))
    row = ["/bin/true", f"{bare:.2f}", f"+{traced - bare:.2f}"]
    print_table("Milliseconds for a process that never uses CUDA", ["", "bare", "vramtrace"], [row])
