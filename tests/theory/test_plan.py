"""Each plan's changes are made as the report words them, and the job rerun within the target."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("run_advised.py")
MIB = 1 << 20
CONTEXT = 480 * MIB


def plan_of(run, *flags):
    return run.report(*flags)["devices"][0]["plan"]


def changes_of(plan):
    return {change["kind"]: change for change in plan["changes"]}


def rerun(gpu, job, plans):
    """Each plan's peak, or None where it ran out of memory."""
    by_gpus, peaks = defaultdict(list), {}
    for index, plan in enumerate(plans):
        by_gpus[changes_of(plan).get("sharding", {}).get("gpus")].append(index)
    for gpus, indices in by_gpus.items():
        runs = [
            {"changes": plan["changes"], "memory": plan["smallest_memory"] or plan["target"]}
            for plan in map(plans.__getitem__, indices)
        ]
        run = gpu.run(SCRIPT, *job, json.dumps(runs), trace=False, world_size=gpus)
        peaks.update(zip(indices, run.json, strict=True))
    return [peaks[index] for index in range(len(plans))]


def check(gpu, job, plans):
    peaks = rerun(gpu, job, plans)
    for plan, peak in zip(plans, peaks, strict=True):
        error = f"{plan['peak_allocated'] / peak - 1:+.1%}" if peak else "out of memory"
        print(*job, plan["target"] // MIB, error, [each["title"] for each in plan["changes"]])
    for plan, peak in zip(plans, peaks, strict=True):
        assert plan["changes"]
        assert peak, "it did not fit"
        assert plan["peak_allocated"] == pytest.approx(peak, rel=0.05)


def marked(mark, *values):
    return pytest.param(*values, marks=[pytest.mark.slow, getattr(pytest.mark, mark)])


@pytest.mark.parametrize(
    ("model", "optimizer", "batch"),
    [
        ("residual_mlp", "adam", 16384),
        marked("slow", "llama", "adam", 16),
        marked("slow", "resnet18", "momentum", 128),
        marked("exhaustive", "flat_mlp", "adam", 16384),
        marked("exhaustive", "encoder", "adam", 64),
        marked("exhaustive", "resnet50", "adam", 64),
        marked("exhaustive", "vit", "adam", 32),
        marked("exhaustive", "gpt2", "adam", 16),
        marked("exhaustive", "gpt2_wide_vocabulary", "adam", 16),
        marked("exhaustive", "llama_bf16", "adam", 8),
        marked("exhaustive", "qwen3", "adam", 1),
        marked("exhaustive", "lora_llama", "adam", 4),
        marked("exhaustive", "unet", "adam", 32),
    ],
)
def test_a_plan_fits_and_its_peak_is_within_a_twentieth(gpu, model, optimizer, batch):
    job = (model, optimizer, batch)
    run = gpu.run(SCRIPT, *job, "[{}]")
    [peak] = run.json
    targets = [CONTEXT + int(peak * share) for share in (0.8, 0.5, 0.25)]
    check(gpu, job, [plan_of(run, "--target", target) for target in targets])
