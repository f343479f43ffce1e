"""What a job that died is said to need, held against a rerun on a GPU that is large enough."""

import csv
import functools
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("train_models.py")
MIB = 2**20
CONTEXT = 480 * MIB


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def rerun(gpu):
    return functools.cache(lambda job: gpu.run(SCRIPT, *job.split()))


def die(gpu, job, room):
    run = gpu.run(SCRIPT, *job.split(), memory=f"{(room + CONTEXT) // MIB}MiB", check=False)
    assert run.status == 1
    return run, run.report()["devices"][0]["out_of_memory"]["failures"][-1]


def room_to_die_in(run, step, phase):
    """Between the most that the run took before that phase, and the most in it."""
    rows = timeline_of(run)
    inside = [i for i, row in enumerate(rows) if (int(row["step"]), row["phase"]) == (step, phase)]
    before = max((int(row["allocated"]) for row in rows[: inside[0]]), default=0)
    return (before + max(int(rows[i]["allocated"]) for i in inside)) // 2


def timeline_of(run):
    return list(csv.DictReader(run.export("timeline").splitlines()))


@pytest.mark.parametrize(
    ("job", "step", "phase"),
    [
        ("mlp large", 1, "forward"),
        ("mlp", 1, "backward"),
        ("mlp", 1, "optimizer"),
        ("vit large amp", 1, "forward"),
        ("resnet growing", 3, "forward"),
        slow("vit growing", 3, "forward"),
        slow("llama large", 1, "forward"),
        slow("llama large", 1, "backward"),
        slow("llama", 1, "optimizer"),
        slow("llama large checkpointing", 1, "forward"),
        slow("lora large", 1, "forward"),
        slow("gpt2 large amp", 1, "forward"),
    ],
)
def test_the_need_is_that_of_a_rerun(gpu, rerun, job, step, phase):
    whole = rerun(job)
    run, failure = die(gpu, job, room_to_die_in(whole, step, phase))
    assert (failure["account"]["step"], failure["account"]["phase"]) == (step, phase)
    print(f"need over the rerun's peak: {failure['need'] / whole.json:.3f}")
    assert failure["need"] == pytest.approx(whole.json, rel=0.1)
    assert (failure["need_is_lower_bound"], failure["cause"]) == (False, "tensors_do_not_fit")
    assert sum(failure["need_buckets"].values()) == failure["need"]
    assert "ALLOC_CONF" not in run.text()


def test_unlike_layers_that_never_ran_give_a_lower_bound(gpu, rerun):
    whole = rerun("resnet large")
    run, failure = die(gpu, "resnet large", whole.json // 3)
    assert failure["need_is_lower_bound"]
    assert failure["room"] < failure["need"] < whole.json
    assert "needs at least" in run.text("--brief")


@pytest.mark.parametrize("job", ["mlp moved", slow("llama")])
def test_a_failure_in_loading_counts_all_the_weights(gpu, rerun, job):
    weights = rerun(job).report()["devices"][0]["theory"]["parameter"]
    _, failure = die(gpu, job, weights // 2)
    assert (failure["account"]["phase"], failure["need_is_lower_bound"]) == ("load", True)
    assert failure["need"] == pytest.approx(weights, rel=0.1)


def test_the_verdict_is_given_once_and_fits_a_screen(gpu, rerun):
    run, _ = die(gpu, "mlp large", rerun("mlp large").json // 2)
    brief, text = run.text("--brief"), run.text()
    assert len(brief.splitlines()) <= 24
    assert text.startswith(brief)
    assert text.count("This job needs about") == text.upper().count("OUT OF MEMORY") == 1
    assert text.count("LIVE AT THE") == 1


def test_a_run_that_lived_has_a_brief_too(rerun):
    brief = rerun("mlp").text("--brief")
    assert "PEAK" in brief
    assert "TIMELINE" not in brief
    assert len(brief.splitlines()) <= 24


def test_the_usual_buffers_of_nccl_are_not_blamed(gpu):
    script = """
        import torch
        torch.distributed.init_process_group("nccl")
        layers = [m for _ in range(24) for m in (torch.nn.Linear(512, 512), torch.nn.GELU())]
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
        optimizer = torch.optim.AdamW(model.parameters())
        model(torch.empty(72000, 512, device="cuda")).mean().backward()
    """
    run = gpu.run(script, memory="8GiB", world_size=8, check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["room"] < failure["need"] < 8192 * MIB - CONTEXT
    assert failure["cause"] == "tensors_do_not_fit"
