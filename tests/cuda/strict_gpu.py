"""Runs programs under the tracer on the strict driver in native/, and reads their traces."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness.build import ROOT, Build

HERE = Path(__file__).resolve().parent
BUILD = Build()
TRACER = BUILD / "libvramtrace.so"
MIB = 1 << 20
CONTEXT = 100 * MIB
KINDS = [
    "linear",
    "pitched",
    "managed",
    "stream_ordered",
    "virtual",
    "array",
    "graph",
    "pinned_host",
]

SCRIPT_START = """
import ctypes, sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from cuda_driver import *
"""


def cuda_headers():
    command = [ROOT / "tools/dev/setup/cuda-headers.sh", "fetch", ROOT / "build/cuda"]
    environment = {**os.environ, "VENV": sys.prefix}
    return subprocess.check_output(command, text=True, env=environment).strip()


@dataclass
class Run:
    stdout: str
    stderr: str
    trace: Path

    def __post_init__(self):
        self.notes, self.events = [], []
        if self.trace.exists():
            lines = BUILD.call("tests/print_events", self.trace).stdout
            self.notes, *self.events = map(json.loads, lines.splitlines())

    def of(self, *whats):
        return [event for event in self.events if event["what"] in whats]

    def ledger(self):
        """CUDA memory in order, device by device: bytes taken, and negative for bytes given."""
        return [e["bytes"] * (1 if e["what"] == "take" else -1) for e in self.of("take", "give")]

    def taken(self):
        return [(KINDS[event["memory"]], event["bytes"]) for event in self.of("take")]

    def text(self):
        return BUILD.text(self.trace)

    def report(self):
        return BUILD.report(self.trace)


class StrictGpu:
    def __init__(self, folder):
        self.folder = folder
        self.runs = 0
        sources = ["driver.c", "driver_kinds.c", "driver_lookup.c"]
        self.driver = self.library(
            "libcuda.so.1", *sources, f"-I{cuda_headers()}", "-pthread", version="STRICT"
        )
        (folder / "libnvidia-ml.so.1").symlink_to(self.driver)

    def compile(self, name, *arguments, compiler="gcc"):
        """Builds `name` once, from files in native/. Nothing is optimised, so frames stay."""
        output = self.folder / name
        if not output.exists():
            command = [compiler, "-D_GNU_SOURCE", "-o", output, *arguments, "-ldl"]
            subprocess.run(
                [*command, f"-Wl,-rpath-link,{self.folder}"], cwd=HERE / "native", check=True
            )
        return output

    def library(self, name, *arguments, version=None):
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}"]
        if version:
            script = self.folder / f"{name}.map"
            script.write_text(f"{version} {{ global: *; }};")
            flags.append(f"-Wl,--version-script={script}")
        return self.compile(name, *arguments, *flags)

    def runtime(self, major, *flags, name=None):
        name = name or f"libcudart.so.{major}"
        return self.library(name, "runtime.c", f"-DVERSION={major}000", *flags, version=name)

    def run(self, *command, preload=(TRACER,), **variables):
        self.runs += 1
        trace = self.folder / f"trace{self.runs}.bin"
        environment = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": str(self.folder),
            "LD_PRELOAD": " ".join(map(str, preload)),
            "PYTHONPATH": str(ROOT / "tools/gpu_check"),
            "VRAMTRACE_OUTPUT": str(trace),
            **{name: str(value) for name, value in variables.items()},
        }
        done = subprocess.run(
            list(map(str, command)),
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return Run(done.stdout, done.stderr, trace)

    def script(self, text, *arguments, **options):
        """Runs Python that has cuda_driver's names at hand."""
        path = self.folder / f"script{self.runs}.py"
        path.write_text(SCRIPT_START + textwrap.dedent(text))
        return self.run(sys.executable, "-S", path, *arguments, **options)

    def calls(self, text, route="dlsym", **options):
        """The same, with `cuda` ready and device 0's primary context current."""
        start = f"cuda = Driver({route!r})\nprimary = cuda.use_device()\n"
        return self.script(start + textwrap.dedent(text), **options)
