"""Runs scripts and commands on the simulated GPU, each in a folder of its own."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from harness.build import Build
from harness.interpreter import LEAK_NOTICE, ForkedScript, start_server

TIMEOUT = 600
QUIET_AND_OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "USE_HUB_KERNELS": "0",
}
# A developer's own settings would change what the tests measure.
NOT_INHERITED = re.compile("VRAMTRACE_|PYTORCH_|CUDA_VISIBLE_DEVICES$")
# These are read while the interpreter starts or PyTorch loads, so a fork would miss them.
READ_AT_START = re.compile("LD_|PYTHON(?!PATH=)|TORCH(?!ELASTIC)|OMP_|.*ALLOC_CONF=.*backend:")


@dataclass
class Run:
    """A finished command. The report's methods take its flags, and read the run's traces."""

    build: Build
    folder: Path  # the working folder
    status: int  # minus the signal, if one killed it
    stdout: str
    stderr: str

    @property
    def json(self):
        """The last line of standard output, parsed."""
        return json.loads(self.stdout.splitlines()[-1])

    @property
    def traces(self):
        return sorted(self.folder.glob("trace*.bin"))

    @property
    def trace(self):
        assert len(self.traces) == 1, f"traces: {self.traces}\n{self.stderr}"
        return self.traces[0]

    def report(self, *flags):
        return self.build.report(*flags, *self.traces)

    def text(self, *flags):
        return self.build.text(*flags, *self.traces)

    def export(self, kind, *flags):
        return self.build.export(kind, *flags, *self.traces)

    def csv(self, *flags):
        return self.build.csv(*flags, *self.traces)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def process_group(command, environment, cwd, streams):
    stdin, stdout, stderr = streams
    process = subprocess.Popen(
        command,
        env=environment,
        cwd=cwd,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Gpu:
    """Every method takes these options:

    model, memory, gpus  as --simulate, --memory and --gpus
    world_size           as --world-size
    routing              as --routing
    trace                false for --no-trace
    alloc_conf           the value of PYTORCH_CUDA_ALLOC_CONF
    env                  more environment variables

    Those that run something also take `cwd`, `timeout`, and `check`, which asserts status 0.
    """

    def __init__(self, build, scratch):
        self.build = build
        self.scratch = scratch
        self.servers = {}
        # A socket's path must be short, and pytest's folders need not be.
        self.sockets = tempfile.TemporaryDirectory(prefix="vramtrace-", dir="/tmp")

    def close(self):
        for server in self.servers.values():
            server.communicate()
        self.sockets.cleanup()

    def environment(
        self,
        *,
        model="a100-80gb",
        memory=None,
        gpus=None,
        world_size=None,
        routing=None,
        trace=True,
        alloc_conf=None,
        env=None,
    ):
        """The environment that `vramtrace run` gives its command, for a test's own Popen."""
        flags = ["--simulate", model]
        flags += ["--memory", memory] if memory else []
        flags += ["--gpus", gpus] if gpus else []
        flags += ["--world-size", world_size] if world_size else []
        flags += ["--routing", routing] if routing else []
        flags += [] if trace else ["--no-trace"]
        base = {name: value for name, value in os.environ.items() if not NOT_INHERITED.match(name)}
        base.update(QUIET_AND_OFFLINE)
        base.update({"PYTORCH_CUDA_ALLOC_CONF": alloc_conf} if alloc_conf else {})
        base.update({name: str(value) for name, value in (env or {}).items()})
        listing = self.build.call("vramtrace", "run", *flags, "--", "env", "-0", env=base).stdout
        return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)

    def command(self, command, **options):
        """Runs any command in a new process."""
        return self._run_all(command, [{}], warm=False, **options)[0]

    def run(self, script, *arguments, fresh=False, **options):
        """Runs a Python script: a path, or source text, which becomes train.py.

        It runs in a fork of a warm interpreter, unless `fresh` or its environment rules that out.
        A fork has the warm interpreter's /proc/self/cmdline, and PyTorch already imported.
        """
        return self._run_script(script, arguments, [{}], fresh, options)[0]

    def run_ranks(self, script, count, *arguments, fresh=False, **options):
        """Runs `count` ranks as torchrun would, in one folder, and gives a Run for each."""
        job = {"WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
        job.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port(), GLOO_SOCKET_IFNAME="lo")
        ranks = [{**job, "RANK": rank, "LOCAL_RANK": rank} for rank in range(count)]
        return self._run_script(script, arguments, ranks, fresh, {"gpus": count, **options})

    def _run_script(self, script, arguments, ranks, fresh, options):
        options["cwd"] = options.get("cwd") or tempfile.mkdtemp(dir=self.scratch)
        if isinstance(script, str) and not script.endswith(".py"):
            source, script = script, Path(options["cwd"], "train.py")
            script.write_text(textwrap.dedent(source).lstrip("\n"))
        settings = {"ALLOC_CONF": options.get("alloc_conf"), **(options.get("env") or {})}
        fresh = fresh or any(READ_AT_START.match(f"{k}={v}") for k, v in settings.items())
        command = [sys.executable, Path(script).absolute(), *arguments]
        return self._run_all(command, ranks, warm=not fresh, **options)

    def _server(self, trace):
        address = Path(self.sockets.name, "traced" if trace else "bare")
        if trace not in self.servers:
            with address.with_suffix(".log").open("w") as log:
                environment = self.environment(trace=trace)
                self.servers[trace] = start_server(address, environment, log, tied=True)
        return address

    def _run_all(self, command, ranks, *, warm, cwd=None, timeout=TIMEOUT, check=True, **options):
        command = [str(word) for word in command]
        folder = Path(cwd or tempfile.mkdtemp(dir=self.scratch))
        shared = self.environment(**options)
        with contextlib.ExitStack() as stack:
            started = []
            for rank in ranks:
                environment = {**shared, **{name: str(value) for name, value in rank.items()}}
                files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
                streams = [file.fileno() for file in files]
                if warm:
                    address = self._server(options.get("trace", True))
                    process = ForkedScript(address, command[1:], environment, folder, streams)
                else:
                    process = process_group(command, environment, folder, streams)
                started.append((stack.enter_context(process), files[1:]))
            return [self._finish(folder, *each, timeout, check) for each in started]

    def _finish(self, folder, process, outputs, timeout, check):
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        stdout, stderr = (
            os.pread(file.fileno(), 1 << 26, 0).decode(errors="replace") for file in outputs
        )
        stderr = LEAK_NOTICE.sub("", stderr)
        assert status is not None, f"still running after {timeout} s:\n{stdout}\n{stderr}"
        assert not check or status == 0, f"exited with {status}:\n{stdout}\n{stderr}"
        return Run(self.build, folder, status, stdout, stderr)
