"""`vramtrace run` from the outside."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from harness.build import ROOT, Build

ALLOCATE = [
    sys.executable,
    "-c",
    f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from driver_api import *;"
    "start(); make('cuMemAlloc_v2', 6 * MIB); print(used() // MIB)",
]
CONTEXT_AND_BLOCK = "486\n"
SIMULATE = ["run", "--simulate", "a100-80gb"]


def test_output_and_status_are_the_commands(build, tmp_path):
    def run(script):
        return build.call("vramtrace", "run", "--", "sh", "-c", script, check=False, cwd=tmp_path)

    result = run("echo out; echo err >&2; exit 7")
    assert (result.stdout, result.stderr, result.returncode) == ("out\n", "err\n", 7)
    assert run("kill -TERM $$").returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_options_after_the_command_are_its_own(build):
    result = build.call("vramtrace", "run", "echo", "--simulate", "-o")
    assert result.stdout == "--simulate -o\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "no command"),
        ("--simulate a100 -- true", 2, "unknown GPU 'a100'.*t4, .*a100-40gb, a100-80gb, .*b200"),
        ("--simulate", 2, "--simulate needs a value"),
        ("--memory 1GiB -- true", 2, "--memory needs --simulate"),
        ("--gpus 2 -- true", 2, "--gpus needs --simulate"),
        ("--world-size 2 -- true", 2, "--world-size needs --simulate"),
        ("--simulate t4 --memory lots -- true", 2, "--memory: .*lots"),
        ("--simulate t4 --memory 24 -- true", 2, "counts bytes"),
        ("--simulate t4 --gpus 0 -- true", 2, "from 1 to 16"),
        ("--simulate t4 --gpus 2x -- true", 2, "--gpus: '2x' is not"),
        ("--fast -- true", 2, "unknown option '--fast'"),
        ("-- /no/such/program", 127, "cannot run /no/such/program: No such file"),
        ("-- /", 126, "cannot run /: Permission denied"),
    ],
)
def test_refusals_name_the_cause(build, arguments, status, message):
    result = build.call("vramtrace", "run", *arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert re.search(message, result.stderr)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("A100-80GB", "a100-80gb"), ("RTX 4090", "rtx4090"), ("H100", "h100-80gb"), ("L4", "l4")],
)
def test_simulation_is_announced_under_the_gpus_own_name(build, typed, name):
    assert (
        f"simulating 1 x {name} "
        in build.call("vramtrace", "run", "--simulate", typed, "--", "true").stderr
    )


def test_hidden_gpus_are_pointed_out(build):
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    assert "hides every" in build.call("vramtrace", *SIMULATE, "--", "true", env=env).stderr


def test_the_docs_list_every_profile_as_it_is(build):
    listed = re.findall(
        r"^  (\S+) .* ([\d.]+) GiB  compute capability (\S+)$",
        build.call("vramtrace", "run", "--help").stdout,
        re.MULTILINE,
    )
    page = (ROOT / "docs/simulated-gpu.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \|.*?\| ([\d,]+) \| (\d+\.\d) \|", page, re.MULTILINE)
    documented = [(name, f"{int(mib.replace(',', '')) / 1024:.2f}", cc) for name, mib, cc in rows]
    assert documented == listed != []


@pytest.mark.parametrize(
    "inner",
    [
        "",
        "env LD_PRELOAD=$TRACER",
        "LD_PRELOAD=$TRACER LD_LIBRARY_PATH=/nowhere",
        "LD_PRELOAD=$TRACER:$LD_PRELOAD",
        "LD_PRELOAD=$LD_PRELOAD:$TRACER",
    ],
)
def test_a_plain_preload_traces_as_on_a_real_gpu(build, tmp_path, inner):
    tracer = str(build / "libvramtrace.so")
    env = {**os.environ, "TRACER": tracer, **({} if inner else {"LD_PRELOAD": tracer})}
    command = ["--no-trace", "--", "sh", "-c", f'{inner} "$@"', "sh", *ALLOCATE]
    result = build.call("vramtrace", *SIMULATE, *command, env=env, cwd=tmp_path)
    assert result.stdout == CONTEXT_AND_BLOCK
    assert build.report(tmp_path / "trace.bin")["simulated"]


def test_no_trace_leaves_no_file(build, tmp_path):
    build.call("vramtrace", *SIMULATE, "--no-trace", "--", *ALLOCATE, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_output_is_relative_to_where_run_started(build, tmp_path):
    (tmp_path / "inner").mkdir()
    command = ["-o", "mine.bin", "--", "sh", "-c", 'cd inner && "$@"', "sh", *ALLOCATE]
    build.call("vramtrace", *SIMULATE, *command, cwd=tmp_path)
    assert list(tmp_path.rglob("*.bin")) == [tmp_path / "mine.bin"]


def test_a_copy_runs_from_a_folder_with_a_space(build, tmp_path):
    copy = Build(tmp_path / "my tools")
    shutil.copytree(build / "sim", copy / "sim")
    shutil.copy(build / "vramtrace", copy)
    missing = copy.call("vramtrace", *SIMULATE, "--", "true", check=False)
    assert missing.returncode == 2
    assert "libvramtrace.so" in missing.stderr
    shutil.copy(build / "libvramtrace.so", copy)
    result = copy.call("vramtrace", *SIMULATE, "--", *ALLOCATE, cwd=tmp_path)
    assert result.stdout == CONTEXT_AND_BLOCK
    assert (tmp_path / "trace.bin").exists()
