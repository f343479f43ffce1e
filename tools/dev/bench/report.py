"""How fast the report is, and how much memory it takes."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.dev.bench.common import HERE, MIB, Bench, Cost, best_of, environment, print_table

SNAPSHOTS = HERE.parents[3] / "shared" / "data" / "snapshots"
# Events, and blocks that the program keeps besides GPT-2's own.
CASES = [(10**6, 0), (10**7, 0), (10**8, 0), (10**7, 100_000)]
CHANGING_EVENTS = 4 * 10**6
# What grows, shapes.c's name for it, the smaller count, and the report's flags.
GROWTHS = [
    (
        "caught failures, under `--what-if`",
        "failures",
        500,
        ["--what-if", "expandable_segments:True"],
    ),
    ("segments", "segments", 2_000, []),
    ("distinct stacks, under `--html`", "stacks", 10_000, ["--html", "/dev/null"]),
    ("live tensors", "tensors", 100_000, []),
]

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


def time_report(
    bench: Bench, writer: Sequence[object], flags: Sequence[str] = ()
) -> "tuple[int, Cost]":
    """Has one of our programs write a trace. Gives its events, and the report's cost."""
    trace = bench.scratch / "generated.bin"
    command = [f"{bench.build}/bench/{writer[0]}", *map(str, writer[1:])]
    variables = environment(VRAMTRACE_OUTPUT=trace, VRAMTRACE_MAX_SIZE=0)
    events = int(subprocess.check_output(command, env=variables))
    cost = best_of(
        1 if events > 2 * 10**7 else 3, [bench.build / "vramtrace-report", *flags, trace]
    )
    trace.unlink()
    return events, cost


def speed_row(name: str, events: int, cost: Cost) -> list[str]:
    rates = [f"{events / 1e6 / seconds:.1f}" for seconds in (cost.wall, cost.cpu)]
    return [name, *rates, f"{cost.resident / MIB:.0f}"]


def trace_rows(bench: Bench) -> Iterator[list[str]]:
    for wanted, kept in CASES:
        name = f"{wanted // 10**6} million" + (f", {kept:,} more live blocks" if kept else "")
        yield speed_row(name, *time_report(bench, ["lengthen", record_seed(bench, kept), wanted]))
    name = f"{CHANGING_EVENTS // 10**6} million, of 3,000 live blocks whose sizes never repeat"
    yield speed_row(name, *time_report(bench, ["shapes", "changing", CHANGING_EVENTS]))


def traces(bench: Bench) -> None:
    heads = ["events", "million a second", "million a CPU second", "MiB"]
    print_table("The default report", heads, trace_rows(bench))


def growth_rows(bench: Bench) -> Iterator[list[str]]:
    for name, shape, count, flags in GROWTHS:
        small, large = (
            time_report(bench, ["shapes", shape, n], flags)[1] for n in (count, 10 * count)
        )
        times = [f"{small.wall:.3f}", f"{large.wall:.3f}", f"{large.wall / small.wall:.1f}"]
        yield [f"{name}, {count:,} to {10 * count:,}", *times, f"{large.resident / MIB:.0f}"]


def growth(bench: Bench) -> None:
    heads = ["what grows", "seconds", "at ten times", "ratio", "MiB then"]
    print_table("The report on ten times the job", heads, growth_rows(bench))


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
