"""What was observed beats rules and names, and `--why` says which it was."""

import pytest

LAYERS = """
import torch
from torch import nn
layers = nn.ModuleList(nn.Conv2d(64, 64, 3, padding=1) for _ in range(20)).cuda()
optimizer = torch.optim.SGD(layers.parameters(), 0.1, momentum=0.9)
for step in range(4):
    x = torch.randn(16, 64, 128, 128, device="cuda")
    for layer in layers:
        x = layer(x).relu()
    x.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
LAYER_BYTES = 4 * 16 * 64 * 128 * 128


@pytest.fixture(scope="module")
def layers(gpu):
    return gpu.run(LAYERS)


def reasons(run, line):
    (device,) = run.report("--why", f"train.py:{line}")["devices"]
    return {(reason["bucket"], reason["observed"]) for reason in device["why"]}


def test_a_loop_over_layers_keeps_activations_and_does_not_leak(layers):
    report = layers.report()
    assert report["findings"] == []
    assert report["devices"][0]["highest"]["activation"] == 19 * LAYER_BYTES


def test_why_tells_the_observed_from_the_inferred(layers):
    assert reasons(layers, 3) == {("parameter", True)}
    assert reasons(layers, 6) == {("input", False)}
    assert reasons(layers, 8) >= {("activation", True), ("temporary", False)}
    assert ("optimizer", True) in reasons(layers, 10)
    text = " ".join(layers.text("--why", "train.py:8").split())
    assert "autograd saved it, and backward freed it (observed)" in text
    assert "(inferred)" in text


def test_the_same_loop_in_inference(gpu):
    script = LAYERS.replace("x.mean().backward()", "continue")
    run = gpu.run(script.replace("optimizer =", "torch.set_grad_enabled(False); optimizer ="))
    report = run.report()
    (device,) = report["devices"]
    assert (device["steps"], report["findings"]) == (4, [])
    buckets = [row["bucket"] for row in run.csv() if (row["step"], row["line"]) == ("2", "8")]
    assert buckets == ["activation"] * 38 + ["output"] * 2


@pytest.mark.parametrize("folder", ["transformers/loss", "lightning", "pytorch/optim"])
def test_a_folders_name_changes_nothing(gpu, layers, tmp_path, folder):
    script = tmp_path / folder / "train.py"
    script.parent.mkdir(parents=True)
    script.write_text(LAYERS.lstrip("\n"))
    plain, named = (run.report()["devices"][0] for run in (layers, gpu.run(script)))
    assert named["highest"] == plain["highest"]
    assert [row["change"] for row in named["advice"]] == [row["change"] for row in plain["advice"]]


def test_generated_code_is_charged_to_the_line_that_runs_it(gpu):
    script = """
import torch
def generated(name):
    space = {"torch": torch}
    exec(compile("def call(): return torch.empty(1 << 20, device='cuda')", name, "exec"), space)
    return space["call"]
names = ["/scratch/cache/ab/cab" + "x2" * 24 + "y.py", "<eval_with_key>.3", "<einops recipe>"]
kept = [generated(name)() for name in names]
kept.append(generated("<ipython-input-7-0a1b>")())
"""
    places = [(row["file"].rpartition("/")[2], row["line"]) for row in gpu.run(script).csv()]
    assert places == [("train.py", "7")] * 3 + [("<ipython-input-7-0a1b>", "1")]


def test_a_copy_that_is_made_anew_and_run_in_each_step_is_no_average(gpu):
    script = """
import copy, torch
model = torch.nn.Linear(512, 512).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(6):
    if step == 2:
        old_policy = copy.deepcopy(model)
    x = torch.randn(64, 512, device="cuda")
    if step >= 2:
        with torch.no_grad():
            old_policy(x)
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    highest = gpu.run(script).report()["devices"][0]["highest"]
    assert (highest["parameter"], highest["optimizer"]) == (2 * 4 * 513 * 512, 0)
