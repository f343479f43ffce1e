"""Repeats memory measurements that were published for real GPUs, and prints the errors.

    vramtrace run --simulate a100-80gb --no-trace -- python tests/sim/published.py [GROUP]...

The models and loops are written from each source's description. docs/verification.md cites them.
"""

import argparse
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor

import published_jobs
import published_layers

GROUPS = {
    "layers": published_layers.LAYERS,
    "transformers": published_jobs.TRANSFORMERS,
    "convolutional": published_jobs.CONVOLUTIONAL_NETS,
    "calibration": published_jobs.CALIBRATION,
}


def measure(group, index):
    return GROUPS[group][index][2]()


def print_rows(group):
    """Each row has a process, and so an allocator, of its own. Returns their errors."""
    print(f"\n| {group} | Real | Simulated | Error |\n|---|--:|--:|--:|", flush=True)
    errors = []
    for index, (name, real, _) in enumerate(GROUPS[group]):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            simulated = process.submit(measure, group, index).result()
        errors.append(simulated / real - 1)
        print(f"| {name} | {real} | {simulated:.3f} | {errors[-1]:+.1%} |", flush=True)
    return errors


def print_spread(errors):
    print("\n| Spread | Rows | Median size | Lowest | Highest |\n|---|--:|--:|--:|--:|")
    together = [error for group in errors.values() for error in group]
    for group, each in {**errors, "all": together}.items():
        median = statistics.median(map(abs, each))
        print(f"| {group} | {len(each)} | {median:.1%} | {min(each):+.1%} | {max(each):+.1%} |")


def main():
    parser = argparse.ArgumentParser(description="Simulated against published peaks.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    errors = {group: print_rows(group) for group in groups}
    errors.pop("calibration", None)
    if errors:
        print_spread(errors)


if __name__ == "__main__":
    main()
