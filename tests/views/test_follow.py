"""--follow, on a pseudo-terminal, beside a job that takes steps when the test lets it."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from views.programs import line_of
from views.pseudo_terminal import Terminal

JOB = """
    import os
    import torch

    model = torch.nn.Linear(256, 256).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    kept = []
    for order in open("orders"):
        if order == "die\\n":
            os.kill(os.getpid(), 9)
        if order == "churn\\n":
            for _ in range(600_000):
                torch.empty(1, device="cuda")
            continue
        for _ in range(int(order)):
            model(torch.randn(64, 256).cuda()).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            kept.append(torch.empty(512 << 10, dtype=torch.uint8, device="cuda"))
"""
SECOND_SCREEN_OFF = b"\x1b[?1049l"


@pytest.fixture
def job(gpu, tmp_path):
    """Gives a file: each number written to it runs that many steps, and closing it ends the job."""
    os.mkfifo(tmp_path / "orders")
    with ThreadPoolExecutor() as pool:
        # A low cap makes key frames frequent, and a short run can then be skipped through.
        pool.submit(gpu.run, JOB, cwd=tmp_path, env={"VRAMTRACE_MAX_SIZE": "8MiB"}, check=False)
        with open(tmp_path / "orders", "w", buffering=1) as orders:
            yield orders


def report_after(terminal):
    return terminal.output.split(SECOND_SCREEN_OFF)[-1].decode()


def test_it_waits_follows_survives_a_resize_and_ends_with_the_report(build, request, tmp_path):
    with Terminal([build / "vramtrace-report", "--follow", tmp_path / "trace.bin"]) as terminal:
        terminal.wait_for("Waiting for")
        job = request.getfixturevalue("job")
        job.write("8\n")
        terminal.wait_for("over the last 5 steps")
        for text in ("SIMULATED", "step 8", "reserved", "parameter", "optimizer", "provisional"):
            assert text in terminal.text
        assert "growth a step: +0.5 MiB kept" in terminal.text
        assert f"train.py:{line_of(JOB, 'kept.append')}" in terminal.text

        for columns, rows in ((7, 3), (1, 1), (200, 60), (44, 12)):
            terminal.resize(columns, rows)
            terminal.read()
        job.write("4\n")
        terminal.wait_for("step 12")
        lines = terminal.text.split("\n")
        assert lines[0].startswith("vramtrace:")
        assert lines[0].endswith("...")
        assert "q: stop" in lines[11]

        job.close()
        assert terminal.finish() == 0
        assert "12 steps" in report_after(terminal)
        assert terminal.modes() == terminal.modes_at_start


def test_it_ends_when_the_job_is_killed(build, job, tmp_path):
    with Terminal([build / "vramtrace-report", "--follow", tmp_path]) as terminal:
        job.write("3\n")
        terminal.wait_for("step 3")
        job.write("die\n")
        assert terminal.finish() == 0
        assert "CUT SHORT" in report_after(terminal)


def test_the_terminal_is_given_back_however_the_user_leaves(build, job, tmp_path):
    job.write("3\n")
    for key in (b"q", b"\x03", None):
        with Terminal([build / "vramtrace-report", "--follow", tmp_path]) as terminal:
            terminal.wait_for("step 3")
            assert terminal.modes() != terminal.modes_at_start
            if key:
                terminal.type(key)
            else:
                terminal.process.terminate()
            assert terminal.finish() == (0 if key else -signal.SIGTERM)
            assert ("PEAK" in report_after(terminal)) == bool(key)
            assert terminal.modes() == terminal.modes_at_start


def test_without_a_terminal_it_logs_and_keeps_the_output_for_the_report(build, job, tmp_path):
    job.write("5\n")
    command = [build / "vramtrace-report", "--follow", "--json", "--fail-above", "1", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        line = next(line for line in follower.stderr if b"reserved" in line)
        job.close()
        output, _ = follower.communicate(timeout=60)
    assert b"\x1b" not in line
    assert json.loads(output)["devices"][0]["steps"] == 5
    assert follower.returncode == 1


def test_a_finished_run_is_reported_at_once(mlp):
    assert mlp.text("--follow") == mlp.text()


def test_a_file_that_is_no_trace_is_not_waited_for(build, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a trace")
    result = build.call("vramtrace-report", "--follow", path, check=False, timeout=60)
    assert result.returncode == 2
    assert "not a vramtrace trace" in result.stderr


@pytest.mark.slow
def test_a_long_trace_is_followed_by_its_start_and_its_end(build, job, tmp_path):
    """Each look skips the middle, and the figures of the present stay exact."""
    job.write("4\nchurn\n6\n")
    with Terminal([build / "vramtrace-report", "--follow", tmp_path]) as terminal:
        terminal.wait_for("at least step 10")
        assert "+0.5 MiB kept" in terminal.text
        # At the peak of step 9, the last whole one, it holds what eight steps kept.
        assert re.search(r"train.py:\d+ +4\.0 .* kept.append", terminal.text)
        job.close()
        assert terminal.finish() == 0
        assert "10 steps" in report_after(terminal)
