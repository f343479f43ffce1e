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


UNDER_TRAINER = """
    import peft, torch, transformers
    config = transformers.LlamaConfig(hidden_size=512, intermediate_size=1408, num_hidden_layers=4,
                                      num_attention_heads=4, vocab_size=32000, use_cache=False)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
    tokens = torch.arange(512)
    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=8, gradient_accumulation_steps=4, max_steps=2,
        bf16=True, gradient_checkpointing=True, report_to="none", save_strategy="no")
    samples = [{"input_ids": tokens, "labels": tokens}] * 64
    transformers.Trainer(model, arguments, train_dataset=samples).train()
"""

GRADIENT_PENALTY = """
    import torch
    from torch import nn
    blocks = [nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 256)) for _ in range(4)]
    critic = nn.Sequential(*blocks).cuda()
    optimizer = torch.optim.Adam(critic.parameters())
    for _ in range(3):
        x = torch.zeros(8192, 256, device="cuda", requires_grad=True)
        [slope] = torch.autograd.grad(critic(x).square().sum(), x, create_graph=True)
        slope.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""

BATCH_IN_DISGUISE = """
    import sys, torch
    from torch import nn
    model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(4))).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        clips = torch.zeros(6, 100, 64, device="cuda")
        folded = clips.view(60, 10, 64) if sys.argv[1] == "windows" else clips.transpose(0, 1)
        model(folded).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""

WIDE_STACK = """
    import sys, torch
    from torch import nn
    with torch.device("cuda"):
        pairs = [nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(4)]
    model = nn.Sequential(*(pairs if sys.argv[1] == "nested" else sum(map(list, pairs), [])))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        model(torch.zeros(4096, 2048, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
"""

CONTRASTIVE = """
    import sys, torch
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4))).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        codes = model(torch.zeros(int(sys.argv[1]), 64, device="cuda"))
        (codes @ codes.T).logsumexp(1).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    print(torch.cuda.max_memory_allocated())
"""


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def advice_of(run):
    return run.report()["devices"][0]["advice"]


def errors_of(gpu, job, advice, world_size=8):
    runs = json.dumps([{"changes": [each]} for each in advice])
    reruns = gpu.run(SCRIPT, *job, runs, trace=False, world_size=world_size).json
    errors = {
        each["kind"]: each["peak_allocated"] / rerun - 1
        for each, rerun in zip(advice, reruns, strict=True)
    }
    print(*job, *(f"{kind} {error:+.1%}" for kind, error in sorted(errors.items())))
    return errors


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
    job = (model, optimizer, batch)
    advice = advice_of(gpu.run(SCRIPT, *job, "[{}]"))
    errors = errors_of(gpu, job, advice)
    assert set(errors) == KINDS
    assert all(abs(error) <= 0.1 for error in errors.values())
    assert all(each["cost"] and each["estimated"] for each in advice)


@pytest.mark.parametrize(
    ("model", "batch", "words"),
    [
        ("every_other_checkpointed", 8192, {"checkpointing": "in place of the selective"}),
        ("selectively_checkpointed", 8192, {"checkpointing": "in place of the selective"}),
        slow("lora_unet", 32, {"checkpointing": "model.enable_gradient_checkpointing()"}),
        exhaustive("unet", 32, {"checkpointing": "model.enable_gradient_checkpointing()"}),
        exhaustive("lora_llama", 4, {"frozen_16bit": "dtype=torch.bfloat16"}),
        exhaustive("lora_llama_bf16", 4, {"frozen_4bit": "load_in_4bit=True"}),
    ],
)
def test_advice_is_for_the_job_as_it_is(gpu, model, batch, words):
    job = (model, "adam", batch)
    advice = [each for each in advice_of(gpu.run(SCRIPT, *job, "[{}]")) if each["kind"] in words]
    assert [words[each["kind"]] in each["change"] for each in advice] == [True]
    assert all(abs(error) <= 0.1 for error in errors_of(gpu, job, advice, None).values())


def test_a_sharded_job_is_offered_more_gpus(gpu):
    job = (SCRIPT, "residual_mlp", "adam", 64)
    sharded = json.dumps([{"changes": [{"kind": "sharding", "change": "each Block"}]}])
    advice = {each["kind"]: each for each in advice_of(gpu.run(*job, sharded, world_size=2))}
    [peak] = gpu.run(*job, sharded, world_size=4, trace=False).json
    assert advice["sharding"]["change"] == "start 4 ranks in place of 2"
    assert advice["sharding"]["peak_allocated"] == pytest.approx(peak, rel=0.1)


@pytest.mark.slow
def test_a_trainer_that_died_in_its_first_pass_keeps_its_effective_batch(gpu):
    run = gpu.run(UNDER_TRAINER, memory="1500MiB", check=False)
    device = run.report()["devices"][0]
    advice = {each["kind"]: each for each in device["advice"]}
    assert advice["accumulation"]["change"] == (
        "TrainingArguments(per_device_train_batch_size=4, gradient_accumulation_steps=8)"
    )
    offered = {*advice, *(change["kind"] for change in device["plan"]["changes"])}
    assert not offered & {"checkpointing", "mixed_precision", "frozen_16bit", "fused_optimizer"}
    assert device["plan"]["fits"]


def test_under_create_graph_checkpointing_gets_no_figure(gpu):
    run = gpu.run(GRADIENT_PENALTY)
    device = run.report("--target", "600MiB")["devices"][0]
    weighed = {each["kind"] for each in device["advice"] + device["plan"]["changes"]}
    assert "checkpointing" in {each["kind"] for each in device["advice_withheld"]} - weighed
    assert "No estimate, as backward builds a graph" in run.text()


@pytest.mark.parametrize("layout", ["windows", "sequence first"])
def test_the_batch_is_that_of_the_input(gpu, layout):
    advice = {each["kind"]: each for each in advice_of(gpu.run(BATCH_IN_DISGUISE, layout))}
    assert advice["accumulation"]["change"].startswith("batches of 3,")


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


@pytest.mark.parametrize(
    ("layout", "words"),
    [("flat", "equal parts of the forward pass"), ("nested", "each Sequential like model.0 ")],
)
def test_a_plain_stack_has_no_layers_of_its_own_and_no_vocabulary(gpu, layout, words):
    run = gpu.run(WIDE_STACK, layout)
    device = run.report("--target", "700MiB")["devices"][0]
    advice = {each["kind"]: each for each in device["advice"]}
    assert words in advice["checkpointing"]["change"]
    assert "chunked_loss" not in {change["kind"] for change in device["plan"]["changes"]}


def test_scores_of_all_pairs_shrink_with_the_square_of_the_batch(gpu):
    advice = {each["kind"]: each for each in advice_of(gpu.run(CONTRASTIVE, 8000))}
    halved = gpu.run(CONTRASTIVE, 4000, trace=False).json
    assert advice["accumulation"]["peak_allocated"] == pytest.approx(halved, rel=0.1)


STEPS_IN_BACKWARD = """
    import torch
    model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(4)]).cuda()
    optimizers = {weight: torch.optim.Adam([weight]) for weight in model.parameters()}
    def update(weight):
        optimizers[weight].step()
        optimizers[weight].zero_grad()
    for weight in model.parameters():
        weight.register_post_accumulate_grad_hook(update)
    for _ in range(4):
        model(torch.randn(512, 1024, device="cuda")).sum().backward()
"""
FOLDS = """
    import torch
    models = []
    for _ in range(3):
        models.append(torch.nn.Linear(2048, 2048).cuda())
        optimizer = torch.optim.Adam(models[-1].parameters())
        for _ in range(4):
            models[-1](torch.randn(512, 2048, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
"""


@pytest.mark.parametrize("script", [STEPS_IN_BACKWARD, FOLDS], ids=["hooks", "folds"])
def test_weights_without_gradients_need_not_be_frozen(gpu, script):
    kinds = {each["kind"] for each in advice_of(gpu.run(script))}
    assert "mixed_precision" in kinds
    assert not kinds & {"frozen_16bit", "frozen_4bit"}
