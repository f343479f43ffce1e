"""The refined formula against the peak that real PyTorch and transformers allocate."""

import itertools
import json
import random
from pathlib import Path

import pytest
from model_configs import GPT2_SMALL, LLAMA_2_7B, config_of

SCRIPT = Path(__file__).with_name("run_transformers.py")
TOLERANCE = 0.03
PRECISIONS = ["fp32", "amp", "bf16"]
MAIN_FAMILIES = [
    config_of("gpt2"),
    config_of("llama"),
    config_of("mistral", sliding_window=200),
    config_of("qwen2"),
    config_of("qwen3"),
]
WIDE_LLAMA = config_of("llama", hidden_size=1024, intermediate_size=2816, num_attention_heads=8)


def grid(configs, **axes):
    names = [name.replace("_", "-") for name in axes]
    return [
        {"config": config, **dict(zip(names, values))}
        for config in configs
        for values in itertools.product(*axes.values())
    ]


MAIN_GRID = grid(
    MAIN_FAMILIES,
    batch=[1, 6],
    seq=[100, 512],
    precision=PRECISIONS,
    attention=["eager", "fused"],
    optimizer=["sgd", "momentum", "adam"],
    checkpointing=[False, True],
)


@pytest.fixture
def check(gpu, estimate, tmp_path):
    """Runs the jobs, and prints the worst error for `pytest -rP` to show."""

    def run(jobs, tolerance=TOLERANCE, **options):
        path = tmp_path / "jobs.json"
        path.write_text(json.dumps(jobs))
        peaks = gpu.run(SCRIPT, path, trace=False, **options).json
        errors = [estimate(**job)["total"] / peak - 1 for job, peak in zip(jobs, peaks)]
        assert len(errors) == len(jobs)
        print(f"{len(jobs)} jobs, worst error {max(errors, key=abs):+.2%}")
        assert not [each for each in zip(errors, jobs) if abs(each[0]) > tolerance]

    return run


def test_a_sample_of_the_grid(check):
    check(random.Random(1).sample(MAIN_GRID, 40))


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", [config["model_type"] for config in MAIN_FAMILIES])
def test_the_whole_grid(check, family):
    check([job for job in MAIN_GRID if job["config"]["model_type"] == family])


@pytest.mark.slow
def test_models_of_real_size(check):
    options = {"attention": ["eager", "fused"], "checkpointing": [False, True]}
    check(
        grid([GPT2_SMALL], batch=[8], seq=[1024], precision=PRECISIONS, **options)
        + grid([LLAMA_2_7B], batch=[2], seq=[2048], precision=["amp", "bf16"], **options),
        memory="400GiB",
    )


def test_other_loops(check):
    two, shape = MAIN_FAMILIES[:2], {"batch": [4], "seq": [256]}
    check(
        grid(two, **shape, precision=["amp"], accumulation=[True])
        + grid(two, **shape, precision=["amp"], keep_outputs=[True])
        + grid(two, **shape, precision=["bf16"], inference=[True], attention=["eager", "fused"])
        + grid(two, batch=[256], seq=[8], precision=["bf16"], generate=[2, 12])
    )


def test_lora(check):
    axes = {"lora": [8], "lora_targets": ["qv", "all"], "checkpointing": [False, True]}
    check(grid(MAIN_FAMILIES[:2], batch=[4], seq=[256], precision=["bf16"], **axes))


def test_lora_on_experts(check, estimate):
    wide = {"hidden_size": 1024, "num_hidden_layers": 2}
    configs = [
        config_of("mixtral", **wide, intermediate_size=2048),
        config_of("qwen3_moe", **wide, moe_intermediate_size=512),
    ]
    axes = {"lora": [8], "lora_targets": ["all"], "checkpointing": [False, True]}
    check(grid(configs, batch=[2], seq=[256], precision=["bf16"], **axes))


@pytest.mark.slow
def test_optimizers(check):
    names = ["sgd", "momentum", "adamw", "amsgrad", "rmsprop", "adagrad", "adafactor"]
    shape = {"batch": [1], "seq": [32]}
    check(
        grid([WIDE_LLAMA], **shape, optimizer=names, optimizer_kernel=["foreach", "loop"])
        + grid([WIDE_LLAMA], **shape, optimizer_kernel=["fused"], precision=["amp", "fp16"])
        + grid([WIDE_LLAMA], **shape, optimizer=["adam8bit"])
    )


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "precision"), [(4, "bf16"), (8, "fp16")])
def test_quantized_weights(check, bits, precision):
    axes = {"batch": [8], "seq": [128], "weight_bits": [bits], "precision": [precision]}
    check(grid([WIDE_LLAMA], **axes, lora=[8]) + grid([WIDE_LLAMA], **axes, inference=[True]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shard", "precision"), [("none", "fp32"), ("fsdp", "fp32"), ("fsdp", "amp")]
)
@pytest.mark.parametrize("batch", [1, 8])
def test_several_gpus(check, shard, precision, batch):
    # One job a process: a distributed model is never wholly freed.
    job = {"config": WIDE_LLAMA, "batch": batch, "seq": 256, "precision": precision}
    check([{**job, "gpus": 4, "shard": shard}], world_size=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("families", "tolerance"),
    [
        (["bert", "gemma", "gemma2", "gemma3_text", "gpt_neox", "opt", "phi3"], TOLERANCE),
        (["mixtral", "qwen3_moe", "t5"], 0.1),
    ],
)
def test_other_families(check, families, tolerance):
    axes = {"precision": PRECISIONS, "checkpointing": [False, True]}
    check(grid(map(config_of, families), batch=[4], seq=[256], **axes), tolerance)


def test_offloading_moves_the_state_and_its_scratch_to_the_host(estimate):
    here = estimate(LLAMA_2_7B, batch=1, seq=128)
    moved = estimate(LLAMA_2_7B, batch=1, seq=128, offload_optimizer=True)
    assert moved["host"] == here["buckets"]["optimizer"] == 8 * here["parameters"]
    assert moved["highest"]["optimizer"] == 0
    assert moved["phase_peaks"]["optimizer"] == pytest.approx(8 * here["parameters"], rel=1e-6)


def test_the_kv_cache_holds_keys_and_values_for_each_layer_and_token(estimate):
    job = {"batch": 3, "seq": 1000, "precision": "bf16"}
    token = 2 * 32 * 4096 * 2
    assert estimate(LLAMA_2_7B, **job, inference=True)["kv_cache"] == 3 * 1000 * token
    assert estimate(LLAMA_2_7B, **job, generate=25)["kv_cache"] == 3 * 1024 * token
    split = estimate(LLAMA_2_7B, **job, inference=True, gpus=4, shard="layers")
    assert split["kv_cache"] == 3 * 1000 * token / 4
