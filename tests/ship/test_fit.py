"""`vramtrace fit`, with real PyTorch on the simulated GPU as the judge of each answer."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from harness.build import ROOT

MEMORY = "1GiB"
SIMULATE = ["--simulate", "a100-80gb", "--memory", MEMORY]

# Each test fills in what happens before the loop, in each step, and after the loop.
SCRIPT = """
import sys, time, torch
value = int(sys.argv[1])
model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.Linear(4096, 1024)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
def backward(batch):
    model(torch.empty(batch, 256, 1024, device="cuda")).sum().backward()
def train(batch):
    backward(batch)
    optimizer.step()
    optimizer.zero_grad()
{before}
for step in range({steps}):
{step}
    time.sleep({pause})
{after}
"""


def script(before="", step="train(value)", after="", steps=6, pause=0):
    step = textwrap.indent(textwrap.dedent(step).strip(), "    ")
    before, after = textwrap.dedent(before), textwrap.dedent(after)
    return SCRIPT.format(before=before, step=step, after=after, steps=steps, pause=pause)


class Fit:
    def __init__(self, build, gpu, folder):
        self.build, self.gpu, self.folder = build, gpu, folder
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self.environment = {**os.environ, "TMPDIR": str(self.temporary)}

    def call(self, *words):
        result = self.build.call(
            "vramtrace", "fit", *words, check=False, cwd=self.folder, env=self.environment
        )
        assert not list(self.temporary.glob("vramtrace-*"))
        return result

    def run(self, source, *flags):
        (self.folder / "train.py").write_text(source)
        return self.call(*SIMULATE, *flags, "--", *self.command())

    def command(self):
        warm = [sys.executable, "-S", Path(__file__).with_name("warm_python.py")]
        return [*warm, self.gpu._server(True), "train.py", "{}"]

    def answer(self, source, *flags, status=0):
        result = self.run(source, "--json", *flags)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)

    def assert_is_the_limit(self, source, value, stride=1):
        """Whole runs, with neither the tracer nor `fit`."""
        options = {"memory": MEMORY, "trace": False, "check": False}
        assert self.gpu.run(source, value, **options).status == 0
        assert "OutOfMemoryError" in self.gpu.run(source, value + stride, **options).stderr


@pytest.fixture
def fit(build, gpu, tmp_path):
    return Fit(build, gpu, tmp_path)


def test_the_answer_fits_and_the_next_value_does_not(fit):
    answer = fit.answer(script(), "-o", "kept.bin")
    fit.assert_is_the_limit(script(), answer["value"])
    assert (answer["limited_by"], answer["simulated"]) == ("memory", True)
    assert len(answer["runs"]) <= 8

    device = fit.build.report(fit.folder / "kept.bin")["devices"][0]
    for key in ("peak_allocated", "peak_reserved", "at_peak"):
        assert answer[key] == device[key]
    free = fit.gpu.run("import torch; print(torch.cuda.mem_get_info()[0])", memory=MEMORY).json
    assert answer["headroom"] == free - answer["peak_allocated"]


def test_text_gives_the_answer_the_headroom_and_the_buckets(fit):
    result = fit.run(script(), "--multiple", "16")
    value = int(result.stdout.split()[0])
    assert value % 16 == 0
    fit.assert_is_the_limit(script(), value, stride=16)
    for phrase in ("simulated", f"{value + 16} runs out", "Headroom", "activation", "optimizer"):
        assert phrase in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert f"{{}} = {value + 16} " in result.stderr


def test_a_margin_is_kept_from_a_whole_gpu_unless_it_is_waived(fit):
    mib = 1 << 20
    total = 15095 * mib
    (fit.folder / "train.py").write_text(
        "import sys, torch; torch.empty(int(sys.argv[1]) << 20, dtype=torch.uint8, device='cuda')"
    )
    search = ["--simulate", "t4", "--multiple", "100", "--min", "13000", "--json"]
    kept, waived = (
        json.loads(fit.call(*search, *flags, "--", *fit.command()).stdout)
        for flags in ([], ["--margin", "0"])
    )
    assert kept["margin"] == pytest.approx(0.06 * total, abs=mib)
    assert (kept["value"], waived["value"], waived["margin"]) == (13700, 14600, 0)
    assert kept["total"] == waived["total"] == total
    assert kept["headroom"] - waived["headroom"] == 900 * mib

    for flags in (["--margin", "1GiB"], ["--simulate", "t4", "--margin", "8GiB"]):
        refused = fit.call(*flags, "--", *fit.command())
        assert (refused.returncode, "--margin" in refused.stderr) == (2, True)


def test_an_answer_in_doubt_says_so(fit):
    steered = script(steps=1, after="if model[0].bias.sum() > 0: train(2 * value)")
    text = fit.run(steered, "--max", "2").stdout
    assert "2 MAY FIT" in text and "FITS" not in text
    line = steered.count("\n")
    assert f"DOUBT train.py:{line}:" in text
    assert [doubt["line"] for doubt in fit.answer(steered, "--max", "2")["doubts"]] == [line]
    assert fit.answer(script(steps=1), "--max", "2")["doubts"] == []


def test_an_endless_run_is_stopped_once_its_steps_repeat(fit):
    answer = fit.answer(script(steps=10**9, pause=0.05))
    assert {run["outcome"] for run in answer["runs"]} == {"repeats", "out_of_memory"}
    fit.assert_is_the_limit(script(), answer["value"])


def test_an_update_written_by_hand_counts_as_a_step(fit):
    step = """
    backward(value)
    for weight in model.parameters():
        weight.data.add_(weight.grad, alpha=-0.1)
        weight.grad = None
    """
    answer = fit.answer(script(step=step, steps=100, pause=0.03), "--max", "3")
    assert answer["runs"][0]["outcome"] == "repeats"


def test_steps_that_gradscaler_skips_do_not_count(fit):
    step = """
    scaler.scale(model(torch.empty(value, 1024, device="cuda")).sum()).backward()
    scaler.unscale_(optimizer)
    if step >= 20:
        scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    """
    source = script("scaler = torch.amp.GradScaler()", step, steps=28, pause=0.03)
    assert fit.answer(source, "--max", "3")["runs"][0]["steps"] > 20


LATE_NEEDS = {
    "an evaluation": "train(value)\nif step == 25: backward(2 * value)",
    "the first update": "backward(value)\nif step == 25: optimizer.step(); backward(value)",
    "a leak": "train(value)\nkept.append(torch.empty(1 << 20, device='cuda'))",
    "a longer batch": "train(value * (3 if step == 25 else 1 + step % 2))",
}


@pytest.mark.parametrize(
    "need",
    [
        pytest.param(need, marks=[] if need == "an evaluation" else pytest.mark.slow)
        for need in LATE_NEEDS
    ],
)
def test_a_run_stopped_early_would_have_fitted(fit, need):
    source = script(before="kept = []", step=LATE_NEEDS[need], steps=28, pause=0.03)
    fit.assert_is_the_limit(source, fit.answer(source)["value"])


@pytest.mark.slow
def test_steps_that_never_repeat_come_with_a_warning(fit):
    leak = "train(value)\nkept.append(torch.empty(128, device='cuda'))"
    result = fit.run(script("kept = []", leak, steps=10**9, pause=0.02), "--max", "2")
    assert "did not repeat" in result.stdout
    assert "grows by 512 B a step" in result.stdout


@pytest.mark.parametrize("flags", [["--full"], ["--steps", "1000"]])
def test_runs_can_be_made_to_go_on(fit, flags):
    answer = fit.answer(script(steps=16, pause=0.04), "--max", "3", *flags)
    assert (answer["value"], answer["limited_by"]) == (3, "max")
    assert {run["outcome"] for run in answer["runs"]} == {"ended"}


def test_a_batch_that_the_script_skips_does_not_fit(fit):
    skipping = script(step="try: train(value)\nexcept torch.OutOfMemoryError: pass")
    fit.assert_is_the_limit(script(), fit.answer(skipping, "--multiple", "16")["value"], stride=16)


def test_a_failure_that_every_value_survives_does_not_count(fit):
    source = script("try: torch.empty(1 << 40, device='cuda')\nexcept torch.OutOfMemoryError: pass")
    fit.assert_is_the_limit(script(), fit.answer(source, "--multiple", "16")["value"], stride=16)


def test_nothing_fits(fit):
    result = fit.run(script("ballast = torch.empty(1 << 30, device='cuda')"))
    assert result.returncode == 1
    assert "NOTHING FITS" in result.stdout
    assert "even 1 runs out" in result.stdout


def test_another_failure_is_reported_with_its_error(fit):
    result = fit.run(script("open('no such data')"))
    assert result.returncode == 3
    assert "not for lack of GPU memory" in result.stdout
    assert "FileNotFoundError" in result.stderr
    assert result.stderr.count("{} = ") == 1


def test_another_failure_above_some_value_is_the_limit(fit):
    result = fit.run(script("assert value <= 5, 'too many positions'"), "--json")
    answer = json.loads(result.stdout)
    assert (result.returncode, answer["value"], answer["limited_by"]) == (3, 5, "error")
    assert "too many positions" in result.stderr


def test_a_value_that_has_no_effect_gives_no_answer(fit):
    assert fit.answer(script(step="train(1)"), status=2)["limited_by"] == "nothing"


def test_the_value_goes_wherever_the_braces_are(fit):
    result = fit.call("--min", "7", "--", "sh", "-c", 'echo "$0" a{}b{} > words', "--n={}")
    assert (fit.folder / "words").read_text() == "--n=7 a7b7\n"
    assert result.returncode == 2
    assert "allocated no GPU memory" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no command"),
        (["--", "true"], "no {}"),
        (["--min", "0", "--", "true", "{}"], "--min: '0' is not a whole number"),
        (["--max", "-3", "--", "true", "{}"], "--max: '-3' is not a whole number"),
        (["--min", "9", "--max", "15", "--multiple", "8", "--", "true", "{}"], "no multiple of 8"),
        (["--simulate", "a1000", "--", "true", "{}"], "h100-80gb"),
        (["--memory", "1GiB", "--", "true", "{}"], "needs --simulate"),
        (["--steps"], "needs a value"),
        (["--wat"], "unknown option '--wat'"),
    ],
)
def test_bad_usage(fit, words, message):
    result = fit.call(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_command_that_does_not_exist(fit):
    result = fit.call("--", "no-such-program", "{}")
    assert result.returncode == 3
    assert "cannot run no-such-program" in result.stderr


@pytest.mark.parametrize("cause", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_leaves_no_process_and_no_file(fit, cause):
    worker = "setsid sh -c 'echo $$ > pid.new; mv pid.new pid; exec sleep 600' & wait"
    command = [fit.build / "vramtrace", "fit", "--", "sh", "-c", worker, "{}"]
    options = {"stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, cwd=fit.folder, env=fit.environment, **options) as process:
        while not (fit.folder / "pid").exists() and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, cause)
        process.communicate()
    assert process.returncode == -cause
    assert not Path("/proc", (fit.folder / "pid").read_text().strip()).exists()
    assert not list(fit.temporary.iterdir())


def test_the_temporary_folder_may_have_any_name(fit):
    fit.temporary = fit.temporary / "[a] %p %% * \\"
    fit.temporary.mkdir()
    fit.environment["TMPDIR"] = str(fit.temporary)
    result = fit.run(script(steps=2), "--max", "1")
    assert result.returncode == 0, result.stderr
    assert list(fit.temporary.parent.iterdir()) == [fit.temporary]


@pytest.mark.slow
def test_without_simulate_it_takes_the_gpu_that_is_there(fit, gpu):
    example = ROOT / "examples/train_mlp.py"
    fit.environment = gpu.environment(memory=MEMORY, trace=False)
    result = fit.call("--multiple", "32", "--", sys.executable, example, "--batch={}")
    assert result.returncode == 0, result.stderr
    assert "simulated" in result.stdout
    value = int(result.stdout.split()[0])
    for batch, status in ((value, 0), (value + 32, 1)):
        assert gpu.run(example, "--batch", batch, memory=MEMORY, check=False).status == status


@pytest.mark.exhaustive
def test_the_fullest_rank_sets_the_limit(fit):
    head = "import os, torch\nrank = int(os.environ['RANK'])\ntorch.cuda.set_device(rank)"
    (fit.folder / "train.py").write_text(head + script(step="train(value * (1 + rank))"))
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*torchrun, "--nproc-per-node=2", "train.py", "{}"]
    result = fit.call(*SIMULATE, "--gpus", "2", "--multiple", "8", "--", *command)
    assert "rank 1, GPU 1" in result.stdout, result.stderr
    fit.assert_is_the_limit(script(), 2 * int(result.stdout.split()[0]), stride=16)
