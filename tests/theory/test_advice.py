"""Each advised change is made as the report words it, and its figure held against the rerun."""

import json
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("run_advised.py")
KINDS = {"mixed_precision", "checkpointing", "accumulation", "lighter_optimizer", "sharding"}

ALREADY_LEAN = """
    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    blocks = [nn.Sequential(nn.Linear(64, 64), nn.GELU()).cuda() for _ in range(4)]
    optimizer = torch.optim.SGD([w for block in blocks for w in block.parameters()], lr=0.1)
    for _ in range(3):
        for _ in range(2):
            x = torch.zeros(4096, 64, device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                for block in blocks:
                    x = checkpoint(block, x, use_reentrant=False)
            x.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
"""


TWO_VIEWS_AND_A_TEACHER = """
    import sys, torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(64, 128), nn.Linear(128, 64)

        def forward(self, x):
            return x + self.down(self.up(x).relu())

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
            self.blocks = nn.ModuleList(Block() for _ in range(4))

        def forward(self, x):
            x = self.stem(x)
            for block in self.blocks:
                x = block(x)
            return x

    student = Encoder().cuda()
    teacher = nn.Sequential(nn.Linear(64, 8192), nn.ReLU(), nn.Linear(8192, 64)).cuda()
    optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
    for _ in range(3):
        x = torch.zeros(int(sys.argv[1]), 64, device="cuda")
        with torch.no_grad():
            target = teacher(x)
        first = student(x)
        second = student(x)
        (first + second - target).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    print(torch.cuda.max_memory_allocated())
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def advice_of(run):
    return run.report()["devices"][0]["advice"]


# Large batches put the peak in the activations, and small ones in the optimizer.
@pytest.mark.parametrize(
    ("model", "optimizer", "batch"),
    [
        ("flat_mlp", "adam", 8192),
        ("residual_mlp", "momentum", 256),
        ("llama", "adam", 16),
        slow("flat_mlp", "adam", 64),
        slow("residual_mlp", "adam", 4096),
        ("encoder", "adam", 32),
        slow("encoder", "adam", 2),
        slow("resnet18", "momentum", 64),
        slow("resnet50", "adam", 16),
        slow("gpt2", "adam", 16),
        slow("gpt2", "adam", 2),
        slow("llama", "adam", 2),
        slow("qwen3", "momentum", 8),
    ],
)
def test_each_figure_is_within_a_tenth_of_the_rerun(gpu, model, optimizer, batch):
    job = (SCRIPT, model, optimizer, batch)
    advice = advice_of(gpu.run(*job, "[{}]"))
    runs = json.dumps([{"changes": [each]} for each in advice])
    reruns = gpu.run(*job, runs, trace=False, world_size=8).json
    errors = {
        each["kind"]: each["peak_allocated"] / rerun - 1
        for each, rerun in zip(advice, reruns, strict=True)
    }
    print(*(f"{kind} {error:+.1%}" for kind, error in sorted(errors.items())))
    assert set(errors) == KINDS
    assert all(abs(error) <= 0.1 for error in errors.values())
    assert all(each["cost"] and each["estimated"] for each in advice)


def test_a_model_run_twice_is_not_the_layer_and_a_teacher_follows_the_batch(gpu):
    advice = {each["kind"]: each for each in advice_of(gpu.run(TWO_VIEWS_AND_A_TEACHER, 8192))}
    halved = gpu.run(TWO_VIEWS_AND_A_TEACHER, 4096, trace=False).json
    assert "each Block" in advice["checkpointing"]["change"]
    assert advice["accumulation"]["peak_allocated"] == pytest.approx(halved, rel=0.1)


def test_what_is_in_use_is_not_offered_but_more_of_it_is(gpu):
    run = gpu.run(ALREADY_LEAN)
    advice = {each["kind"]: each for each in advice_of(run)}
    assert set(advice) == {"accumulation", "sharding"}
    assert "batches of 2048, and one optimizer step for every 4" in advice["accumulation"]["change"]
    assert "no help here" in run.text()


def test_a_batch_of_one_is_not_halved_and_the_gpus_can_be_chosen(gpu):
    run = gpu.run(SCRIPT, "residual_mlp", "adam", 1, "[{}]")
    eight = {each["kind"]: each for each in advice_of(run)}
    two = {each["kind"]: each for each in run.report("--gpus", 2)["devices"][0]["advice"]}
    assert "accumulation" not in eight
    assert "2 GPUs" in two["sharding"]["title"]
    assert eight["sharding"]["peak_allocated"] < two["sharding"]["peak_allocated"]
