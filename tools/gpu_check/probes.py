"""Runs the probe_*.py programs, traced or bare, and reads what they and the report say."""

from __future__ import annotations

import contextlib
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# One probe that hangs must leave time for the others.
PROBE_SECONDS = 150
NOT_INHERITED = re.compile("PYTORCH_|VRAMTRACE_OUTPUT|XLA_PYTHON_CLIENT|(LOCAL_)?RANK|WORLD_SIZE")


class ProbeFailed(Exception):
    pass


class Unavailable(Exception):
    """This machine cannot run the probe, with or without the tracer."""


class OutOfTime(Exception):
    pass


@dataclass
class Result:
    said: Any  # the probe's last line, as JSON
    log: str  # its standard error
    trace: Path


class Probes:
    """A probe runs once for each name, and leaves NAME.log, and NAME.bin if traced, in `folder`."""

    def __init__(
        self, build: Path, folder: Path, python: str, simulated_gpu: str | None, seconds: float
    ) -> None:
        self.build, self.folder = build.resolve(), folder.resolve()
        self.python = os.path.abspath(shutil.which(python) or python)
        self.simulated_gpu = simulated_gpu
        self.deadline = time.monotonic() + seconds
        self.gpu: dict[str, Any] = {}
        self.finished: dict[str, subprocess.CompletedProcess[str]] = {}

    def find_gpu(self) -> dict[str, Any]:
        self.gpu = self.bare("gpu", "probe_gpu.py").said
        return self.gpu

    def _execute(self, command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        seconds = min(PROBE_SECONDS, self.deadline - time.monotonic())
        if seconds <= 0:
            raise OutOfTime("the time limit passed before this could run")
        environment = {k: v for k, v in os.environ.items() if not NOT_INHERITED.match(k)}
        with subprocess.Popen(
            [str(self.build / command[0]), *command[1:]],
            env={**environment, **variables},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                raise OutOfTime(f"stopped after {seconds:.0f} s") from None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def _run(
        self, name: str, flags: list[str], gpu: str | None, probe: tuple[str, ...], **variables: str
    ) -> Result:
        if name not in self.finished:
            command = ["vramtrace", "run", *flags, *(["--simulate", gpu] if gpu else [])]
            command += ["--", self.python, str(HERE / probe[0]), *probe[1:]]
            done = self.finished[name] = self._execute(command, **variables)
            (self.folder / f"{name}.log").write_text(done.stdout + done.stderr, encoding="utf-8")
        done = self.finished[name]
        said = [line for line in output_of(done).splitlines() if line.startswith("{")]
        if not said:
            raise ProbeFailed(f"{probe[0]} printed no result")
        return Result(json.loads(said[-1]), done.stderr, self.folder / f"{name}.bin")

    def bare(self, name: str, *probe: str, **variables: str) -> Result:
        return self._run(f"{name}-bare", ["--no-trace"], self.simulated_gpu, probe, **variables)

    def simulate(self, gpu: str, name: str, *probe: str) -> Result:
        return self._run(f"{name}-simulated", ["--no-trace"], gpu, probe)

    def trace(self, name: str, *probe: str, **variables: str) -> Result:
        """A probe that fails is run bare too, to learn whether the tracer is to blame."""
        flags = ["-o", str(self.folder / f"{name}.bin")]
        try:
            result = self._run(name, flags, self.simulated_gpu, probe, **variables)
        except ProbeFailed as traced_failure:
            try:
                self.bare(name, *probe, **variables)
            except ProbeFailed as bare_failure:
                raise Unavailable(f"{name} fails without the tracer too: {bare_failure}") from None
            raise ProbeFailed(f"{name} fails only when traced: {traced_failure}") from None
        if not result.trace.exists():
            raise ProbeFailed(f"{name} left no trace")
        return result

    def _report(self, result: Result, *flags: str) -> str:
        return output_of(self._execute(["vramtrace-report", *flags, str(result.trace)]))

    def device(self, result: Result, *flags: str) -> Any:
        """The report's figures for the device that the probe used."""
        devices = json.loads(self._report(result, "--json", *flags))["devices"]
        if not devices:
            raise ProbeFailed(f"{result.trace.name} shows no device")
        return max(devices, key=lambda device: device["allocations"])

    def whole_device(self, result: Result) -> Any:
        return self.device(result)["whole_device"]

    def attributed(self, result: Result) -> int:
        """What the report puts down to the context and to libraries, at the fullest."""
        whole = self.whole_device(result)
        return (whole["context"] or 0) + sum(owner["bytes"] for owner in whole["owners"])

    def library_peaks(self, result: Result) -> dict[str, int]:
        return {owner["name"]: owner["peak"] for owner in self.whole_device(result)["owners"]}

    def buckets_by_address(self, result: Result) -> dict[int, str]:
        rows = csv.DictReader(self._report(result, "--export", "csv").splitlines())
        return {int(row["address"], 0): row["bucket"] for row in rows}


def output_of(done: subprocess.CompletedProcess[str]) -> str:
    if not done.returncode:
        return done.stdout
    lines = [
        line for line in done.stderr.splitlines() if line and not line.startswith("vramtrace:")
    ]
    # PyTorch follows a CUDA error with lines of general advice.
    errors = [line for line in lines if re.match(r"(\[rank\d+\]: )?[\w.]*Error\b", line)]
    raise ProbeFailed(f"status {done.returncode}: {(errors or lines or ['no message'])[-1]}")
