"""The checks that need no PyTorch."""

from __future__ import annotations

import re

from cuda_driver import MIB, NOT_SUPPORTED
from nvml_usage import SLACK, used_by_process
from outcome import Outcome, verdict
from probes import Probes, Result, Unavailable


def wrong_kinds(probes: Probes, traced: Result, bare: Result) -> list[str]:
    """A kind is excused only where the driver says, with no tracer there, that it lacks it."""
    name, seen = traced.trace.stem, probes.whole_device(traced)["kinds"]
    faults = [
        f"{name}: {kind} memory gives error {code} without the tracer"
        for kind, code in bare.said["errors"].items()
        if code != NOT_SUPPORTED or kind == "linear"
    ]
    faults += [
        f"{name}: {kind} memory gives error {code} only when traced"
        for kind, code in traced.said["errors"].items()
        if code != bare.said["errors"].get(kind)
    ]
    expected = {
        kind: {"allocations": 1, "peak": size, "at_end": 0}
        for kind, size in traced.said["expected"].items()
    }
    return faults + [
        f"{name}: {kind} memory shows as {seen.get(kind)}, and was {expected.get(kind)}"
        for kind in {**expected, **seen}
        if seen.get(kind) != expected.get(kind)
    ]


def bare_kinds(probes: Probes, route: str) -> Result:
    return probes.bare(f"kinds-{route}", "probe_kinds.py", route)


def check_kinds(probes: Probes) -> Outcome:
    faults, details = [], {}
    for route in ("dlsym", "cuGetProcAddress"):
        traced = probes.trace(f"kinds-{route}", "probe_kinds.py", route)
        faults += wrong_kinds(probes, traced, bare_kinds(probes, route))
        details[route] = {**traced.said, "seen": probes.whole_device(traced)["kinds"]}
    lacks = "".join(f"; this GPU has no {kind} memory" for kind in traced.said["errors"])
    summary = f"counted once and freed: {', '.join(traced.said['expected'])}{lacks}"
    return verdict(faults, summary, details)


def check_reentry(probes: Probes) -> Outcome:
    """The dynamic linker tells which of the driver's own calls are bound to our exports."""
    traced = probes.trace(
        "reentry", "probe_kinds.py", "dlsym", LD_DEBUG="bindings", LD_BIND_NOW="1"
    )
    bindings = re.findall(
        r"binding file \S*/libcuda\.so\S* .* to (\S+) .*symbol .(\w+)", traced.log
    )
    names = sorted({name for to, name in bindings if "libvramtrace." in to and name[:2] == "cu"})
    faults = wrong_kinds(probes, traced, bare_kinds(probes, "dlsym"))
    faults += [] if bindings else ["the dynamic linker logged no binding of the driver"]
    summary = (
        f"the driver re-enters {len(names) or 'none'} of our exports, and nothing counts twice"
    )
    return verdict(faults, summary, names)


def check_capture(probes: Probes) -> Outcome:
    """What the driver allows in a capture it must allow under the tracer, which must see it."""
    traced = probes.trace("capture", "probe_capture.py", "allocations")
    bare = probes.bare("capture", "probe_capture.py", "allocations").said
    changed = [case for case in bare if traced.said[case] != bare[case]]
    faults = [
        f"{case}: {traced.said[case]} when traced, and {bare[case]} when not"
        for case in changed[:3]
    ]
    faults += [f"and so in {len(changed) - 3} more cases"] if len(changed) > 3 else []
    seen = probes.whole_device(traced)["kinds"]
    for kind in ("graph", "linear", "stream_ordered", "virtual"):
        made = [
            end for case, end in traced.said.items() if case.startswith(kind) and not end["call"]
        ]
        count = seen.get(kind, {}).get("allocations", 0)
        faults += [] if count == len(made) else [f"saw {count} of {len(made)} {kind} allocations"]
        # PyTorch's two allocators rely on these.
        if kind in ("graph", "linear") and all(end["capture"] for end in made):
            faults.append(f"no capture survived an allocation of {kind} memory")
    intact = sum(not end["capture"] for end in bare.values())
    summary = f"{len(bare)} captures that allocate end alike when traced, {intact} of them intact"
    return verdict(faults, summary, {"traced": traced.said, "bare": bare})


def check_nvml(probes: Probes) -> Outcome:
    """The probe launches no kernel, so the driver has nothing to hide."""
    traced = probes.trace("nvml", "probe_nvml.py")
    theirs = used_by_process(traced.said["before"], traced.said["after"])
    if theirs is None:
        raise Unavailable("NVML does not know this GPU")
    whole, ours = probes.whole_device(traced), probes.attributed(traced)
    faults = [] if whole["context"] else ["the context was not measured"]
    faults += [f"we count {ours} bytes, and NVML {theirs}"] if abs(ours - theirs) > SLACK else []
    summary = f"we count {ours / MIB:.0f} MiB, and NVML {theirs / MIB:.0f}"
    return verdict(faults, summary, {**traced.said, "whole_device": whole})


def check_cupy(probes: Probes) -> Outcome:
    traced = probes.trace("cupy", "probe_cupy.py")
    peaks, pool = probes.library_peaks(traced), traced.said["pool"]
    # The library may take a little beside its pool.
    is_seen_once = pool <= peaks.get("CuPy", 0) < 2 * pool
    faults = [] if is_seen_once else [f"a pool of {pool} bytes shows as {peaks}"]
    return verdict(faults, f"its pool of {pool / MIB:.0f} MiB shows under CuPy", peaks)


def check_jax(probes: Probes) -> Outcome:
    traced = probes.trace("jax", "probe_jax.py")
    device = probes.device(traced)
    if device["level"] != "jax":
        return verdict(["its arrays were not seen: is its CUDA plugin stripped?"], "", traced.said)
    faults = [
        f"{key} is {device[key]}, and JAX says {theirs}"
        for key, theirs in traced.said.items()
        if device[key] != theirs
    ]
    summary = f"{device['allocations']} allocations, both peaks and the steps equal JAX's own"
    return verdict(faults, summary, traced.said)
