"""Stacks and shapes past the room that the definitions have, and stacks that are too deep."""

import pytest

from tracer.events import read_events
from views.programs import line_of

CAP = 1 << 20
CUT_MARK = "(stack cut)"

PROGRAM = """
    import random, sys
    import torch

    def new(*size):
        return torch.empty(*size, dtype=torch.uint8, device="cuda")

    def shapes(count):
        return [new(random.randrange(1, 9999), *[1] * 60) for _ in range(count)]

    def branch(depth):
        if not depth:
            return new(1)
        if random.random() < 0.5:
            return branch(depth - 1)
        return branch(depth - 1)

    def stacks(count):
        return [branch(30) for _ in range(count // 3)]

    def frames(count):
        names = (f"<{random.random()}>".ljust(200) for _ in range(count // 6))
        return [eval(compile("new(1)", name, "eval")) for name in names]

    def churn(rounds):
        for _ in range(rounds):
            globals()[sys.argv[1]](60)

    def grow(rows):
        return torch.ones(rows, 1 << 20, dtype=torch.uint8, device="cuda")

    churn(100)
    weights = torch.zeros(3, 1 << 24, device="cuda")
    hoard = globals()[sys.argv[1]](int(sys.argv[2]))
    for rows in range(100, 300):
        grow(rows)
        churn(1)
    try:
        torch.full((5, 1 << 30), 1.0, device="cuda")
    except torch.OutOfMemoryError:
        churn(100)
"""


def run_program(gpu, kind, hoard):
    run = gpu.run(PROGRAM, kind, hoard, memory="8GiB", env={"VRAMTRACE_MAX_SIZE": str(CAP)})
    assert run.trace.stat().st_size <= CAP
    report = run.report()
    assert report["complete"]
    return run, report


def assert_landmarks_are_whole(build, run):
    events = read_events(build, run.trace, "alloc", "gap", "out_of_memory")
    for size, fragment, dims in (
        (3 << 26, "torch.zeros", [3, 1 << 24]),
        (299 << 20, "torch.ones", [299, 1 << 20]),
        (5 << 32, "torch.full", [5, 1 << 30]),
    ):
        (event,) = (
            each for each in events if size <= each.bytes <= size + (1 << 20) and each.dims == dims
        )
        assert event.python[-1].line == line_of(PROGRAM, fragment)
        assert any("at::_ops::" in name for name in event.native)
        assert CUT_MARK not in [frame.function for frame in event.frames]
    return events


@pytest.mark.parametrize("kind", ["shapes", "stacks", "frames"])
def test_peaks_and_failures_keep_their_stack_and_shape(build, gpu, kind):
    run, report = run_program(gpu, kind, 0)
    events = assert_landmarks_are_whole(build, run)
    assert any(event.kind == "gap" for event in events)
    assert all(event.dims for event in events if event.kind == "alloc")
    assert not report["run"]["notes"]


def test_small_blocks_give_way_and_are_marked(build, gpu):
    run, report = run_program(gpu, "stacks", 6000)
    events = assert_landmarks_are_whole(build, run)
    small = {
        event.python[-1].function
        for event in events
        if event.kind == "alloc" and event.bytes == 512
    }
    assert small == {"new", CUT_MARK}
    assert CUT_MARK in report["run"]["notes"][0]


def test_a_stack_that_is_too_deep_is_marked_and_blames_no_line(build, gpu):
    script = """
        import sys, torch
        sys.setrecursionlimit(2000)
        library = "def dive(n): return dive(n - 1) if n else torch.empty(1 << 20, device='cuda')"
        exec(compile(library, "/site-packages/library.py", "exec"))
        kept = dive(1100)
    """
    run = gpu.run(script)
    (event,) = read_events(build, run.trace, "alloc")
    assert [frame.function for frame in event.python] == [CUT_MARK, *["dive"] * 1024]
    assert CUT_MARK in run.text()


def test_endless_failures_do_not_fill_the_cap(build, traced):
    traced.do("pairs 1 failures 200000 fail 4096", VRAMTRACE_MAX_SIZE="256KiB")
    trace = traced.folder / "trace.bin"
    assert build.report(trace)["complete"]
    assert read_events(build, trace, "out_of_memory")[-1].bytes == 4096
