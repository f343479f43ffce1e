"""Runs the benchmarks, and prints their tables in Markdown."""

import argparse
import tempfile
from pathlib import Path

from tools.dev.bench import census, report, tracer
from tools.dev.bench.common import Bench

BENCHMARKS = {
    "time": tracer.time,
    "instructions": tracer.instructions,
    "size": tracer.size,
    "startup": tracer.startup,
    "census": census.cost,
    "report": report.traces,
    "growth": report.growth,
    "snapshots": report.snapshots,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(BENCHMARKS)}")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {name}; there are {', '.join(BENCHMARKS)}")
    for name in arguments.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="vramtrace-bench-") as scratch:
            BENCHMARKS[name](Bench(arguments.build.resolve(), Path(scratch)))


if __name__ == "__main__":
    main()
