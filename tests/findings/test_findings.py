"""Each fault in programs/ is found, with its line and its bytes, and nothing is found once it is
fixed. The programs work out the bytes from their own tensors."""

import ast
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
KINDS = [
    "leak",
    "stale_model",
    "failed_attempt",
    "gc_delay",
    "no_backward",
    "optimizer_peak",
    "logits",
    "upcast",
    "ddp_copy",
    "checkpoint_load",
]
OPTIONS = {
    "ddp_copy": {"world_size": 2},
    "trainer_ddp_copy": {"world_size": 2},
    "sharded": {"world_size": 4},
    "onto_the_first_gpu": {"gpus": 2},
    "past_the_size_cap": {"env": {"VRAMTRACE_MAX_SIZE": "256KiB"}},
}
SLOW = {"past_the_size_cap", "prepared_by_peft"}
FIGURES = ("bytes", "bytes_per_step", "bytes_per_batch", "passes", "device", "will_reach")
# Findings count whole blocks, which the allocator rounds up.
ROUNDING = 0.01


def forms(program, arguments, quick=None):
    """The functions of a program that take exactly these arguments. All but the first `quick` of
    them are slow."""
    names = [
        node.name
        for node in ast.parse((PROGRAMS / f"{program}.py").read_text()).body
        if isinstance(node, ast.FunctionDef) and [a.arg for a in node.args.args] == arguments
    ]
    slow = SLOW | set(names[quick:] if quick is not None else [])
    return [
        pytest.param(program, name, marks=[pytest.mark.slow] if name in slow else [])
        for name in names
    ]


UNDER_FRAMEWORKS = forms("frameworks", ["fixed"], quick=0)
PROGRAMS_WITH_FAULTS = [*KINDS, "retention"]
FAULTS = [
    form for kind in PROGRAMS_WITH_FAULTS for form in forms(kind, ["fixed"])
] + UNDER_FRAMEWORKS
TWINS = [
    form for kind in PROGRAMS_WITH_FAULTS for form in forms(kind, ["fixed"], quick=2)
] + UNDER_FRAMEWORKS
HEALTHY = forms("healthy", []) + forms("stale_model", []) + forms("frameworks", [], quick=0)


def run(gpu, program, form, *flags):
    options = OPTIONS.get(form) or OPTIONS.get(program, {})
    result = gpu.run(PROGRAMS / f"{program}.py", form, *flags, **options)
    return result.json, result.report()["findings"]


@pytest.mark.parametrize(("program", "form"), FAULTS)
def test_fault_is_found(gpu, program, form):
    known, findings = run(gpu, program, form)
    kind = known.get("kind", program)
    (finding,) = [each for each in findings if each["kind"] == kind]
    assert finding["file"].endswith(f"{program}.py")
    assert [finding["line"]] == known["lines"]
    for figure in set(FIGURES) & set(known):
        assert finding[figure] == pytest.approx(known[figure], rel=ROUNDING), figure
    assert known.get("advice", "") in finding["advice"]
    assert known.get("summary", "") in finding["summary"]
    assert known.get("holder", "") in (finding["holder"] or "")
    if "inner" in known:
        assert known["inner"] in finding["inner"]["file"]
    others = {each["kind"] for each in findings} & set(KINDS) - {kind}
    assert others == set(known.get("also", []))


@pytest.mark.parametrize(("program", "form"), TWINS)
def test_fixed_twin_raises_nothing(gpu, program, form):
    known, findings = run(gpu, program, form, "--fixed")
    assert [each["kind"] for each in findings] == known.get("twin", [])


@pytest.mark.parametrize(("program", "form"), HEALTHY)
def test_healthy_program_raises_nothing(gpu, program, form):
    known, findings = run(gpu, program, form)
    assert [each["kind"] for each in findings] == known.get("also", [])


LEAK = """
    import torch
    model, kept = torch.nn.Linear(256, 4096).cuda(), []
    try:
        for step in range(1, {steps} + 1):
            outputs = model(torch.randn(2048, 256, device="cuda"))
            outputs.sum().backward()
            kept.append(outputs.detach() if step >= {first} else None)
    except torch.OutOfMemoryError:
        pass
    print(step)
"""


def leaks(result, *flags):
    return [each for each in result.report(*flags)["findings"] if each["kind"] == "leak"]


def test_short_trial_predicts_the_step_at_which_the_gpu_fills(gpu):
    (leak,) = leaks(gpu.run(LEAK.format(steps=6, first=1), memory="2GiB"))
    failed_at = gpu.run(LEAK.format(steps=1000, first=1), memory="2GiB").json
    assert failed_at < 1000
    assert leak["fills_at_step"] == pytest.approx(failed_at, abs=2)


def test_leak_is_sought_only_in_the_chosen_steps(gpu):
    result = gpu.run(LEAK.format(steps=20, first=11))
    assert leaks(result, "--step", "1-9") == []
    (leak,) = leaks(result, "--step", "12-20")
    assert leak["bytes_per_step"] == 2048 * 4096 * 4
