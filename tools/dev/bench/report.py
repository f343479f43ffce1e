"""How fast the report is, and how much memory it takes."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tools.dev.bench.common import HERE, MIB, Bench, best_of, environment, print_table

SNAPSHOTS = HERE.parents[3] / "shared" / "data" / "snapshots"
# Events, and blocks that the program keeps besides GPT-2's own.
CASES = [(10**6, 0), (10**7, 0), (10**8, 0), (10**7, 100_000)]

# The interpreter's start and the import of PyTorch are left out.
VIEWER = """
import pickle, sys, time
from torch.cuda import _memory_viz

for path in sys.argv[1:]:
    times = []
    for _ in range(3):
        start = time.process_time()
        with open(path, "rb") as file:
            _memory_viz.trace_plot(pickle.load(file))
        times.append(time.process_time() - start)
    print(min(times))
"""


def record_seed(bench: Bench, kept: int) -> Path:
    seed = bench.scratch / f"seed.{kept}.bin"
    if not seed.exists():
        subprocess.run(
            bench.workload("gpt2", "--keep", str(kept), trace=True),
            input="gpt2 plain 12\n",
            env=environment(VRAMTRACE_OUTPUT=seed),
            text=True,
            capture_output=True,
            check=True,
        )
    return seed


def trace_rows(bench: Bench) -> Iterator[list[str]]:
    for wanted, kept in CASES:
        trace = bench.scratch / "long.bin"
        command = [f"{bench.build}/bench/lengthen", str(record_seed(bench, kept)), str(wanted)]
        variables = environment(VRAMTRACE_OUTPUT=trace, VRAMTRACE_MAX_SIZE=0)
        events = int(subprocess.check_output(command, env=variables))
        cost = best_of(1 if wanted > 10**7 else 3, [bench.build / "vramtrace-report", trace])
        name = f"{wanted // 10**6} million" + (f", {kept:,} more live blocks" if kept else "")
        rate = events / 1e6 / cost.cpu
        yield [
            name,
            f"{cost.cpu:.2f}",
            f"{cost.wall:.2f}",
            f"{rate:.1f}",
            f"{cost.resident / MIB:.0f}",
        ]
        trace.unlink()


def traces(bench: Bench) -> None:
    heads = ["events", "CPU seconds", "wall seconds", "million events a CPU second", "MiB"]
    print_table("The default report on GPT-2 training", heads, trace_rows(bench))


def snapshots(bench: Bench) -> None:
    paths = sorted(SNAPSHOTS.glob("*.pickle"))
    if not paths:
        print("\nThe snapshots in ../shared/data are absent.")
        return
    theirs = subprocess.check_output([sys.executable, "-c", VIEWER, *paths], text=True).split()
    rows = []
    for path, seconds in zip(paths, theirs):
        ours = best_of(5, [bench.build / "vramtrace-report", path]).cpu
        rows.append([path.name, f"{ours * 1000:.0f}", f"{float(seconds) * 1000:.0f}"])
    heads = ["", "vramtrace-report", "_memory_viz.trace_plot"]
    print_table("Milliseconds of CPU time for a snapshot", heads, rows)
