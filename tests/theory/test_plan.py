"""Each plan's changes are made as the report words them, and the job rerun within the target."""

import json
from collections import defaultdict
from pathlib import Path

import pytest
from model_configs import config_of

SCRIPT = Path(__file__).with_name("run_advised.py")
MIB = 1 << 20
CONTEXT = 480 * MIB


def plan_of(run, *flags):
    return run.report(*flags)["devices"][0]["plan"]


def changes_of(plan):
    return {change["kind"]: change for change in plan["changes"]}


def titles_of(plan):
    return [change["title"] for change in plan["changes"]]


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


def check(gpu, job, plans, tolerance=0.05):
    peaks = rerun(gpu, job, plans)
    for plan, peak in zip(plans, peaks, strict=True):
        error = f"{plan['peak_allocated'] / peak - 1:+.1%}" if peak else "out of memory"
        print(*job, plan["target"] // MIB, error, plan["fits"], titles_of(plan))
    for plan, peak in zip(plans, peaks, strict=True):
        assert plan["changes"]
        assert peak, "it did not fit"
        assert plan["peak_allocated"] == pytest.approx(peak, rel=tolerance)


def missed(why, *values):
    marks = [pytest.mark.exhaustive, pytest.mark.xfail(reason=why)]
    return pytest.param(*values, marks=marks)


FOUR_BITS = "with 4-bit weights under autocast, the peak is 8.5% low"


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
        missed(FOUR_BITS, "lora_llama", "adam", 4),
        marked("exhaustive", "unet", "adam", 32),
    ],
)
def test_a_plan_fits_and_its_peak_is_within_a_twentieth(gpu, model, optimizer, batch):
    job = (model, optimizer, batch)
    run = gpu.run(SCRIPT, *job, "[{}]")
    [peak] = run.json
    targets = [CONTEXT + int(peak * share) for share in (0.8, 0.5, 0.25)]
    check(gpu, job, [plan_of(run, "--target", target) for target in targets])


@pytest.mark.parametrize(
    ("model", "optimizer", "batch", "sizes"),
    [
        ("residual_mlp", "adam", 16384, (2000, 1200)),
        marked("slow", "llama", "adam", 16, (1200, 900)),
        marked("exhaustive", "flat_mlp", "adam", 16384, (1500, 1100)),
        marked("exhaustive", "encoder", "adam", 64, (1400, 900)),
        marked("exhaustive", "resnet50", "adam", 64, (2000, 1400)),
        marked("exhaustive", "vit", "adam", 32, (1500, 1000)),
        marked("exhaustive", "gpt2_wide_vocabulary", "adam", 16, (3400, 2000, 1300)),
        marked("exhaustive", "llama_bf16", "adam", 8, (2400, 1800, 1300)),
        marked("exhaustive", "lora_llama", "adam", 4, (1500, 1400)),
        missed("only a lower bound of the need is known", "unet", "adam", 32, (1800, 1100)),
    ],
)
def test_a_run_that_died_gets_a_plan_for_its_own_gpu(gpu, model, optimizer, batch, sizes):
    job = (model, optimizer, batch)
    runs = [gpu.run(SCRIPT, *job, "[{}]", memory=f"{size}MiB", check=False) for size in sizes]
    assert all("OutOfMemoryError" in run.stderr for run in runs)
    plans = [plan_of(run) for run in runs]
    assert [plan["target"] for plan in plans] == [size * MIB for size in sizes]
    assert [plan["unavailable"] for plan in plans] == [None] * len(sizes)
    check(gpu, job, plans)


SMALL_LLAMA = config_of("llama", hidden_size=512, intermediate_size=1408)
WIDE_LLAMA = config_of("llama", hidden_size=2048, intermediate_size=5632, num_attention_heads=16)


@pytest.mark.parametrize(
    ("model", "config", "flags"),
    [
        marked("slow", "llama", SMALL_LLAMA, {"batch": 16}),
        missed(FOUR_BITS, "lora_llama", WIDE_LLAMA, {"batch": 4, "lora": 8}),
        marked(
            "exhaustive",
            "gpt2_wide_vocabulary",
            config_of("gpt2", n_embd=512, vocab_size=50257),
            {"batch": 16},
        ),
    ],
)
def test_the_formula_plans_without_a_trace(gpu, estimate, model, config, flags):
    flags = {"seq": 256, "optimizer": "adamw", **flags}
    peak = estimate(config, **flags)["total"]
    targets = [CONTEXT + int(peak * share) for share in (0.8, 0.5, 0.25)]
    plans = [estimate(config, target=target, **flags)["plan"] for target in targets]
    assert {plan["peak_before"] for plan in plans} == {peak}
    check(gpu, (model, "adam", flags["batch"]), plans)


def test_the_cheapest_change_that_will_do_is_chosen(gpu):
    run = gpu.run(SCRIPT, "residual_mlp", "adam", 1, "[{}]")
    [peak] = run.json
    assert run.report()["devices"][0]["plan"] is None
    roomy = plan_of(run, "--target", "t4")
    assert (roomy["fits"], roomy["changes"], roomy["estimated"]) == (True, [], False)
    assert roomy["peak_allocated"] == peak
    tight = plan_of(run, "--target", CONTEXT + peak * 99 // 100)
    assert "fused_optimizer" in changes_of(tight)
    assert set(changes_of(tight)) <= {"fused_optimizer", "expandable_segments"}
    assert "lighter_optimizer" in changes_of(plan_of(run, "--target", CONTEXT + peak * 7 // 10))


def test_a_larger_gpu_has_fewer_layers_checkpointed(estimate):
    model = config_of("llama", hidden_size=2048, intermediate_size=5632, num_hidden_layers=24)
    job = {"batch": 1, "seq": 16384, "precision": "bf16", "optimizer_kernel": "fused"}
    plans = [estimate(model, target=f"{size}GiB", **job)["plan"] for size in (18, 24, 30)]
    layers = [changes_of(plan)["checkpointing"]["layers"] for plan in plans]
    assert 24 > layers[0] > layers[1] > layers[2]


def test_where_nothing_fits_the_smallest_gpu_that_would_is_named(estimate, build):
    job = {"params": "70B", "inference": True}
    plan = estimate(target="rtx4090", **job)["plan"]
    assert (plan["fits"], plan["smallest_gpu"]) == (False, "a100-40gb")
    assert estimate(target=plan["smallest_memory"], **job)["plan"]["fits"]
    assert not estimate(target=plan["smallest_memory"] - 16 * MIB, **job)["plan"]["fits"]
    assert "Activations are left out" in plan["caveat"]
    text = build.call("vramtrace", "estimate", "--params=70B", "--inference", "--target=t4").stdout
    assert "NOTHING FITS t4" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.slow
def test_a_model_that_is_built_gets_the_plan_of_its_trace(gpu, estimate, warm_python):
    flags = {"batch": 16, "seq": 256, "optimizer": "adamw", "target": "1GiB"}
    plan = estimate(SMALL_LLAMA, python=warm_python, simulate="a100-80gb", **flags)["plan"]
    check(gpu, ("llama", "adam", 16), [plan])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--target", "a1000"], "neither a size"),
        (["--target", "24"], "write a size as 24GiB"),
        (["--target", "t4", "--formula", "textbook"], "use --formula refined"),
    ],
)
def test_a_bad_target_is_refused(build, flags, words):
    result = build.call("vramtrace", "estimate", "--params", "1B", *flags, check=False)
    assert result.returncode == 2
    assert words in result.stderr


LATE_AND_LONG = """
    import sys, torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(256, 1024), nn.Linear(1024, 256)

        def forward(self, x):
            return x + self.down(self.up(x).tanh())

    model = nn.Sequential(*(Block() for _ in range(8))).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    batch, frames, parts = map(int, sys.argv[1:])
    for shape in [(18, 400)] * 3 + [(batch // parts, frames)]:
        for _ in range(parts):
            model(torch.zeros(*shape, 256, device="cuda")).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    print(torch.cuda.max_memory_allocated())
"""


def test_the_plan_is_for_the_batch_that_failed(gpu):
    def plan_after(batch, frames):
        run = gpu.run(LATE_AND_LONG, batch, frames, 1, memory="1500MiB", check=False)
        return changes_of(plan_of(run))

    assert "accumulation" not in plan_after(1, 40000)
    change = plan_after(100, 400)["accumulation"]
    assert change["change"].startswith(f"batches of {100 // change['parts']},")
    peak = gpu.run(LATE_AND_LONG, 100, 400, change["parts"], memory="1500MiB").json
    assert change["peak_allocated"] == pytest.approx(peak, rel=0.05)


def test_a_waste_comes_before_a_plan(gpu):
    script = """
        import torch
        table = torch.nn.Embedding(1 << 22, 128, device="cuda")
        optimizer = torch.optim.SGD(table.parameters())
        for _ in range(3):
            table(torch.randint(1 << 22, (64,), device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    """
    plan = plan_of(gpu.run(script), "--target", "3GiB", "--gpus", 1)
    assert "cure `dense_embedding` first" in plan["unavailable"]
