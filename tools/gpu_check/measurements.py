"""What only a real GPU can tell the simulated one. These record figures, and judge nothing."""

from __future__ import annotations

from collections.abc import Callable
from statistics import median
from typing import Any

from checks_pytorch import train_alone
from cuda_driver import MIB
from nvml_usage import used_by_process
from outcome import Outcome
from probes import Probes, Unavailable

TIMED_PAIRS = 3


def measure_context(probes: Probes) -> Outcome:
    """By NVML alone: a new context, and all outside PyTorch's allocator after training."""
    new = probes.bare("nvml", "probe_nvml.py").said
    trained = train_alone(probes).said
    at_start = used_by_process(new["before"], new["with_context"])
    at_end = used_by_process(trained["nvml_before"], trained["nvml"])
    if at_start is None or at_end is None:
        raise Unavailable("NVML does not know this GPU")
    at_end -= trained["reserved"]
    summary = f"{at_start / MIB:.0f} MiB when new, and {at_end / MIB:.0f} MiB after training"
    return Outcome("done", summary, {"new": at_start, "after_training": at_end})


def measure_capture_rules(probes: Probes) -> Outcome:
    cases = probes.bare("capture-rules", "probe_capture.py", "queries").said
    fatal = sorted({case.partition(",")[0] for case, end in cases.items() if end["capture"]})
    return Outcome("done", f"a capture can be invalidated by {', '.join(fatal) or 'none'}", cases)


def measure_workspaces(probes: Probes) -> Outcome:
    """In two processes, since PyTorch keeps the algorithm that it chose first."""
    details = {
        choice: probes.bare(f"workspaces-{choice}", "probe_workspaces.py", choice).said
        for choice in ("heuristic", "benchmark")
    }
    most = {
        choice: max(max(row["forward"], row["backward"]) for row in said["convolutions"])
        for choice, said in details.items()
    }
    summary = ", and ".join(f"up to {size / MIB:.0f} MiB by {way}" for way, size in most.items())
    return Outcome("done", summary, details)


def measure_overhead(probes: Probes) -> Outcome:
    """Runs alternate, so that a drift in the machine's speed bears on both sides."""
    pairs = [
        [run(f"step-{pair}", "probe_step_time.py").said for run in (probes.bare, probes.trace)]
        for pair in range(TIMED_PAIRS)
    ]
    details: dict[str, Any] = {}
    for job in pairs[0][0]:
        bare, traced = ([pair[side][job] for pair in pairs] for side in (0, 1))
        share = 1 - median(bare) / median(traced)
        details[job] = {"bare_seconds": bare, "traced_seconds": traced, "share": share}
    shares = ", and ".join(f"{each['share']:.1%} of {job}'s" for job, each in details.items())
    return Outcome("done", f"of a step's time, the tracer takes {shares}", details)


MEASUREMENTS: dict[str, Callable[[Probes], Outcome]] = {
    "context": measure_context,
    "capture_rules": measure_capture_rules,
    "workspaces": measure_workspaces,
    "overhead": measure_overhead,
}
