"""The text and JSON reports, as a user meets them."""

import gzip
import os
import pty
import re
import shutil
import subprocess

import pytest

SCRIPT = """\
import sys, torch
from torch import nn
sys.path.insert(0, "dist-packages")
from blocks import Block
model = nn.Sequential(Block(), nn.LayerNorm(512), nn.Linear(512, 10)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    logits = model(torch.randn(8192, 512, device="cuda"))
    logits.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
LIBRARY = """\
import torch
class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(512, 2048), torch.nn.Linear(2048, 512)
    def forward(self, x):
        return self.down(torch.nn.functional.gelu(self.up(x)))
"""
MIB = 1 << 20


def train(gpu, folder, name="train.py", newline="\n", start=""):
    (folder / "dist-packages").mkdir()
    (folder / "dist-packages" / "blocks.py").write_text(LIBRARY)
    (folder / name).write_bytes((start + SCRIPT.replace("\n", newline)).encode())
    return gpu.run(folder / name, cwd=folder)


@pytest.fixture(scope="module")
def run(gpu, tmp_path_factory):
    return train(gpu, tmp_path_factory.mktemp("report"))


def test_the_first_screen_answers_the_question(run):
    device = run.report()["devices"][0]
    screen = "\n".join(run.text().splitlines()[:24])
    assert "SIMULATED" in screen
    assert f"PEAK {device['peak_allocated'] / MIB:.1f} MiB allocated" in screen
    assert f"{device['peak_reserved'] / MIB:.1f} MiB reserved, in step 2, backward" in screen
    assert re.search(rf"activation +{device['at_peak']['activation'] / MIB:.1f} ", screen)


def test_text_fits_80_columns_and_has_no_colour_in_a_pipe(run):
    text = run.text()
    assert max(map(len, text.splitlines())) <= 80
    assert "\033" not in text


@pytest.mark.parametrize(("no_colour", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(build, run, no_colour, coloured):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_colour}
    with subprocess.Popen([build / "vramtrace-report", run.trace], stdout=theirs, env=environment):
        start = os.read(ours, 1 << 16)
        os.close(ours)
    os.close(theirs)
    assert (b"\033[" in start) == coloured


def test_the_users_line_is_paired_with_the_librarys(run):
    site = run.report()["devices"][0]["call_sites"][0]
    assert (os.path.basename(site["file"]), site["line"]) == ("train.py", 8)
    assert site["source"] == SCRIPT.splitlines()[7].strip()
    inner = site["inner"][0]
    assert (os.path.basename(inner["file"]), inner["line"]) == ("blocks.py", 7)
    assert re.search(r"train.py:8 .* activation +logits = model", run.text())


@pytest.mark.parametrize("path", ["dist-packages", "./dist-packages/", "blocks.py"])
def test_user_code_widens_what_is_the_users(run, path):
    sites = run.report("--user-code", path)["devices"][0]["call_sites"]
    assert (os.path.basename(sites[0]["file"]), sites[0]["line"]) == ("blocks.py", 7)


def test_call_sites_and_size_classes_add_up_to_the_peak(run):
    device = run.report()["devices"][0]
    for parts in (device["call_sites"], device["size_classes"]):
        sums = {b: sum(part["buckets"].get(b, 0) for part in parts) for b in device["at_peak"]}
        assert sums == device["at_peak"]
    large = next(part for part in device["size_classes"] if part["up_to"] == 100 * MIB)
    assert large["buckets"]["input"] == 8192 * 512 * 4


def test_forward_by_module_class_and_operator(run):
    forward = run.report()["devices"][0]["forward"]
    kept = {key: {s["name"]: s["bytes"] for s in shares} for key, shares in forward.items()}
    wide, narrow, statistics = 8192 * 2048 * 4, 8192 * 512 * 4, 2 * 8192 * 4
    assert kept["by_operator"]["gelu"] == kept["by_module"]["Block"] == wide
    assert kept["by_layer"]["norm"] == kept["by_module"]["LayerNorm"] == narrow + statistics


def test_why_gives_the_reason_for_a_lines_buckets(run):
    reasons = run.report("--why", "train.py:10")["devices"][0]["why"]
    assert {reason["bucket"] for reason in reasons} == {"optimizer", "temporary"}
    assert re.search(r"optimizer: .*\(observed\)", run.text("--why", "train.py:10"))
    assert "No allocation has that" in run.text("--why", "rain.py")


@pytest.mark.parametrize(("newline", "start"), [("\r\n", "\ufeff"), ("\r", "")])
def test_source_text_however_it_was_saved(gpu, tmp_path, newline, start):
    site = train(gpu, tmp_path, newline=newline, start=start).report()["devices"][0]["call_sites"][
        0
    ]
    assert site["source"] == SCRIPT.splitlines()[7].strip()


def test_source_is_found_beside_a_trace_that_was_moved(gpu, build, tmp_path):
    (tmp_path / "cluster").mkdir()
    train(gpu, tmp_path / "cluster")
    shutil.move(tmp_path / "cluster", tmp_path / "laptop")
    site = build.report(tmp_path / "laptop" / "trace.bin")["devices"][0]["call_sites"][0]
    assert site["source"] == SCRIPT.splitlines()[7].strip()
    (tmp_path / "laptop" / "train.py").write_text("pass\n" * 20)
    assert "(edited?) pass" in build.text(tmp_path / "laptop" / "trace.bin")


def test_a_files_name_stays_text(gpu, tmp_path):
    name = '\033[2J"é\n.py'
    run = train(gpu, tmp_path, name)
    assert "\033" not in run.text()
    assert '\\x1b[2J"é\\x0a.py:8' in run.text()
    assert run.report()["devices"][0]["call_sites"][0]["file"].endswith(name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"step,loss\n1,0.5\n", "not a vramtrace trace"),
        (gzip.compress(b"trace", mtime=0), "compressed with gzip"),
    ],
)
def test_an_unreadable_input_is_refused_by_name(build, tmp_path, content, cause):
    path = tmp_path / "input.bin"
    if content is not None:
        path.write_bytes(content)
    result = build.call("vramtrace-report", path, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert str(path) in result.stderr
    assert cause in result.stderr


def test_a_trace_from_a_pipe(build, run):
    piped = build.call("vramtrace-report", "/dev/stdin", input=run.trace.read_bytes(), text=False)
    assert re.search("PEAK .*", run.text())[0] in piped.stdout.decode()


def test_a_cut_trace_is_reported_as_far_as_it_goes(build, run, tmp_path):
    whole = run.trace.read_bytes()
    path = tmp_path / "cut.bin"
    path.write_bytes(whole[:-200])
    report = build.report(path)
    assert not report["complete"]
    assert 0 < report["devices"][0]["allocations"] <= run.report()["devices"][0]["allocations"]
    assert "CUT" in build.text(path)
