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
        slow("lora large bf16 amp", 1, "forward"),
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
    assert "FIX  export" not in run.text()


@pytest.mark.parametrize(
    ("job", "share"),
    [
        ("resnet large", 0.5),
        ("decoder large amp", 0.3),
        ("decoder large amp", 0.6),
        ("decoder large amp", 0.8),
        slow("gated large", 0.6),
        slow("t5 large", 0.3),
        slow("gpt2 large", 0.8),
    ],
)
def test_what_never_ran_is_counted(gpu, rerun, job, share):
    whole = rerun(job)
    _, failure = die(gpu, job, int(share * whole.json))
    assert (failure["account"]["step"], failure["need_is_lower_bound"]) == (1, False)
    print(f"need over the rerun's peak: {failure['need'] / whole.json:.3f}")
    assert failure["need"] == pytest.approx(whole.json, rel=0.1)


@pytest.mark.parametrize("job", ["resnet large", slow("unet large")])
def test_the_need_is_a_lower_bound_before_any_block_has_finished(gpu, rerun, job):
    whole = rerun(job)
    _, failure = die(gpu, job, int(0.3 * whole.json))
    print(f"need over the rerun's peak: {failure['need'] / whole.json:.3f}")
    assert failure["need_is_lower_bound"]
    assert failure["room"] < failure["need"] <= whole.json


@pytest.mark.slow
def test_a_loss_that_never_ran_may_take_more_than_the_usual(gpu, rerun):
    whole = rerun("lstm large")
    _, failure = die(gpu, "lstm large", int(0.4 * whole.json))
    assert 0.85 * whole.json < failure["need"] <= whole.json


TWO_MODELS = """
    import torch
    from torch import nn
    with torch.device("cuda"):
        first, second = (nn.Sequential(*[nn.Linear(512, 512) for _ in range(8)]) for _ in range(2))
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()])
    second(first(torch.empty(2**16, 512, device="cuda"))).mean().backward()
    print(torch.cuda.max_memory_allocated())
"""


def test_a_model_that_never_began_leaves_a_lower_bound(gpu):
    run = gpu.run(TWO_MODELS, memory="1200MiB", check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["need_is_lower_bound"]
    assert failure["room"] < failure["need"] < gpu.run(TWO_MODELS).json
    assert "needs at least" in run.text("--brief")


KEPT_LOGITS = """
    import torch
    from torch import nn
    with torch.device("cuda"):
        model = nn.Sequential(*[nn.Linear(256, 256) for _ in range(8)], nn.Linear(256, 2048))
        x, y = torch.empty(2**15, 256), torch.zeros(2**15, dtype=torch.long)
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(2):
        logits = model(x)
        nn.functional.cross_entropy(logits, y).backward()
        optimizer.step()
    print(torch.cuda.max_memory_allocated())
"""


def test_logits_that_the_line_keeps_are_counted(gpu):
    run = gpu.run(KEPT_LOGITS, memory="700MiB", check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["need"] == pytest.approx(gpu.run(KEPT_LOGITS).json, rel=0.1)


def test_the_need_without_a_leak_is_that_of_the_cured_job(gpu, rerun):
    script = SCRIPT.read_text().replace("range(6 if", "range(60 if")
    run = gpu.run(script, "mlp", "large", "leak", memory="6GiB", check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["need"] > failure["room"] * 0.95
    assert failure["need_once_cured"] == pytest.approx(rerun("mlp large").json, rel=0.1)
    assert "Without that, this job needs about" in run.text("--brief")


@pytest.mark.exhaustive
@pytest.mark.parametrize(("gpu_model", "lora", "batch"), [("a100-40gb", 0, 1), ("rtx4090", 16, 8)])
def test_a_trainer_that_dies_in_its_first_step(gpu, gpu_model, lora, batch):
    script = f"""
        import peft, torch, transformers
        config = transformers.LlamaConfig(
            intermediate_size=14336, num_key_value_heads=8, vocab_size=128256, use_cache=False)
        with torch.device("cuda"):
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        if {lora}:
            adapters = peft.LoraConfig(r={lora}, target_modules="all-linear")
            model = peft.get_peft_model(model, adapters)
        tokens = torch.randint(5, 30000, (640,))
        arguments = transformers.TrainingArguments(
            "out", per_device_train_batch_size={batch}, gradient_accumulation_steps=4, max_steps=2,
            bf16=True, gradient_checkpointing=True, report_to="none", save_strategy="no")
        rows = [dict(input_ids=tokens, labels=tokens)] * 128
        transformers.Trainer(model, arguments, train_dataset=rows).train()
        print(torch.cuda.max_memory_allocated())
    """
    run = gpu.run(script, model=gpu_model, check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["need"] == pytest.approx(gpu.run(script, model="h200").json, rel=0.1)
    assert "max_split_size_mb" not in run.text("--brief")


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
    assert brief.count("TO FIT") == text.count("TO FIT") == text.count("LIVE AT THE") == 1
    assert "inference" not in run.report()["devices"][0]["theory_note"]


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
        model(torch.empty(75500, 512, device="cuda")).mean().backward()
    """
    run = gpu.run(script, memory="8GiB", world_size=8, check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["room"] < failure["need"] < 8192 * MIB - CONTEXT
    assert failure["cause"] == "tensors_do_not_fit"


WIDENING = """
    import torch
    from torch import nn
    widths = [3, 64, 16, 96, 128]
    layers = [nn.Conv2d(a, b, 1) for a, b in zip(widths, widths[1:])]
    model = nn.Sequential(*layers).cuda().requires_grad_(False)
    with torch.no_grad():
        model(torch.empty(64, 3, 256, 256, device="cuda"))
    print(torch.cuda.max_memory_allocated())
"""


def test_no_setting_is_offered_before_a_pass_has_been_through_the_model(gpu):
    run = gpu.run(WIDENING, memory="2700MiB", check=False)
    failure = run.report()["devices"][0]["out_of_memory"]["failures"][-1]
    assert failure["cause"] == "tensors_do_not_fit"
    assert failure["need"] == pytest.approx(gpu.run(WIDENING).json, rel=0.1)
    assert "FIX  export" not in run.text()
