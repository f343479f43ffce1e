"""The census names holders and does no harm, on each CPython that this machine has. The scenes make
their own assertions about the interpreter."""

import subprocess
import sys
from pathlib import Path

import pytest

from tracer.test_python_versions import SUPPORTED, interpreter

SCENES = Path(__file__).with_name("census_scenes.py")
MIB = 1 << 20


@pytest.fixture
def play(build, traced):
    """Runs a scene, and gives its device's report and its output."""
    library = ["cc", "-shared", "-xc", "-", "-o", traced.folder / "libtorch_python.so"]
    subprocess.run(library, input="void *THPVariableClass;", text=True, check=True)

    def run(python, *scene, **variables):
        command = [python, "-W", "ignore::DeprecationWarning", SCENES, *scene]
        result = traced.run(command, VRAMTRACE_QUIET=1, **variables)
        assert result.stderr == ""
        return build.report(traced.folder / "trace.bin")["devices"][0], result.stdout

    return run


@pytest.mark.parametrize("version", SUPPORTED)
def test_paths_start_from_the_users_variables(play, traced, version):
    device, _ = play(interpreter(version)[0], "names")
    holders = {holder["path"]: holder for holder in device["holders"]}
    assert {path: holder["bytes"] // MIB for path, holder in holders.items()} == {
        "registry": 6,
        "Plain.shared": 3,
        "plain.history": 3,
        "seen.history": 3,
        "slotted.values": 3,
        "closure.<closure>.enclosed": 3,
        "generator.<locals>.received": 3,
        "recent": 3,
        "cached": 3,
        "backlog": 3,
    }
    assert holders["backlog"]["function"].endswith("work")
    assert (holders["recent"]["will_reach"], holders["cached"]["will_reach"]) == (12 * MIB, 6 * MIB)
    assert b"hunter2" not in (traced.folder / "trace.bin").read_bytes()


@pytest.mark.parametrize("version", SUPPORTED)
@pytest.mark.parametrize(
    ("scene", "holder"),
    [
        ("hostile_objects", "kept"),
        ("lifetimes", "(unreachable cycle) <Cycle>.held"),
        ("collector_on_a_hair_trigger", "kept"),
        ("pending_exception", "error"),
        ("forks", "kept"),
        ("threads", "kept"),
        ("signals", "handled"),
        ("interpreter_exit", "kept"),
    ],
)
def test_census_is_taken_and_does_no_harm(play, version, scene, holder):
    device, _ = play(interpreter(version)[0], scene)
    assert any(each["path"].startswith(holder) for each in device["holders"]), device["holders"]


def test_census_can_be_turned_off(play, traced):
    device, _ = play(sys.executable, "names", VRAMTRACE_HOLDERS=0)
    assert (device["holders"], device["census"]) == ([], None)
    assert b"backlog" not in (traced.folder / "trace.bin").read_bytes()


@pytest.mark.parametrize(
    "objects",
    [3_000_000, pytest.param(50_000_000, marks=pytest.mark.exhaustive)],
)
def test_census_stops_at_its_budget_and_says_so(build, play, traced, objects):
    device, output = play(sys.executable, "large_heap", objects)
    assert device["census"]["partial"]
    assert device["census"]["objects"] <= 2_000_000
    assert int(output.split()[1]) * 1024 < 256 * MIB
    assert {each["path"] for each in device["holders"]} == {"kept", "(no holder found)"}
    assert "Partial: the census stopped" in build.text(traced.folder / "trace.bin")
