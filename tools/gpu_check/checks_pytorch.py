"""The checks that train a model, and hold the report against what PyTorch says of itself."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cuda_driver import MIB
from nvml_usage import SLACK, used_by_process
from outcome import Outcome, verdict
from probes import ProbeFailed, Probes, Result, Unavailable

STATISTICS = ("allocations", "peak_allocated", "peak_reserved")
EXPANDABLE = "expandable_segments:True"
# Model, precision, optimizer and allocator settings. Each model meets each precision and each kind
# of segment.
CASES = (
    ("mlp", "fp32", "adam", ""),
    ("mlp", "amp", "sgd", EXPANDABLE),
    ("conv", "amp", "momentum", ""),
    ("conv", "fp32", "adam", EXPANDABLE),
    ("gpt2", "fp32", "sgd", ""),
    ("gpt2", "amp", "adam", EXPANDABLE),
    ("llama", "amp", "adam", ""),
    ("llama", "fp32", "momentum", EXPANDABLE),
)
# The report takes a larger remainder for another process's.
MOST_UNATTRIBUTED = 2048 * MIB
SIMULATION_TOLERANCE = 0.06
# What PyTorch allocates depends on a GPU's generation, and on nothing else about it.
PROFILES = {7: "t4", 8: "a100-80gb", 9: "h100-80gb", 10: "b200", 12: "rtx5090"}


def name_of(case: tuple[str, ...], *more: str) -> str:
    return "-".join([*case[:3], *(["expandable"] if case[3] else []), *more])


def train(probes: Probes, case: tuple[str, ...], *mode: str, **variables: str) -> Result:
    rank = [variables["PROBE_RANK"]] if "PROBE_RANK" in variables else []
    variables["PYTORCH_CUDA_ALLOC_CONF"] = case[3]
    name = name_of(case, *mode, *rank)
    return probes.trace(name, "probe_training.py", *case[:3], *mode, **variables)


def train_alone(probes: Probes) -> Result:
    """With no other probe running, so that the device's free memory moves only with this one."""
    return probes.trace("alone", "probe_training.py", *CASES[0][:3])


def wrong_statistics(probes: Probes, result: Result) -> list[str]:
    device = probes.device(result)
    return [
        f"{result.trace.stem}: {key} is {device[key]}, and PyTorch says {result.said[key]}"
        for key in STATISTICS
        if device[key] != result.said[key]
    ]


def wrong_buckets(probes: Probes, result: Result) -> list[str]:
    buckets = probes.buckets_by_address(result)
    return [
        f"{result.trace.stem}: not every {bucket} is in its bucket"
        for bucket, addresses in result.said["held"].items()
        if any(buckets.get(address) != bucket for address in addresses)
    ]


def check_exactness(probes: Probes) -> Outcome:
    def judge(case: tuple[str, ...]) -> list[str]:
        try:
            result = train(probes, case)
            return wrong_statistics(probes, result) + wrong_buckets(probes, result)
        except (ProbeFailed, Unavailable) as reason:
            return [str(reason)]

    with ThreadPoolExecutor(4) as pool:
        judged = dict(zip(map(name_of, CASES), pool.map(judge, CASES)))
    summary = f"all {len(CASES)} cases equal PyTorch's figures to the byte"
    return verdict([fault for faults in judged.values() for fault in faults], summary, judged)


def check_entry_points(probes: Probes) -> Outcome:
    """PyTorch gets the functions behind expandable segments from the entry-point calls."""
    result = train(probes, CASES[1])
    seen = probes.whole_device(result)["kinds"].get("virtual", {}).get("peak", 0)
    reserved = result.said["peak_reserved"]
    faults = [] if seen == reserved else [f"saw {seen} of {reserved} bytes of expandable segments"]
    return verdict(faults, "PyTorch is handed our wrappers", {"seen": seen, "reserved": reserved})


def check_losses(probes: Probes) -> Outcome:
    traced = train_alone(probes).said
    bare = probes.bare("alone", "probe_training.py", *CASES[0][:3]).said
    keys = ("losses", *STATISTICS)
    faults = [f"the tracer changes {key}" for key in keys if traced[key] != bare[key]]
    details = {key: {"traced": traced[key], "bare": bare[key]} for key in keys}
    return verdict(faults, "losses and PyTorch's figures are the same without the tracer", details)


def check_roles(probes: Probes) -> Outcome:
    result = probes.trace("roles", "probe_roles.py")
    device = probes.device(result, "--why", "probe_roles.py")
    observed = sorted({reason["bucket"] for reason in device["why"] if reason["observed"]})
    faults = [f"no {name} was observed" for name in result.said["held"] if name not in observed]
    faults += wrong_buckets(probes, result)
    if device["steps"] != result.said["steps"]:
        faults.append(f"{result.said['steps']} steps show as {device['steps']}")
    summary = "saved tensors, trained weights and autocast's copies are observed"
    return verdict(faults, summary, {"observed": observed})


def check_holders(probes: Probes) -> Outcome:
    result = probes.trace("holders", "probe_holders.py")
    named = {holder["path"]: holder["bytes"] for holder in probes.device(result)["holders"]}
    faults = [
        f"{path} holds {size} bytes, and the census says {named.get(path)}"
        for path, size in result.said["holders"].items()
        if named.get(path) != size
    ]
    if result.said != probes.bare("holders", "probe_holders.py").said:
        faults.append("the census changes the program's results")
    return verdict(faults, "the census names a list and its graphs to the byte, unnoticed", named)


def check_unattributed(probes: Probes) -> Outcome:
    """Kernels that load as they are needed take memory with no call that we could see."""
    result = train_alone(probes)
    theirs = used_by_process(result.said["nvml_before"], result.said["nvml"])
    if theirs is None:
        raise Unavailable("NVML does not know this GPU")
    ours = probes.attributed(result)
    is_plausible = -SLACK <= theirs - ours <= MOST_UNATTRIBUTED
    faults = [] if is_plausible else [f"we count {ours} bytes, and NVML {theirs}"]
    summary = f"{(theirs - ours) / MIB:.0f} of NVML's {theirs / MIB:.0f} MiB stay unattributed"
    details = {"ours": ours, "nvml": theirs, "whole_device": probes.whole_device(result)}
    return verdict(faults, summary, details)


def check_ddp(probes: Probes) -> Outcome:
    ranks = min(2, probes.gpu["count"])

    def run_rank(rank: int) -> Result:
        return train(probes, CASES[0], "ddp", PROBE_RANK=str(rank), PROBE_RANKS=str(ranks))

    with ThreadPoolExecutor(ranks) as pool:
        results = list(pool.map(run_rank, range(ranks)))
    faults = [fault for result in results for fault in wrong_statistics(probes, result)]
    nccl = [probes.library_peaks(result).get("NCCL", 0) for result in results]
    faults += [] if all(nccl) else ["none of NCCL's own memory was seen"]
    summary = (
        f"exact on {ranks} rank(s); NCCL is handed our wrappers, and took {nccl[0] / MIB:.0f} MiB"
    )
    return verdict(faults, summary, {"nccl": nccl})


def check_mode(probes: Probes, case: tuple[str, ...], mode: str) -> Outcome:
    faults = wrong_statistics(probes, train(probes, case, mode))
    return verdict(faults, "runs, and equals PyTorch's figures to the byte", {})


def check_graphs(probes: Probes) -> Outcome:
    return check_mode(probes, ("mlp", "fp32", "momentum", ""), "graph")


def check_compile(probes: Probes) -> Outcome:
    return check_mode(probes, CASES[0], "compile")


def check_simulation(probes: Probes) -> Outcome:
    profile = PROFILES.get(probes.gpu["major"], "a100-80gb")
    faults = []
    details: dict[str, Any] = {}
    for case in (CASES[0], CASES[6]):
        real = train(probes, case).said
        simulated = probes.simulate(profile, name_of(case), "probe_training.py", *case[:3]).said
        details[case[0]] = {k: {"here": real[k], "simulated": simulated[k]} for k in STATISTICS}
        for key in ("peak_allocated", "peak_reserved"):
            if abs(simulated[key] / real[key] - 1) > SIMULATION_TOLERANCE:
                faults.append(f"{case[0]}: {key} is {real[key]}, and {simulated[key]} simulated")
    summary = f"peaks on the simulated {profile} are within {SIMULATION_TOLERANCE:.0%} of these"
    return verdict(faults, summary, details)
