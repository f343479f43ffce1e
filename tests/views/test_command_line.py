"""Flags, exit statuses, the budget, and choosing a part of a run."""

import json
import os
import shutil
import subprocess

import pytest

from views.programs import HOSTILE_NAMES
from views.pseudo_terminal import Terminal


@pytest.fixture
def call(build):
    return lambda *flags, **options: build.call("vramtrace-report", *flags, check=False, **options)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--jason"], "unknown option '--jason'"),
        (["-x"], "unknown option '-x'"),
        (["--json=1"], "--json takes no value"),
        (["--export", "pdf"], "csv, timeline, perfetto, snapshot, folded"),
        (["--export", "csv", "--json"], "--export cannot be combined with --json"),
        (["--fail-above", "lots"], "--fail-above"),
        (["--fail-above", ""], "--fail-above: the value is empty"),
        (["--what-if", "expandable:True"], "expandable_segments"),
        (["--device", "-1"], "not a whole number"),
        (["--device", "3"], "did not use GPU 3"),
        (["--rank", "3"], "no trace is of rank 3"),
        (["--step", "5-2"], "ends before it starts"),
        (["--step", "99999999999999999999"], "not a step"),
        (["--step", "70"], "no event falls in the chosen steps"),
        (["--from", "1h30"], "not a time"),
        (["--from", "nan"], "not a time"),
        (["--from", "2", "--to", "1"], "--to comes before --from"),
        (["--from", "3d"], "no event falls in the chosen span of time"),
        (["--model", "absent.json"], "absent.json"),
        (["--diff", "absent.bin"], "absent.bin"),
        (["--follow", "-"], "not standard input"),
        (["--html"], "--html needs the page's name"),
        (["--html", "/absent/page.html"], "cannot write /absent/page.html"),
        (["--html", "/dev/full"], "No space left on device"),
    ],
)
def test_bad_usage_names_its_cause(call, mlp, flags, cause):
    result = call(*flags, mlp.trace)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_no_trace_and_an_empty_folder_are_refused(call, tmp_path):
    assert "no trace was named" in call().stderr
    result = call(tmp_path)
    assert result.returncode == 2
    assert "holds no trace" in result.stderr


def test_help_fits_the_screen_and_version_names_the_program(call):
    assert max(map(len, call("--help").stdout.splitlines())) <= 80
    assert call("--version").stdout.startswith("vramtrace-report ")


def test_a_dash_is_standard_input(call, mlp, tmp_path):
    (tmp_path / "-").mkdir()
    expected = mlp.export("csv").encode()
    options = {"cwd": tmp_path, "text": False}
    assert call("--export=csv", "-", input=mlp.trace.read_bytes(), **options).stdout == expected
    with open(mlp.trace, "rb") as file:
        assert call("--export=csv", "-", stdin=file, **options).stdout == expected
    snapshot = call("--json", "-", input=mlp.export("snapshot"), **options).stdout
    assert json.loads(snapshot)["devices"][0]["peak_reserved"] == mlp.json["peak_reserved"]
    assert b"rank 3" in call("--rank=3", "-", input=mlp.trace.read_bytes(), **options).stderr
    assert "-: the file is empty" in call("-", input="").stderr


def test_a_page_never_replaces_a_trace(call, mlp, tmp_path):
    victim = shutil.copy(mlp.trace, tmp_path / "first.bin")
    assert call("--html", victim, mlp.trace).returncode == 2
    assert victim.read_bytes() == mlp.trace.read_bytes()


@pytest.mark.parametrize("view", [[], ["--json"], ["--export", "csv"], ["--html", "-"]])
def test_the_budget_holds_to_the_byte_under_any_view(call, mlp, view):
    peak = mlp.json["peak_reserved"]
    assert call(*view, "--fail-above", peak, mlp.trace).returncode == 0
    over = call(*view, "--fail-above", peak - 1, mlp.trace)
    assert over.returncode == 1
    assert "OVER BUDGET" in over.stderr
    assert over.stdout == call(*view, mlp.trace).stdout


@pytest.mark.parametrize("view", [[], ["--json"], ["--export", "csv"], ["--export", "snapshot"]])
def test_a_full_disk_fails_and_a_closed_pipe_does_not(build, mlp, view):
    def run(stdout, *flags):
        command = [build / "vramtrace-report", *view, *flags, mlp.trace]
        return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, check=False)

    with open("/dev/full", "w") as full:
        result = run(full)
    assert result.returncode == 2
    assert b"No space left on device" in result.stderr

    reader, writer = os.pipe()
    os.close(reader)
    result = run(writer)
    assert (result.returncode, result.stderr) == (0, b"")
    assert run(writer, "--fail-above", "1").returncode == 1
    os.close(writer)


def test_steps_divide_the_allocations_among_them(mlp):
    rows = mlp.csv()
    for flag, steps in {"0": [0], "3": [3], "2-4": [2, 3, 4], "5-": [5, 6], "-1": [0, 1]}.items():
        chosen = [row for row in rows if int(row["step"]) in steps]
        assert mlp.csv("--step", flag) == chosen
        assert mlp.report("--step", flag)["devices"][0]["allocations"] == len(chosen) > 0


def test_a_span_of_time_is_chosen_in_any_unit(mlp):
    rows = mlp.csv()
    start, end = (int(rows[i]["time_ns"]) for i in (20, 60))
    chosen = [row for row in rows if start <= int(row["time_ns"]) <= end]
    assert mlp.csv("--from", f"{start}ns", "--to", f"{end / 1e9:.9f}") == chosen
    assert mlp.csv("--from", f"0m{start / 1e6:.6f}ms", "--to", f"{end / 1e3:.3f} us") == chosen


def test_control_characters_do_not_reach_the_terminal(call, hostile):
    assert "\x1b" in "".join(HOSTILE_NAMES)
    shown = hostile.text("--diff", hostile.trace) + hostile.text() + hostile.text("--json")
    assert not {"\x1b", "\x85", "\x9b"} & set(shown + hostile.text("--html", "-"))
    assert "\\x1b[2J" in call("absent\x1b[2J").stderr


def test_a_slow_read_shows_progress_on_a_terminal_only(build, mlp, tmp_path):
    """The first input is a pipe that stays empty for a while, which makes the read a long one."""
    slow = f'"$0" --json <(sleep 0.8; cat "$1") "$1" > {tmp_path}/report.json'
    command = ["bash", "-c", slow, build / "vramtrace-report", mlp.trace]
    with Terminal(command) as terminal:
        assert terminal.finish() == 0
        assert b"50% file 2 of 2" in terminal.output
        assert not terminal.text.strip()
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def test_a_snapshot_is_not_printed_on_a_terminal(build, mlp):
    with Terminal([build / "vramtrace-report", "--export", "snapshot", mlp.trace]) as terminal:
        assert terminal.finish() == 2
        assert "is not text" in terminal.text
