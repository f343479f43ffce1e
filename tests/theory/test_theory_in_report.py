"""The theory that the report sets beside a trace of real PyTorch."""

import csv
import json
from pathlib import Path

import pytest
from model_configs import config_of

SCRIPT = Path(__file__).with_name("run_transformers.py")
MODELS = Path(__file__).with_name("train_models.py")

MLP = """
    import sys, torch
    from torch import nn
    model = nn.Sequential(nn.Linear(300, 500), nn.ReLU(), nn.Linear(500, 10)).cuda()
    weights = list(model.parameters())
    averages = [torch.zeros_like(weight) for weight in weights] if sys.argv[1] == "own" else []
    optimizer = {
        "sgd": lambda: torch.optim.SGD(weights, lr=0.1),
        "momentum": lambda: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
        "adam": lambda: torch.optim.Adam(weights, fused=True),
        "own": lambda: None,
    }[sys.argv[1]]()
    for _ in range(3):
        with torch.autocast("cuda", enabled=sys.argv[2] == "amp"):
            loss = model(torch.zeros(64, 300, device="cuda")).sum()
        loss.backward()
        if optimizer:
            optimizer.step()
        with torch.no_grad():
            for weight, average in zip(weights, averages):
                weight -= average.lerp_(weight.grad, 0.1)
        model.zero_grad()
"""
MLP_PARAMETERS = 300 * 500 + 500 + 500 * 10 + 10


@pytest.fixture
def trace(gpu, tmp_path):
    """Traces a job. Gives the run, and the path of its config."""

    def run(config, world_size=None, **flags):
        jobs, path = tmp_path / "jobs.json", tmp_path / "traced.json"
        jobs.write_text(json.dumps([{"config": config, **flags}]))
        path.write_text(json.dumps(config))
        return gpu.run(SCRIPT, jobs, world_size=world_size), path

    return run


@pytest.mark.parametrize(
    ("optimizer", "precision", "state"),
    [("sgd", "fp32", 0), ("momentum", "amp", 4), ("adam", "amp", 8), ("own", "fp32", 4)],
)
def test_theory_from_the_trace_alone(gpu, optimizer, precision, state):
    device = gpu.run(MLP, optimizer, precision).report()["devices"][0]
    sizes = {"parameter": 4, "gradient": 4, "optimizer": state}
    sizes["weight_cast"] = 2 if precision == "amp" else 0
    assert device["parameters"] == MLP_PARAMETERS
    assert device["theory"] == {name: size * MLP_PARAMETERS for name, size in sizes.items()}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("gpt2", {"precision": "amp", "attention": "eager", "optimizer": "momentum"}),
        ("llama", {"precision": "bf16", "optimizer": "adamw", "checkpointing": True}),
        slow("gpt2", {"accumulation": True, "optimizer-kernel": "fused"}),
        slow("llama", {"precision": "amp", "keep-outputs": True, "optimizer-kernel": "loop"}),
        slow("llama", {"precision": "bf16", "lora": 8, "lora-targets": "attention"}),
        slow("mistral", {"attention": "eager"}),
        slow("qwen3", {"precision": "amp"}),
    ],
)
def test_with_a_model_the_job_is_read_and_one_layer_explained(trace, estimate, family, flags):
    job = {"batch": 3, "seq": 200, **flags}
    run, path = trace(config_of(family), **job)
    device, expected = run.report("--model", path)["devices"][0], estimate(model=path, **job)
    assert device["estimate"]["job"] == expected["job"]
    assert device["theory"] == expected["buckets"]

    layer = device["layer"]
    assert layer["module"].endswith(("Block", "DecoderLayer"))
    assert layer["measured"] == sum(tensor["bytes"] for tensor in layer["tensors"])
    assert layer["unexplained"] < 0.01 * abs(layer["measured"] - layer["textbook"])
    assert all(tensor["operator"] and tensor["shape"] for tensor in layer["tensors"])
    text = run.text("--model", path)
    assert "ONE LAYER'S ACTIVATIONS" in text
    assert max(map(len, text.splitlines())) <= 80


def test_flags_override_the_trace_and_a_wrong_model_is_questioned(trace, estimate, tmp_path):
    run, path = trace(config_of("llama"), batch=2, seq=64)
    device = run.report("--model", path, "--batch", 8, "--formula", "textbook")["devices"][0]
    assert device["theory"] == estimate(model=path, batch=8, seq=64, formula="textbook")["buckets"]
    assert "same model" not in device["theory_note"]

    path.write_text(json.dumps(config_of("llama", intermediate_size=512)))
    device = run.report("--model", path)["devices"][0]
    assert "same model" in device["theory_note"]
    assert device["layer"]["absent"]
    assert device["layer"]["unexplained"] > device["layer"]["measured"] / 4


@pytest.mark.slow
def test_a_shard_does_not_pass_for_the_model(trace, estimate):
    job = {"batch": 2, "seq": 64, "gpus": 4, "shard": "fsdp", "precision": "amp"}
    run, path = trace(config_of("llama"), world_size=4, **job)
    device = run.report()["devices"][0]
    expected = estimate(model=path, **job)
    assert device["parameters"] == expected["parameters"]
    assert device["theory"]["parameter"] == expected["highest"]["parameter"]
    assert_within(device, 0.03)
    advice = {each["kind"]: each for each in device["advice"]}
    assert "mixed_precision" not in advice
    assert advice["sharding"]["change"] == "start 8 ranks in place of 4"
    given = run.report("--model", path)["devices"][0]
    assert given["theory"] == estimate(model=path, **job)["buckets"]


def test_a_snapshot_has_no_shapes_and_so_no_theory(build, shared_data):
    device = build.report(shared_data / "snapshots" / "training-step.pickle")["devices"][0]
    assert device["theory"] == device["theory_at_peak"] == {}
    assert "--model" in device["theory_note"]


def assert_within(device, share):
    """Theory goes by shapes, so the peak is without the allocator's rounding."""
    theory = device["theory_at_peak"]
    peak = device["peak_allocated"] - device["bloat"]["at_peak"]["parts"]["rounding"]
    print(f"{device['theory_source']} over the peak: {sum(theory.values()) / peak:.3f}")
    assert sum(theory.values()) == pytest.approx(peak, rel=share)
    for bucket, measured in device["at_peak"].items():
        assert theory[bucket] == pytest.approx(measured, abs=share * peak)


@pytest.mark.parametrize(
    ("job", "source"),
    [
        ("mlp large", "tensors"),
        ("resnet large amp", "tensors"),
        ("vit large", "tensors"),
        ("unet large", "tensors"),
        ("lstm large", "tensors"),
        ("llama amp", "formula"),
        slow("gpt2 large amp", "formula"),
        slow("llama checkpointing accumulation fused", "formula"),
        slow("lora large", "formula"),
        slow("t5 large", "formula"),
    ],
)
def test_a_healthy_peak_meets_its_theory(gpu, job, source):
    device = gpu.run(MODELS, *job.split()).report()["devices"][0]
    assert device["theory_source"] == source
    assert_within(device, 0.03 if source == "formula" else 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [4, 8])
def test_quantized_weights_meet_their_theory(trace, bits):
    config = config_of("llama", hidden_size=1024, intermediate_size=2816)
    run, _ = trace(config, batch=8, seq=512, precision="bf16", lora=8, **{"weight-bits": bits})
    assert_within(run.report()["devices"][0], 0.03)


def test_theory_is_not_made_of_block_sizes(gpu):
    plain, rounded = (
        gpu.run(MLP, "adam", "fp32", alloc_conf=setting).report()["devices"][0]
        for setting in (None, "roundup_power2_divisions:2")
    )
    assert rounded["at_peak"]["parameter"] > 1.1 * plain["at_peak"]["parameter"]
    assert rounded["theory_at_peak"]["parameter"] == 4 * MLP_PARAMETERS
    assert plain["theory_at_peak"]["parameter"] == 4 * MLP_PARAMETERS


@pytest.mark.parametrize("fault", ["leak", "graph"])
def test_what_is_kept_stands_above_the_line(gpu, fault):
    run = gpu.run(MODELS, "mlp", "large", fault)
    rows = list(csv.DictReader(run.export("timeline").splitlines()))
    theory, allocated = (
        [max(int(row[column]) for row in rows if int(row["step"]) == step) for step in (4, 6)]
        for column in ("theory", "allocated")
    )
    assert theory[1] == pytest.approx(theory[0], rel=0.01)
    assert allocated[1] - allocated[0] >= 2**29
    assert "above theory" in run.report()["devices"][0]["theory_difference"]
    assert "* theory" in run.text()


@pytest.mark.parametrize(
    "folds", ["for _ in range(3): fold()", "fold()\n        fold()"], ids=["one_line", "two_lines"]
)
def test_a_model_that_was_replaced_is_not_in_theory(gpu, folds):
    script = f"""
        import torch
        kept = []
        def fold():
            kept.append(torch.nn.Sequential(torch.nn.Linear(4096, 4096, device="cuda")))
            kept.append(torch.optim.Adam(kept[-1].parameters(), fused=True))
            for step in range(3):
                kept[-2](torch.empty(8, 4096, device="cuda")).sum().backward()
                kept[-1].step()
                kept[-1].zero_grad()
        {folds}
    """
    device = gpu.run(script).report()["devices"][0]
    weights = 4 * 4097 * 4096
    assert device["theory_at_peak"]["parameter"] == weights
    assert device["theory_at_peak"]["optimizer"] == pytest.approx(2 * weights, rel=0.01)
    assert device["theory"]["parameter"] == 4 * device["parameters"] == weights
    assert "replaced" in device["theory_difference"]


@pytest.mark.slow
def test_a_paged_optimizer_is_said_to_be_in_managed_memory(gpu):
    script = """
        import bitsandbytes, torch
        model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048, device="cuda") for _ in range(4)])
        optimizer = bitsandbytes.optim.PagedAdamW8bit(model.parameters())
        for step in range(3):
            model(torch.empty(512, 2048, device="cuda")).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    """
    device = gpu.run(script).report()["devices"][0]
    assert_within(device, 0.05)
    assert "32.0 MiB of its state is in managed memory" in device["theory_note"]
