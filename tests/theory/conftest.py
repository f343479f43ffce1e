import json
import shlex
import sys

import pytest

from harness.build import ROOT


@pytest.fixture(scope="session")
def warm_python(gpu, tmp_path_factory):
    """For --python: runs a script in a fork of the harness's interpreter."""
    words = [sys.executable, "-S", ROOT / "tests/ship/warm_python.py", gpu._server(True)]
    path = tmp_path_factory.mktemp("python") / "python"
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def estimate(build, tmp_path):
    """`vramtrace estimate --json`, from a config's keys and flags given by their names."""

    def run(config=None, **flags):
        words = []
        if config is not None:
            path = tmp_path / "config.json"
            path.write_text(json.dumps(config))
            words += ["--model", path]
        for name, value in flags.items():
            if value is not False:
                words += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
        return json.loads(build.call("vramtrace", "estimate", "--json", *words).stdout)

    return run
