from pathlib import Path

import pytest

from harness.gpu import Run
from harness.xla import xla_python

HERE = Path(__file__).parent
NO_AUTOTUNING = {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}


@pytest.fixture(scope="session")
def run_cases(gpu):
    """Runs a job once for each case, on a GPU of 2 GiB, and gives a Run for each."""

    def run(job, *cases, env=NO_AUTOTUNING, **options):
        command = [xla_python(), HERE / "each.py", HERE / job, *cases]
        done = gpu.command(command, memory="2GiB", env=env, timeout=1800, **options)
        runs = {}
        for case, line in zip(cases, done.stdout.splitlines(), strict=True):
            folder = done.folder / case.replace(" ", "-")
            outputs = [(folder / name).read_text() for name in ("stdout", "stderr")]
            runs[case] = Run(gpu.build, folder, int(line.split()[-1]), *outputs)
            assert runs[case].status == ("huge" in case), runs[case].stderr
        return runs

    return run
