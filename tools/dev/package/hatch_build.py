"""Builds the C programs for the wheel. It holds what `make install` does, and no Python."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        """CUDA's headers, unless a toolkit has them."""
        setup = Path(self.root, "tools/dev/setup")
        find = ["bash", str(setup / "cuda-headers.sh"), "find"]
        if subprocess.run(find, stdout=subprocess.DEVNULL, check=False).returncode == 0:
            return []
        lines = (setup / "requirements-headers.txt").read_text().splitlines()
        return [line for line in lines if not line.startswith("#")]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("vramtrace runs on Linux only.")
        self.scratch = tempfile.TemporaryDirectory()
        prefix = Path(self.scratch.name, "prefix")
        self.make_install(prefix)

        platform = sysconfig.get_platform().replace("-", "_")
        build_data["tag"] = "py3-none-" + os.environ.get("WHEEL_PLATFORM", platform)
        build_data["pure_python"] = False
        for path in filter(Path.is_file, prefix.rglob("*")):
            if path.parent == prefix / "bin":
                build_data["shared_scripts"][str(path)] = path.name
            else:
                build_data["shared_data"][str(path)] = str(path.relative_to(prefix))

    def make_install(self, prefix: Path) -> None:
        if not shutil.which("make"):
            # This names the other packages that are missing too.
            check = ["bash", "tools/dev/setup/packages.sh", "check", "build"]
            sys.exit(subprocess.run(check, cwd=self.root, check=False).returncode)
        command = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "install", "PREFIX="]
        command += [f"DESTDIR={prefix}", f"BUILD={self.scratch.name}/build", "WERROR="]
        for folder in sys.path:
            headers = Path(folder, "nvidia/cu13/include")
            if (headers / "cuda.h").exists():
                command.append(f"CUDA_INCLUDE={headers}")
                break
        environment = {"CFLAGS": "-O2", **os.environ, "MAKEFLAGS": ""}
        if subprocess.run(command, cwd=self.root, env=environment, check=False).returncode != 0:
            sys.exit("vramtrace could not be built, for the reason above.")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
