"""Includes run one way: a folder may use those before it, and no later one."""

import re

import pytest

from harness.build import ROOT

ANALYSES = "core usage replay formula step device cache theory serving advice findings"
ORDER = [
    "preload/base",
    "preload/output",
    "preload",
    "preload/cuda",
    "preload/xla",
    "preload/jax",
    "preload/tensorflow",
    "preload/torch",
    "report/base",
    "report/read",
    "report/model",
    *(f"report/analysis/{name}" for name in ANALYSES.split()),
    "report/analysis",
    "report/analysis/runs",
    "report/view",
    "report/cli",
    "tools",
]
# The format is the first thing that the tracer and the report share.
PLACES = {"preload/format.h": "preload/base"}
SOURCES = [
    str(path.relative_to(ROOT))
    for top in ("preload", "report", "tools")
    for path in sorted((ROOT / top).rglob("*.[ch]"))
]

pytestmark = pytest.mark.unsanitized


def folder_of(path):
    return PLACES.get(path) or max((name for name in ORDER if path.startswith(f"{name}/")), key=len)


def includes_of(path):
    found = re.findall(r'^#include "(\w+/.*)"', (ROOT / path).read_text(), re.MULTILINE)
    return [name for name in found if (ROOT / name).exists()]


def test_no_file_includes_a_later_folder():
    pairs = [(path, name) for path in SOURCES for name in includes_of(path)]
    assert len(pairs) > len(SOURCES)
    backwards = [(a, b) for a, b in pairs if ORDER.index(folder_of(b)) > ORDER.index(folder_of(a))]
    assert backwards == []


def test_every_folder_of_analyses_has_its_place():
    folders = {path.name for path in (ROOT / "report/analysis").iterdir() if path.is_dir()}
    assert folders == {*ANALYSES.split(), "runs"}
