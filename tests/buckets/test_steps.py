import itertools

import pytest

MODEL = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256)).cuda()
optimizer = torch.optim.Adam(model.parameters())
x = torch.randn(64, 256, device="cuda")
def by_hand():
    with torch.no_grad():
        for p in model.parameters():
            p -= 0.1 * p.grad
def penalty():
    z = x.clone().requires_grad_()
    return torch.autograd.grad(model(z).sum(), z, create_graph=True)[0].pow(2).sum()
def evaluate():
    with torch.no_grad():
        model(x)
"""
BACKWARD = "model(x).sum().backward()"
STEP = ["forward", "backward", "optimizer"]


def phases(run):
    moments = ((int(row["step"]), row["phase"]) for row in run.csv())
    return [moment for moment, _ in itertools.groupby(moments)]


@pytest.mark.parametrize(
    ("body", "each_step"),
    [
        (f"{BACKWARD}; optimizer.step(); optimizer.zero_grad()", STEP),
        ("y = model(x).sum(); optimizer.zero_grad(); y.backward(); optimizer.step()", STEP),
        (f"optimizer.zero_grad(); optimizer.step(lambda: {BACKWARD})", STEP),
        (f"{BACKWARD}; by_hand(); model.zero_grad()", STEP),
        (f"{BACKWARD}; {BACKWARD}; by_hand(); model.zero_grad(False)", STEP[:2] + STEP),
        (f"{BACKWARD}; optimizer.step(); evaluate()", [*STEP, "inference"]),
        (f"evaluate(); {BACKWARD}; optimizer.step()", ["inference", *STEP]),
        ("y = penalty(); optimizer.zero_grad(); y.backward(); optimizer.step()", STEP[:2] + STEP),
        ("evaluate()", ["inference"]),
        ("y = model(x)", ["inference"]),
    ],
)
def test_steps_and_phases_of_a_loop(gpu, body, each_step):
    run = gpu.run(f"{MODEL}\nfor _ in range(4):\n    {body}\n")
    assert phases(run) == [(0, "load")] + [(n, phase) for n in range(1, 5) for phase in each_step]
    assert run.report()["devices"][0]["steps"] == 4


@pytest.mark.parametrize(
    ("loop", "step", "phase"),
    [
        (
            "for n in (2, 10**6):\n    sum(model(big).sum() for _ in range(n)).backward()",
            2,
            "forward",
        ),
        ("kept = [model(big).sum() for _ in range(10**6)]", None, "inference"),
    ],
)
def test_the_step_in_which_many_passes_run_out_of_memory(gpu, loop, step, phase):
    script = f'{MODEL}\nbig = torch.randn(1 << 15, 256, device="cuda")\n{loop}\n'
    device = gpu.run(script, memory="1GiB", check=False).report()["devices"][0]
    assert device["peak"]["phase"] == phase
    assert device["steps"] == step if step else device["steps"] > 10
    assert device["warm_up"]["allocated"] < device["peak_allocated"] / 2


def test_warm_up_and_steady_state_have_their_own_peaks(gpu):
    script = f"""
import json
peaks = []
for _ in range(3):
    torch.cuda.reset_peak_memory_stats()
    {BACKWARD}; optimizer.step(); optimizer.zero_grad()
    peaks.append(torch.cuda.max_memory_allocated())
print(json.dumps(peaks))
"""
    run = gpu.run(MODEL + script)
    device = run.report()["devices"][0]
    assert [device["warm_up"]["allocated"], device["steady"]["allocated"]] == run.json[:2]
    assert run.json[0] < run.json[1]
    assert (device["peak"]["step"], device["peak"]["phase"]) == (2, "backward")


@pytest.mark.parametrize(
    ("body", "each_step"),
    [
        ("model[2](model[1](model[0](x) + x)).sum().backward(); optimizer.step()", STEP),
        ("h = x\n    for _ in range(3): h = model[0](h).tanh()\n    h.sum().backward()", STEP[:2]),
        ("model.forward(x).sum().backward(); optimizer.step()", STEP),
        (
            "w = {n: p * 2 for n, p in model.named_parameters()}\n"
            "    torch.func.functional_call(model, w, x).sum().backward(); optimizer.step()",
            STEP,
        ),
        (
            "torch.autograd.grad(model(x).sum(), model[0].weight)\n"
            f"    {BACKWARD}; optimizer.step(); optimizer.zero_grad()",
            STEP[:2] + STEP,
        ),
        (f"evaluate(); evaluate(); {BACKWARD}; optimizer.step()", ["inference", *STEP]),
        ("with torch.no_grad(): model[2](model[0](x) + x)", ["inference"]),
    ],
)
def test_steps_and_phases_of_other_ways_to_call_a_model(gpu, body, each_step):
    test_steps_and_phases_of_a_loop(gpu, body, each_step)


CAPTURE = """
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay
def update():
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
def passes():
    model(x).sum().backward()
def whole():
    passes()
    update()
"""


@pytest.mark.parametrize(
    ("start", "body", "steps"),
    [
        ("whole(); replay = captured(passes)", "replay(); update()", 8),
        ("whole(); replay = captured(passes)", "replay(); replay(); update()", 8),
        ("whole(); replay = captured(whole)", "replay()", 8),
        ("whole(); first, second = captured(passes), captured(update)", "first(); second()", 8),
        ("evaluate(); replay = captured(evaluate)", "replay()", 8),
        ("model = torch.cuda.make_graphed_callables(model, (x,))", "whole()", 7),
    ],
)
def test_replays_of_cuda_graphs_are_steps(gpu, start, body, steps):
    stream = "torch.cuda.set_stream(torch.cuda.Stream())"
    report = gpu.run(
        f"{MODEL}{CAPTURE}{stream}\n{start}\nfor _ in range(7):\n    {body}\n"
    ).report()
    assert report["devices"][0]["steps"] == steps
    assert not [finding for finding in report["findings"] if finding["kind"] == "leak"]
