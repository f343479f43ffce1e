"""Each way to install ends in the main job, away from the checkout."""

import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from harness.build import ROOT

pytestmark = pytest.mark.unsanitized

# Takes GPU memory with no PyTorch, for the checks in which only the installed files matter.
ALLOCATE = ROOT / "tools/launcher/doctor/sample.py"
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("MAKE", "MFLAGS", "VRAMTRACE_", "LD_"))
}


def call(*command, cwd=ROOT, check=True, **variables):
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**CLEAN, **{name: str(value) for name, value in variables.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert not check or result.returncode == 0, result.stdout
    return result


def assert_does_the_job(prefix, folder, *, with_pytorch):
    script = [ROOT / "examples/train_mlp.py"] if with_pytorch else ["-S", ALLOCATE]
    simulate = ["run", "--simulate", "a100-80gb"]
    call(prefix / "bin/vramtrace", *simulate, "--", sys.executable, *script, cwd=folder)
    report = call(prefix / "bin/vramtrace-report", "trace.bin", cwd=folder).stdout
    assert ("train_mlp.py:" if with_pytorch else "sample.py:") in report
    tracer = call(prefix / "bin/vramtrace", "doctor", "--library").stdout
    assert tracer == f"{prefix}/lib/libvramtrace.so\n"


def new_environment(folder):
    venv.create(folder, with_pip=True)
    return folder


@pytest.fixture(scope="module")
def staged(build, tmp_path_factory):
    """With a space in its name, as a user's own folders may have."""
    folder = tmp_path_factory.mktemp("install") / "staged files"
    call("make", "install", f"DESTDIR={folder}", "PREFIX=/opt/v")
    return folder / "opt/v"


def test_installed_files_work_where_they_are(staged, tmp_path):
    assert_does_the_job(staged, tmp_path, with_pytorch=False)
    assert (staged / "share/man/man1/vramtrace-report.1").exists()
    assert [path.name for path in (staged / "lib").glob("*.so*")] == ["libvramtrace.so"]


def test_the_tracer_preloads_by_its_bare_name(staged, tmp_path):
    gpu = [staged / "bin/vramtrace", "run", "--simulate", "t4", "--no-trace", "--"]
    job = ["env", "LD_PRELOAD=libvramtrace.so", sys.executable, "-S", ALLOCATE]
    call(*gpu, *job, cwd=tmp_path, LD_LIBRARY_PATH=staged / "lib")
    assert (tmp_path / "trace.bin").exists()


def test_uninstall_removes_all_that_install_put(tmp_path):
    call("make", "install", f"DESTDIR={tmp_path}")
    call("make", "uninstall", f"DESTDIR={tmp_path}")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


def test_a_folder_that_the_loader_does_not_search_gets_a_hint(staged):
    check = [ROOT / "tools/dev/package/check-preload.sh", staged / "lib"]
    assert "export LD_LIBRARY_PATH=" in call(*check).stdout
    assert call(*check, LD_LIBRARY_PATH=staged / "lib").stdout == ""


def test_built_files_need_only_the_c_library(staged):
    own = {path.name for path in (staged / "lib/vramtrace").iterdir()}
    system = ("libc.", "libm.", "libdl.", "libpthread.", "librt.", "libgcc_s.", "ld-linux")
    for path in [*staged.glob("bin/*"), *staged.glob("lib/**/*.so*")]:
        lines = call("objdump", "-p", path).stdout.splitlines()
        needed = {line.split()[1] for line in lines if "NEEDED" in line}
        assert {name for name in needed - own if not name.startswith(system)} == set(), path


def test_make_names_the_packages_that_are_missing(tmp_path):
    hiding = tmp_path / "cc"
    hiding.write_text(
        '#!/bin/sh\ncase "$*" in *jansson* | *iberty*) exit 1 ;; esac\nexec cc "$@"\n'
    )
    hiding.chmod(0o755)
    result = call("make", f"BUILD={tmp_path}/build", f"CC={hiding}", check=False)
    assert result.returncode != 0
    assert "apt-get install libjansson-dev libiberty-dev\n" in result.stdout
    assert not list(tmp_path.rglob("*.o"))


def test_every_requirement_has_a_version():
    def names(path):
        lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
        return {line.split("==")[0].lower().replace("_", "-") for line in lines}

    setup = ROOT / "tools/dev/setup"
    for path in setup.glob("requirements-*.txt"):
        pinned = {line.split("==")[0] for line in path.read_text().splitlines() if "==" in line}
        assert names(path) - pinned <= names(setup / "constraints.txt")


@pytest.mark.exhaustive
def test_pip_builds_from_a_git_url_without_a_cuda_toolkit(tmp_path):
    repository = tmp_path / "repository"
    ignored = shutil.ignore_patterns(".git", ".venv", "build", "dist", ".*_cache")
    shutil.copytree(ROOT, repository, ignore=ignored)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        call("git", *words, cwd=repository)
    prefix = new_environment(tmp_path / "environment")
    install = [prefix / "bin/pip", "install", f"git+file://{repository}"]
    call(*install, cwd=tmp_path, CUDA_HOME=tmp_path / "no toolkit")
    shutil.rmtree(repository)
    assert_does_the_job(prefix, tmp_path, with_pytorch=True)


@pytest.mark.slow
def test_the_wheel_runs_on_glibc_2_28(tmp_path):
    if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        pytest.skip("the wheel's glibc comes from conda-forge, and there is no conda here")
    wheel = Path(call("make", "-s", "wheel", f"DIST={tmp_path}").stdout.splitlines()[-1])
    assert wheel.name.endswith(f"-py3-none-manylinux_2_28_{platform.machine()}.whl")
    prefix = new_environment(tmp_path / "environment")
    call(prefix / "bin/pip", "install", "--no-index", wheel, cwd=tmp_path)
    assert_does_the_job(prefix, tmp_path, with_pytorch=True)

    old = next(ROOT.glob("build/glibc-2.28/*/sysroot/lib64"))
    loader = [old / "ld-2.28.so", "--library-path", old]
    report = [prefix / "bin/vramtrace-report", "--json", "trace.bin"]
    assert call(*loader, *report, cwd=tmp_path).stdout == call(*report, cwd=tmp_path).stdout
