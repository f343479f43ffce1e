"""hooks.def against NVIDIA's own driver, runtime and headers. None of it needs a GPU."""

import json
import re
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest
from strict_gpu import HERE, TRACER

from harness.build import ROOT

DRIVER_FOLDER = Path(sys.prefix, "nvidia-driver")
HOOKS = ROOT / "preload/cuda"
VERSIONS = [1000 * major + 10 * minor for major in range(1, 15) for minor in range(10)]
DEFAULT, LEGACY, PER_THREAD = FLAGS = (0, 1, 2)
# Before this, sizes and addresses had 32 bits. The tracer lets those forms pass, with a note.
FIRST_WIDE_VERSION = 3020


@dataclass(frozen=True)
class Row:
    symbol: str
    name: str  # empty for the runtime's functions
    since: int
    per_thread: bool


def read_rows():
    text = (HOOKS / "hooks.def").read_text()
    pattern = r'^HOOK\((\w+),\s+\w+,\s+\w+,\s+(?:NULL|"(\w+)"),\s+(\d+),\s+(\w+)\)'
    rows = re.findall(pattern, text, re.MULTILINE)
    assert len(rows) == text.count("\nHOOK(")
    return [Row(symbol, name, int(since), s == "PER_THREAD") for symbol, name, since, s in rows]


ROWS = read_rows()
DRIVER_ROWS = [row for row in ROWS if row.name]
NAMES = sorted({row.name for row in DRIVER_ROWS})


def symbol_by_table(name, version, flags):
    rows = [row for row in DRIVER_ROWS if row.name == name and row.since <= version]
    rows.sort(key=lambda row: (row.since, row.per_thread == (flags == PER_THREAD)))
    return rows[-1].symbol if rows else None


def dynamic_symbols(library):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


@pytest.fixture(scope="module")
def driver():
    library = DRIVER_FOLDER / "cuda-compat/libcuda.so.1"
    if not library.exists():
        reason = DRIVER_FOLDER.with_suffix(".missing")
        why = reason.read_text().strip() if reason.exists() else "`make test` installs it"
        pytest.skip(f"NVIDIA's driver library is not here: {why}")
    return library


def ask(strict, driver, **options):
    questions = json.dumps([NAMES, [row.symbol for row in DRIVER_ROWS], VERSIONS, FLAGS])
    command = (sys.executable, "-S", HERE / "ask_driver.py", questions)
    return strict.run(*command, LD_LIBRARY_PATH=driver.parent, **options)


@pytest.fixture(scope="module")
def bare(strict, driver):
    return json.loads(ask(strict, driver, preload=()).stdout)


def test_the_driver_answers_as_the_table_says(bare):
    answered = set()
    for question, (symbol, _, _) in bare["answers"].items():
        _, name, version, flags = question.split()
        is_offered = int(version) <= bare["version"]
        expected = symbol_by_table(name, int(version), int(flags)) if is_offered else None
        is_narrow = (symbol, expected) == ("unknown", None) and int(version) < FIRST_WIDE_VERSION
        assert symbol == expected or is_narrow, question
        answered.add(symbol)
    assert answered >= {row.symbol for row in DRIVER_ROWS if row.since <= bare["version"]}


def test_the_tracer_hands_out_the_wrapper_of_the_same_function(strict, driver, bare):
    traced = json.loads(ask(strict, driver).stdout)
    assert traced["files"] == dict.fromkeys(bare["files"], TRACER.name)
    assert traced["answers"] == bare["answers"]
    assert traced["calls"] == bare["calls"]


def test_the_driver_binds_none_of_its_own_calls_to_the_tracer(strict, driver):
    log = ask(strict, driver, LD_DEBUG="bindings", LD_BIND_NOW=1).stderr
    bound = re.findall(r"binding file \S+/libcuda\.so\S* .* to (\S+) .*symbol .(\w+)", log)
    ours = {name for file, name in bound if file == str(TRACER)}
    assert "dlsym" in ours and not [name for name in ours if name.startswith("cu")]


def test_the_driver_has_every_function_that_the_tracer_calls(driver):
    sources = "".join(path.read_text() for path in (ROOT / "preload").rglob("*.c"))
    called = set(re.findall(r"\bDRIVER\((cu\w+)", sources))
    assert "cuMemGetInfo_v2" in called and called <= dynamic_symbols(driver)


def test_the_runtime_has_every_function_of_its_rows():
    runtime = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcudart.so.13"))
    assert {row.symbol for row in ROWS if not row.name} <= dynamic_symbols(runtime)


@pytest.mark.slow
def test_the_newest_known_headers_have_the_same_forms(tmp_path):
    """They are newer than any driver that can be had without a GPU."""
    source = (HOOKS / "proc_address.c").read_text()
    version = int(re.search(r"define NEWEST_KNOWN_VERSION (\d+)", source)[1])
    wheel = f"nvidia-cuda-runtime=={version // 1000}.{version % 1000 // 10}.*"
    install = [Path(sys.prefix, "bin/uv"), "pip", "install", "-q", "--no-deps"]
    subprocess.run([*install, "--python", sys.executable, "--target", tmp_path, wheel], check=True)
    header = next(tmp_path.rglob("cudaTypedefs.h")).read_text()
    forms = {
        (name, int(since), bool(per_thread))
        for name, since, per_thread in re.findall(r"\*PFN_(\w+?)_v(\d+)(_ptsz)?\)", header)
        if name in NAMES
    }
    hooked = {(row.name, row.since, row.per_thread) for row in DRIVER_ROWS}
    assert hooked <= forms
    assert all(since < FIRST_WIDE_VERSION for _, since, _ in forms - hooked), forms - hooked
