"""Runs a job once for each case, in a fork and a folder of its own, to pay the imports once.

Usage: each.py JOB.py "ARGUMENT..."...
"""

import importlib
import os
import runpy
import sys
from pathlib import Path

job, *cases = sys.argv[1:]
for module in {"keras_job.py": ["keras"], "jax_job.py": ["flax.linen", "optax"]}[Path(job).name]:
    importlib.import_module(module)
for case in cases:
    child = os.fork()
    if not child:
        folder = Path(case.replace(" ", "-")).absolute()
        folder.mkdir(exist_ok=True)
        os.environ["VRAMTRACE_OUTPUT"] = str(folder / "trace.bin")
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(
                os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), descriptor
            )
        sys.argv = [job, *case.split()]
        runpy.run_path(job, run_name="__main__")
        sys.stdout.flush()
        os._exit(0)
    print(case, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
