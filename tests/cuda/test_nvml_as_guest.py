"""NVML, which the tracer loads, takes nothing that is the program's."""

import pytest
from strict_gpu import MIB


@pytest.fixture
def libraries(strict, tmp_path):
    nvml = strict.library("nvml_with_descriptor.so", "nvml_with_descriptor.c", "-pthread")
    (tmp_path / "libnvidia-ml.so.1").symlink_to(nvml)
    return f"{tmp_path}:{strict.folder}"


def test_it_is_not_asked_once_its_descriptor_is_the_programs(strict, libraries, tmp_path):
    script = f"""
        import os
        cuda.make("cuMemAlloc_v2", MIB)
        assert os.readlink("/proc/self/fd/3") == "/dev/null"
        os.dup2(os.open("{tmp_path}/own", os.O_WRONLY | os.O_CREAT), 3)
        for _ in range(8):
            cuda.make("cuMemAlloc_v2", MIB)
    """
    assert strict.calls(script, LD_LIBRARY_PATH=libraries).ledger() == [MIB] * 9
    assert (tmp_path / "own").read_bytes() == b""


def test_its_thread_takes_no_signal_that_the_program_waits_for(strict, libraries):
    script = """
        import os, signal
        cuda.make("cuMemAlloc_v2", MIB)
        assert len(os.listdir("/proc/self/task")) > 1
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)
        print(signal.sigwait([signal.SIGTERM]).name)
    """
    assert strict.calls(script, LD_LIBRARY_PATH=libraries).stdout == "SIGTERM\n"
