"""Models have the user's names and PyTorch's own counts, and modules add up to the peak."""

import functools
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("models.py")
SLOW = ["lora", "compiled", "four_bits", "under_a_trainer"]
DISTRIBUTED = ["ddp", "fsdp2", "fsdp1", "fsdp1_with_original_weights"]


@pytest.fixture(scope="module")
def run(gpu):
    return functools.cache(
        lambda form: gpu.run(PROGRAM, form, world_size=4 if form in DISTRIBUTED else None)
    )


def by_name(rows):
    return {row["name"]: row for row in rows}


def device_of(result):
    return result.report()["devices"][0]


@pytest.mark.parametrize(
    "form",
    ["policy_and_reference", "no_root", "watchful"]
    + [pytest.param(form, marks=pytest.mark.slow) for form in SLOW + DISTRIBUTED],
)
def test_models_are_as_pytorch_counts_them(run, form):
    device = device_of(run(form))
    models, known = by_name(device["models"]), run(form).json
    assert set(models) == set(known)
    for name, figures in known.items():
        stated = {key: value for key, value in figures.items() if value is not None}
        assert {key: models[name][key] for key in stated} == stated
    roots = [row for row in device["module_tree"] if row["depth"] == 0]
    assert 0 < sum(row["bytes"] for row in roots) <= device["peak_allocated"]
    for module in device["modules"]:
        assert module["bytes"] == sum(module["buckets"].values())


def test_a_module_holds_its_weights_state_and_activations(run):
    modules = by_name(device_of(run("policy_and_reference"))["modules"])
    weights, hidden = 3 * 256 * 1024 * 4, 8 * 256 * 1024 * 4
    assert modules["ref_model.model.layers.2.mlp"]["bytes"] == weights
    buckets = modules["policy.model.layers.1.mlp"]["buckets"]
    assert (buckets["parameter"], buckets["optimizer"]) == (weights, 2 * weights)
    # The gate, its activation, the other projection, and their product.
    assert buckets["activation"] == 4 * hidden


def test_repeated_layers_take_one_row(run):
    result = run("policy_and_reference")
    device = device_of(result)
    modules, row = by_name(device["modules"]), by_name(device["module_tree"])
    layers = [modules[f"policy.model.layers.{index}.mlp"]["bytes"] for index in range(3)]
    assert row["policy.model.layers.*.mlp"]["bytes"] == sum(layers)
    assert "policy.model.layers.*.mlp x3" in result.text()
    assert "layers.1" not in result.text()
    assert by_name(device_of(run("no_root"))["module_tree"])["layers[*]"]["count"] == 3


def test_loaded_weights_belong_to_the_line_that_loads_them(run):
    result = run("policy_and_reference")
    lines = PROGRAM.read_text().splitlines()
    sites = device_of(result)["call_sites"]
    for name, known in result.json.items():
        line = 1 + next(at for at, text in enumerate(lines) if text.endswith(f"# loads {name}"))
        loaded = sum(site["bytes"] for site in sites if site["line"] == line)
        assert loaded == pytest.approx(known["bytes"], rel=0.001)


@pytest.mark.slow
def test_trainer_and_optimizer_settings_are_read(run):
    device = device_of(run("under_a_trainer"))
    assert device["trainer"]["per_device_train_batch_size"] == 4
    assert device["trainer"]["gradient_accumulation_steps"] == 2
    (optimizer,) = device["optimizers"]
    assert (optimizer["class"], optimizer["settings"]["fused"]) == ("AdamW", True)
    assert optimizer["elements"] == run("under_a_trainer").json["student"]["parameters"]


def test_without_a_census_there_are_no_names(gpu):
    result = gpu.run(PROGRAM, "no_root", env={"VRAMTRACE_HOLDERS": 0})
    assert device_of(result)["models"] == device_of(result)["modules"] == []
    assert "MODELS" not in result.text()
