"""The Python that has TensorFlow and JAX, whose requirements are not PyTorch's."""

import fcntl
import functools
import subprocess
import sys
from pathlib import Path

from harness.build import ROOT

REQUIREMENTS = ROOT / "tools/dev/setup/requirements-xla.txt"


@functools.cache
def xla_python():
    """Its environment is large, so it is kept inside the tests' own for the next run."""
    folder, uv = Path(sys.prefix, "xla"), Path(sys.prefix, "bin/uv")
    python = folder / "bin/python"
    with REQUIREMENTS.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not python.exists():
            subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
        install = [uv, "pip", "install", "-q", "--python", python, "-r", REQUIREMENTS]
        subprocess.run(install, check=True)
    return python
