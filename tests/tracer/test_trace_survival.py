"""The program is never harmed, and what it did before it died is never lost."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.build import ROOT
from tracer.events import count_events, read_events

ONE_WARNING = re.compile(r"vramtrace: [^\n]*Tracing is off, and the program goes on\.\n")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("signal 9", -signal.SIGKILL), ("signal 6", -signal.SIGABRT)],
)
def test_a_sudden_end_loses_nothing(build, traced, ending, status):
    traced.do(f"pairs 30000 {ending}", status=status)
    report = build.report(traced.folder / "trace.bin")
    assert (report["complete"], report["cut"]) == (False, False)
    assert report["devices"][0]["allocations"] == 30000


def test_a_thousand_kills_at_random_moments(build, traced):
    chance = random.Random(5)
    counter, trace = traced.folder / "count", traced.folder / "trace.bin"
    counts = set()
    for _ in range(1000):
        counter.write_bytes(bytes(8))
        actions = traced.actions("count-in count pairs 1 say ready pairs 1000000")
        with traced.start(actions) as process:
            process.stdout.readline()
            time.sleep(chance.uniform(0, 0.003))
            process.kill()
        finished = int.from_bytes(counter.read_bytes(), "little")
        found = count_events(build, trace)
        assert found.block_events - finished in (0, 1)
        assert not found.cut
        assert found.complete == (process.returncode == 0)
        counts.add(finished)
        trace.unlink()
    assert len(counts) > 100


def test_a_run_ten_times_the_cap_keeps_its_ends_its_peak_and_its_failure(build, traced):
    actions = "spike 1024 pairs 900000 spike 999936 pairs 900000 fail 4096 pairs 900000 spike 2048"
    traced.do(f"{actions} signal 9", status=-signal.SIGKILL, VRAMTRACE_MAX_SIZE="512KiB")
    trace = traced.folder / "trace.bin"
    assert trace.stat().st_size <= 512 << 10
    device = build.report(trace)["devices"][0]
    assert (device["allocations"], device["peak_allocated"]) == (2700003, 999936)
    landmarks = [
        (event.kind, event.bytes if event.kind != "gap" else 0)
        for event in read_events(build, trace, "alloc", "gap", "out_of_memory")
        if event.bytes != 512
    ]
    gap = ("gap", 0)
    assert landmarks == [
        *[("alloc", 1024), gap, ("alloc", 999936), gap],
        *[("out_of_memory", 4096), gap, ("alloc", 2048)],
    ]


def test_a_full_disk_ends_only_the_tracing(build, traced):
    result = traced.do("pairs 200000 say done", disk="full")
    assert result.stdout == "done\n"
    assert ONE_WARNING.fullmatch(result.stderr)
    assert "No space left" in result.stderr
    report = build.report(traced.folder / "trace.bin")
    assert not report["complete"]
    assert 20000 < report["devices"][0]["allocations"] < 200000


@pytest.mark.parametrize("blocks", [0, 1, 600])
def test_a_limit_on_file_size_ends_only_the_tracing(build, traced, blocks):
    limited = ["sh", "-c", f'ulimit -f {blocks}; exec "$@"', "-"]
    result = traced.run([*limited, *traced.actions("pairs 200000 say done")])
    assert result.stdout == "done\n"
    assert ONE_WARNING.fullmatch(result.stderr)
    if blocks == 600:
        assert count_events(build, traced.folder / "trace.bin").block_events > 40000
    else:
        assert all(count_events(build, traced.folder / name).cut for name in traced.files())


def test_a_read_only_folder_ends_only_the_tracing(traced):
    result = traced.do("pairs 10 say done", disk="read-only")
    assert (result.stdout, traced.files()) == ("done\n", [])
    assert ONE_WARNING.fullmatch(result.stderr)


def test_a_file_system_that_cannot_map_loses_nothing(build, traced):
    traced.do("pairs 20000 signal 9", status=-signal.SIGKILL, disk="cannot-map")
    assert count_events(build, traced.folder / "trace.bin").block_events == 40000


def test_cutting_the_file_under_the_program_ends_only_the_tracing(traced):
    result = traced.do("pairs 10 truncate trace.bin pairs 100000 say done")
    assert result.stdout == "done\n"
    assert ONE_WARNING.fullmatch(result.stderr)


@pytest.mark.parametrize("cause", ["bus-error own", "signal 7"])
def test_the_programs_own_bus_error_still_kills_it(traced, cause):
    assert traced.do(f"pairs 1 {cause} say survived", status=-signal.SIGBUS).stdout == ""


def test_a_closed_standard_error_raises_no_signal(traced):
    reader, writer = os.pipe()
    os.close(reader)
    command, env = traced.actions("pairs 1"), traced.environment()
    status = subprocess.call(command, cwd=traced.folder, env=env, stderr=writer)
    os.close(writer)
    assert status == 0


def test_exit_while_other_threads_allocate(build, traced):
    for _ in range(30):
        traced.do("background 1 background 2 pairs 3000 exit 3", status=3)
        found = count_events(build, traced.folder / "trace.bin")
        assert found.complete and not found.cut


@pytest.mark.parametrize(
    "script",
    [
        "echo one | tr a-z A-Z; (exit 4); echo $?; ls /proc/self/fd; exit 3",
        "git init -q r && cd r && echo x > f && git add f && git write-tree; cd ..; rm -rf r",
        "echo 'int main(){return 7;}' | cc -x c - -o p && ./p; status=$?; rm p; exit $status",
    ],
)
def test_ordinary_programs_behave_the_same_and_leave_no_file(traced, script):
    command = ["bash", "-c", script]
    env = {**traced.environment(), "LD_PRELOAD": ""}
    bare = subprocess.run(
        command, cwd=traced.folder, env=env, capture_output=True, text=True, check=False
    )
    result = traced.run(command, status=bare.returncode)
    assert (result.stdout, result.stderr, traced.files()) == (bare.stdout, bare.stderr, [])


@pytest.mark.parametrize("unwinder", ["libunwind", "libgcc"])
def test_stale_return_addresses_do_not_fool_the_stack_cache(build, traced, unwinder):
    result = traced.do("frames 5", VRAMTRACE_CHECK_STACKS=1, VRAMTRACE_UNWINDER=unwinder)
    assert "compared 8 cached stacks with unwound ones: 0 differed" in result.stderr
    events = read_events(build, traced.folder / "trace.bin", "alloc")
    assert len(events) == 10
    for event in events:
        names = [name.split(".")[0] for name in event.native]
        caller = "deep_caller" if event.bytes == 1024 else "shallow_caller"
        assert names[names.index("main") :][:3] == ["main", caller, "variable_frame"]


def test_a_thread_that_is_stuck_on_one_device_holds_up_no_other(build, traced):
    actions = traced.actions("pairs 1 background 1 wait - pairs 100000 _exit 0")
    with traced.start(actions, disk="stalls") as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            process.communicate("\n", timeout=120)
        finally:
            process.kill()
    assert build.report(traced.folder / "trace.bin")["devices"][0]["allocations"] == 100001


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
@pytest.mark.unsanitized
def test_a_program_can_be_traced_under_valgrind(build, traced):
    traced.run(["valgrind", "--tool=none", *traced.actions("pairs 10")])
    assert count_events(build, traced.folder / "trace.bin").block_events == 20


def assert_threads_and_children_are_whole(build, traced, children):
    counts = sorted(
        count_events(build, traced.folder / name).block_events for name in traced.files()
    )
    assert counts == [20] * children + [16 * 2000 * 2]


def test_sixteen_threads_allocate_while_the_process_forks(build, traced):
    traced.do("threads 40")
    assert_threads_and_children_are_whole(build, traced, 40)


def test_threads_and_forks_are_clean_under_thread_sanitizer(build, traced, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tsan")
    # The sanitizer's runtime calls dlsym() before any code of ours can run, so that hook stays out.
    sources = [
        path
        for path in (ROOT / "preload").rglob("*.[cS]")
        if path.parent.name not in ("cuda", "libc")
    ]
    compiler = ["cc", "-fsanitize=thread", "-g", "-D_GNU_SOURCE", f"-I{ROOT}", "-fPIC"]
    traced.library = folder / "libvramtrace.so"
    subprocess.run(
        [*compiler, "-shared", "-fvisibility=hidden", *sources, "-o", traced.library], check=True
    )
    program = [Path(__file__).with_name("allocate.c"), "-pie", "-o", folder / "allocate"]
    subprocess.run([*compiler, *program], check=True)
    # Older runtimes cannot cope with the address randomisation of newer kernels.
    command = ["setarch", "-R", "env", f"LD_PRELOAD={traced.library}", folder / "allocate"]
    env = {
        "PATH": os.environ["PATH"],
        "VRAMTRACE_QUIET": "1",
        "TSAN_OPTIONS": "atexit_sleep_ms=0 report_thread_leaks=0",
    }
    # GCC 12's runtime does not lock its own allocator across a fork, so about one run in forty
    # hangs in it. Only a hang is tried again: the same run without the sanitizer checks for ours.
    timed_out = -signal.SIGKILL
    for _ in range(3):
        for trace in traced.folder.glob("trace*.bin"):
            trace.unlink()
        result = subprocess.run(
            ["timeout", "--signal=KILL", "40", *command, "threads", "10"],
            cwd=traced.folder,
            env=env,
            capture_output=True,
            text=True,
            check=False,
            timeout=60,
        )
        if result.returncode != timed_out or result.stderr:
            break
    assert (result.returncode, result.stderr) == (0, "")
    assert_threads_and_children_are_whole(build, traced, 10)
