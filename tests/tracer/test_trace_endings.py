"""The header tells how the run ended, from the moment that this is known."""

import signal
import struct

import pytest

from tracer.events import count_events

RUNNING, EXITED, ABANDONED = range(3)
EXECS = ["execl", "execlp", "execle", "execv", "execvp", "execve", "execvpe", "fexecve"]


def ending(traced, name="trace.bin"):
    """The header's state and exit status."""
    state, _, status = struct.unpack_from("<IQi", (traced.folder / name).read_bytes(), 44)
    return state, status


def assert_whole(build, traced, pairs):
    found = count_events(build, traced.folder / "trace.bin")
    assert (found.complete, found.cut, found.block_events) == (True, False, 2 * pairs)


@pytest.mark.parametrize("disk", [None, "cannot-map"])
@pytest.mark.parametrize("how", ["_exit", "_Exit", "quick_exit"])
def test_leaving_without_destructors_is_in_order(build, traced, how, disk):
    traced.do(f"pairs 3000 {how} 3", status=3, disk=disk)
    assert ending(traced) == (EXITED, 3)
    assert_whole(build, traced, 3000)


@pytest.mark.parametrize("how", EXECS)
def test_exec_is_in_order(build, traced, how):
    result = traced.do(f"pairs 30000 exec {how}", PROGRAM="/bin/sh", WHO="inherited")
    assert result.stdout == ("word given\n" if how.endswith("e") else "word inherited\n")
    assert ending(traced) == (EXITED, -1)
    assert_whole(build, traced, 30000)


def test_the_run_goes_on_after_a_failed_exec(build, traced):
    traced.do("pairs 1 exec execv pairs 1 signal 9", status=-signal.SIGKILL, PROGRAM="./absent")
    assert ending(traced) == (RUNNING, -1)
    assert count_events(build, traced.folder / "trace.bin").block_events == 4


@pytest.mark.parametrize("how", ["_exit", "execv"])
def test_a_vfork_child_does_not_end_its_parents_run(traced, how):
    traced.do(f"pairs 1 vfork {how} signal 9", status=-signal.SIGKILL, PROGRAM="/bin/sh")
    assert ending(traced) == (RUNNING, -1)


@pytest.mark.parametrize("disk", [None, "cannot-map"])
def test_a_signal_handler_may_leave_from_within_the_tracer(traced, disk):
    actions = traced.actions("leave-on 15 background 1 pairs 1 say ready pairs 1000000000")
    for _ in range(20):
        with traced.start(actions, disk=disk) as process:
            try:
                process.stdout.readline()
                process.terminate()
                assert process.wait(timeout=60) == signal.SIGTERM
            finally:
                process.kill()
        assert ending(traced) == (EXITED, signal.SIGTERM)


@pytest.mark.parametrize("how", ["_exit 0", "exec execv"])
def test_reruns_that_end_so_do_not_pile_up(traced, how):
    for _ in range(4):
        traced.do(f"pairs 1 {how}", PROGRAM="/bin/sh")
    assert traced.files() == ["trace.bin", "trace.bin.old"]


def test_giving_up_shows_at_once_and_outlasts_a_kill(build, traced):
    with traced.start(traced.actions("pairs 200000 say ready wait -"), disk="full") as process:
        process.stdout.readline()
        while_running = ending(traced)
        process.kill()
    assert while_running == ending(traced) == (ABANDONED, -1)
    assert not count_events(build, traced.folder / "trace.bin").cut


@pytest.mark.parametrize(("then", "status"), [("_exit 3", 3), ("exit 3", 3), ("exec execv", -1)])
def test_no_ending_hides_that_the_tracer_gave_up(traced, then, status):
    traced.do(f"pairs 200000 {then}", status=max(status, 0), disk="full", PROGRAM="/bin/sh")
    assert ending(traced) == (ABANDONED, status)


def test_giving_up_shows_in_a_file_that_can_no_longer_be_opened(traced):
    with traced.start(traced.actions("pairs 1 say ready wait - pairs 100000")) as process:
        process.stdout.readline()
        (traced.folder / "other").hardlink_to(traced.folder / "trace.bin")
        (traced.folder / "trace.bin").unlink()
        assert "Tracing is off" in process.communicate("\n")[1]
    assert ending(traced, "other")[0] == ABANDONED
