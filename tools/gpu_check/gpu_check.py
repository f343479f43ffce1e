"""Checks vramtrace against this machine's GPU, and writes results.json and one archive."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import tarfile
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from checks import CHECKS
from measurements import MEASUREMENTS
from outcome import Outcome
from probes import OutOfTime, ProbeFailed, Probes, Unavailable

TIME_LIMIT = 8 * 60 - 10
RESULTS, ARCHIVE = "results.json", "gpu-check.tar.gz"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the built programs")
    parser.add_argument("--output", type=Path, help="the results' folder (BUILD/gpu-check)")
    parser.add_argument("--python", default=sys.executable, help="a Python that has PyTorch")
    names = [*CHECKS, *MEASUREMENTS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="run just these")
    parser.add_argument("--seconds", type=float, default=TIME_LIMIT, help="the time limit")
    parser.add_argument("--simulate", metavar="GPU", help="try the checks on a simulated GPU")
    return parser.parse_args()


def attempt(run: Callable[[Probes], Outcome], probes: Probes, needs: str, failed: str) -> Outcome:
    try:
        return run(probes)
    except Unavailable as reason:
        return (
            Outcome("skip", f"needs {needs}: {reason}") if needs else Outcome(failed, str(reason))
        )
    except (ProbeFailed, OutOfTime) as reason:
        return Outcome(failed, str(reason))
    except Exception as error:  # A GPU is hard to come by, so the others still get their turn.
        return Outcome(failed, f"gpu-check itself broke: {error!r}", traceback.format_exc())


def run_all(names: list[str], probes: Probes, path: Path) -> dict[str, Any]:
    results: dict[str, Any] = {"gpu": probes.gpu, "checks": {}, "measurements": {}}
    for name in names:
        start = time.monotonic()
        if name in CHECKS:
            group, outcome = "checks", attempt(CHECKS[name].run, probes, CHECKS[name].needs, "FAIL")
        else:
            group, outcome = "measurements", attempt(MEASUREMENTS[name], probes, "", "none")
        results[group][name] = {**asdict(outcome), "seconds": round(time.monotonic() - start, 1)}
        print(f"{outcome.status:4}  {name:13}  {outcome.summary}", flush=True)
        path.write_text(json.dumps(results, indent=2) + "\n")
    return results


def write_archive(folder: Path, scratch: Path) -> None:
    with tarfile.open(folder / ARCHIVE, "w:gz") as archive:
        for path in [*folder.glob(RESULTS), *sorted(scratch.iterdir())]:
            archive.add(path, f"gpu-check/{path.name}")


def main() -> int:
    options = parse_options()
    if not (options.build / "vramtrace").exists():
        sys.exit(f"gpu-check: nothing is built in {options.build}: run make, or copy a build here")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = options.output or options.build / "gpu-check"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (RESULTS, ARCHIVE):
        (folder / name).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        probes = Probes(
            options.build, Path(scratch), options.python, options.simulate, options.seconds
        )
        try:
            gpu = probes.find_gpu()
        except (ProbeFailed, OutOfTime) as reason:
            sys.exit(f"gpu-check: no GPU, so nothing was checked: {reason}")
        where = "a SIMULATED GPU, which proves nothing of a real one" if gpu["simulated"] else ""
        print(f"{gpu['count']} x {gpu['name']}, {where or 'a real GPU'}", flush=True)
        try:
            results = run_all(options.only, probes, folder / RESULTS)
        finally:
            write_archive(folder, Path(scratch))
    statuses = [check["status"] for check in results["checks"].values()]
    measured = [each["status"] for each in results["measurements"].values()]
    print(
        f"{statuses.count('pass')} passed, {statuses.count('FAIL')} failed, "
        f"{statuses.count('skip')} skipped, {measured.count('done')} of {len(measured)} measured. "
        f"{RESULTS} and {ARCHIVE} are in {folder}"
    )
    is_good = "pass" in statuses and "FAIL" not in statuses if statuses else "none" not in measured
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
