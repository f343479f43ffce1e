"""The program's descriptors and signal handlers stay its own."""

import platform
import signal
import subprocess
from pathlib import Path

import pytest

from tracer.events import count_events, read_events

OWN = b"0123456789" * 100
HANDLERS = ["signal", "sigaction", "once", "ignore", "default"]


@pytest.fixture
def own(traced):
    (traced.folder / "own").write_bytes(OWN)
    return traced.folder / "own"


def untraced(traced, actions):
    """With a library that stands for the tracer, and does nothing."""
    (traced.folder / "idle.c").write_text(
        'void idle(void) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");'
        "void idle(void) {}"
    )
    subprocess.run(["cc", "-shared", "idle.c", "-o", "idle.so"], cwd=traced.folder, check=True)
    return subprocess.run(
        traced.actions(actions),
        cwd=traced.folder,
        env={"LD_PRELOAD": "./idle.so", "PROGRAM": "/bin/sh"},
        capture_output=True,
        text=True,
        check=False,
    )


def assert_same_as_untraced(traced, actions, **options):
    bare = untraced(traced, actions)
    result = traced.do(actions, status=bare.returncode, PROGRAM="/bin/sh", **options)
    assert result.stdout == bare.stdout


@pytest.mark.parametrize("disk", [None, "cannot-map"])
def test_the_program_sees_no_descriptor_or_handler_of_ours(traced, disk):
    assert_same_as_untraced(traced, "pairs 1 frames 2 list -", disk=disk)


@pytest.mark.parametrize("unwinder", ["libunwind", "libgcc"])
def test_tracing_goes_on_when_a_file_takes_every_number(build, traced, own, unwinder):
    actions = "pairs 1 replace-descriptors own frames 2 pairs 100000 check-descriptors -"
    assert traced.do(actions, VRAMTRACE_UNWINDER=unwinder, VRAMTRACE_QUIET=1).stderr == ""
    assert own.read_bytes() == OWN
    found = count_events(build, traced.folder / "trace.bin")
    assert (found.complete, found.block_events) == (True, 2 * 100005)


@pytest.mark.parametrize(("disk", "pairs"), [(None, 30000), ("cannot-map", 200)])
def test_another_thread_may_replace_descriptors_all_the_time(build, traced, own, disk, pairs):
    for _ in range(3):
        traced.do(f"keep-replacing-descriptors own frames 1 pairs {pairs}", disk=disk)
        assert own.read_bytes() == OWN
        found = count_events(build, traced.folder / "trace.bin")
        assert (found.complete, found.block_events) == (True, 2 * (pairs + 2))
    assert "main" in read_events(build, traced.folder / "trace.bin", "alloc")[0].native


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libgcc unwinds there")
def test_libunwind_is_loaded_with_no_descriptor_of_the_programs(traced, own):
    actions = traced.actions("replace-descriptors own frames 1 say ready wait -")
    with traced.start(["prlimit", "--nofile=300", *actions]) as process:
        assert process.stdout.readline() == "ready\n"
        assert "libunwind.so" in Path(f"/proc/{process.pid}/maps").read_text()


@pytest.mark.parametrize("before", ["", "pairs 1"])
def test_a_file_in_place_of_standard_error_is_not_written_to(traced, own, before):
    traced.do(f"{before} replace-stderr own pairs 1")
    traced.do(f"{before} replace-stderr own pairs 200000", disk="full")
    assert own.read_bytes() == OWN


def test_a_renamed_trace_is_followed(build, traced):
    traced.do("pairs 1 rename moved.bin pairs 100000")
    found = count_events(build, traced.folder / "moved.bin")
    assert (traced.files(), found.complete, found.block_events) == (["moved.bin"], True, 200002)


@pytest.mark.parametrize("how", HANDLERS)
def test_a_later_handler_does_not_defeat_the_repair(traced, how):
    result = traced.do(f"pairs 1 handle-bus-error {how} truncate trace.bin pairs 1 say done")
    assert result.stdout == "done\n"
    assert "cut short" in result.stderr


@pytest.mark.parametrize("how", HANDLERS)
@pytest.mark.parametrize("order", ["pairs 1 handle-bus-error {}", "handle-bus-error {} pairs 1"])
def test_the_programs_handler_works_as_it_was_set(traced, order, how):
    actions = "list - say one signal 7 list - say two signal 7 say three"
    assert_same_as_untraced(traced, f"{order.format(how)} {actions}")


def test_a_fault_kills_though_the_signal_is_ignored(traced):
    traced.do("pairs 1 handle-bus-error ignore bus-error own", status=-signal.SIGBUS)


def test_a_vfork_child_does_not_change_its_parents_handler(traced):
    actions = "pairs 1 handle-bus-error signal vfork execv signal 7 truncate trace.bin pairs 1"
    assert traced.do(actions, PROGRAM="/bin/sh").stdout == "word\ncaught\n"


def test_faulthandler_may_be_enabled_late(gpu):
    run = gpu.run("""
        import faulthandler, os, torch
        torch.empty(1, device="cuda")
        faulthandler.enable()
        os.truncate("trace.bin", 0)
        torch.empty(1, device="cuda")
        print("done")
    """)
    assert run.stdout == "done\n"
    assert "cut short" in run.stderr and "Fatal" not in run.stderr
