import pytest

from harness.build import ROOT, Build
from harness.gpu import Gpu


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """An exhaustive test is a slow one too, so that `make test` leaves it out."""
    for item in items:
        if item.get_closest_marker("exhaustive"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def build():
    """The built programs: in $VRAMTRACE_BUILD, else in build/."""
    built = Build()
    if not (built / "vramtrace").exists():
        pytest.fail(f"nothing is built in {built}: run make")
    return built


@pytest.fixture(scope="session")
def gpu(build, tmp_path_factory):
    """Runs real PyTorch on the simulated GPU. Each xdist worker has its own interpreters."""
    runner = Gpu(build, tmp_path_factory.mktemp("runs"))
    yield runner
    runner.close()


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that is not ours to ship: real GPUs' snapshots, and model configs."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder
