"""What the report says of a run that goes on, whose tracer gave up, or that shares its folder."""

import fcntl
import os
import struct

import pytest

START_IN_HEADER = 16
STATE_IN_HEADER = 44
ABANDONED = 2
MIB = 1 << 20


@pytest.fixture
def call(build):
    return lambda *flags: build.call("vramtrace-report", *flags, check=False)


@pytest.fixture
def launch(traced):
    """One command that starts these ranks."""

    def run(ranks, world_size, actions="pairs 1", **variables):
        command = " ".join(map(str, traced.actions(actions)))
        script = "".join(f"RANK={rank} {command}; " for rank in ranks) + ":"
        traced.run(["sh", "-c", script], WORLD_SIZE=world_size, **variables)

    return run


def patch(path, offset, form, change):
    data = bytearray(path.read_bytes())
    struct.pack_into(form, data, offset, change(*struct.unpack_from(form, data, offset)))
    path.write_bytes(data)


def latest_and_left(build, folder):
    report = build.report(folder)
    traces = [device["trace"] for device in report["devices"]], report.get("leftovers", [])
    return [[os.path.basename(path).removesuffix(".bin") for path in paths] for paths in traces]


def test_a_rerun_with_fewer_ranks_is_reported_alone(build, call, launch, tmp_path):
    launch(range(4), 4, f"pairs 1 fail {MIB}")
    launch(range(2), 2)
    left = ["trace.rank2", "trace.rank3"]
    assert latest_and_left(build, tmp_path) == [["trace.rank0", "trace.rank1"], left]
    for view in ([], ["--follow"], ["--rank", 0], ["--export", "csv"], ["--diff", tmp_path]):
        result = call(*view, tmp_path)
        assert "LEFT OVER trace.rank2.bin, trace.rank3.bin" in result.stdout + result.stderr
        assert "OUT OF MEMORY" not in result.stdout.upper()
    named = build.report(*tmp_path.glob("*.bin"), tmp_path)
    assert (len(named["devices"]), "leftovers" in named) == (4, False)


def test_hosts_make_one_job_until_a_rerun_lacks_one(build, launch, tmp_path):
    names = [f"trace.rank{rank}" for rank in range(4)]
    for _ in range(2):
        launch([0, 1], 4)
        launch([2, 3], 4)
        assert latest_and_left(build, tmp_path) == [names, []]
    (start,) = struct.unpack_from(
        "<Q", (tmp_path / "trace.rank0.bin").read_bytes(), START_IN_HEADER
    )
    for name in names[2:]:
        patch(tmp_path / f"{name}.bin", START_IN_HEADER, "<Q", lambda _: start)
    launch([0, 1], 4)
    assert latest_and_left(build, tmp_path) == [names[:2], names[2:]]
    assert build.report(tmp_path)["job"]["missing_ranks"] == [2, 3]


def test_a_rank_that_a_rerun_lacks_is_missing(build, launch, tmp_path):
    launch(range(3), 3)
    launch(range(2), 3)
    assert latest_and_left(build, tmp_path)[1] == ["trace.rank2"]


def test_the_same_ranks_under_other_names_are_another_job(build, launch, tmp_path):
    launch(range(2), 2, VRAMTRACE_OUTPUT="b%r.bin")
    launch(range(2), 2, VRAMTRACE_OUTPUT="a%r.bin")
    assert latest_and_left(build, tmp_path) == [["a0", "a1"], ["b0", "b1"]]


def test_a_rank_of_yesterday_is_left_over(build, launch, tmp_path):
    launch([0], 2)
    launch([1], 2)
    patch(tmp_path / "trace.rank1.bin", START_IN_HEADER, "<Q", lambda start: start - 10**14)
    assert latest_and_left(build, tmp_path) == [["trace.rank0"], ["trace.rank1"]]


def test_without_ranks_a_job_is_what_ran_together(build, traced, tmp_path):
    traced.do("pairs 1", VRAMTRACE_OUTPUT="earlier.bin")
    with traced.start(traced.actions("pairs 1 say ready wait 0 pairs 1")) as server:
        server.stdout.readline()
        traced.do("pairs 1", VRAMTRACE_OUTPUT="client.bin")
        assert latest_and_left(build, tmp_path) == [["client", "trace"], ["earlier"]]
        report = build.report(tmp_path)
        assert (report["running"], report["job"]["first_failure"]) == (True, None)
        server.communicate()
    assert latest_and_left(build, tmp_path) == [["client", "trace"], ["earlier"]]


def test_a_tracer_that_gave_up_leaves_the_budget_undecided(build, call, gpu):
    script = """
        import torch
        small = [torch.empty(1, device="cuda") for _ in range(60_000)]
        large = torch.empty(8 << 30, dtype=torch.uint8, device="cuda")
    """
    run = gpu.run(script, env={"VRAMTRACE_MAX_SIZE": "256KiB"})
    result = call("--fail-above", "1GiB", run.trace)
    assert result.returncode == 2
    assert "the peak is unknown" in result.stderr
    assert "TRACER GAVE UP" in result.stdout
    assert "killed" not in result.stdout
    assert call("--fail-above", "1MiB", run.trace).returncode == 1
    report = build.report(run.trace)
    assert (report["gave_up"], report["complete"], report["cut"]) == (True, False, False)


def test_a_rank_whose_tracer_gave_up_has_not_failed(build, call, launch, tmp_path):
    launch(range(2), 2)
    path = tmp_path / "trace.rank1.bin"
    patch(path, STATE_IN_HEADER, "<I", lambda _: ABANDONED)
    job = build.report(tmp_path)["job"]
    assert (job["gave_up"], job["first_failure"]) == ([str(path)], None)
    assert "TRACER GAVE UP trace.rank1.bin" in build.text(tmp_path)
    assert "TRACER GAVE UP" in call("--export", "csv", tmp_path).stderr
    assert call("--fail-above", "1GiB", tmp_path).returncode == 2
    assert call("--fail-above", "1GiB", "--rank", 0, tmp_path).returncode == 0


@pytest.mark.parametrize("disk", [None, "cannot-map"])
def test_a_running_job_is_never_cut_while_its_chunks_are_reused(build, traced, disk):
    actions = traced.actions(f"spike {MIB} background 0 background 1 say ready wait 0")
    with traced.start(actions, VRAMTRACE_MAX_SIZE="1MiB", disk=disk) as job:
        job.stdout.readline()
        for _ in range(15):
            report = build.report(traced.folder / "trace.bin")
            assert (report["running"], report["cut"]) == (True, False)
            assert report["devices"][0]["peak_allocated"] == MIB
        text = build.text(traced.folder / "trace.bin")
        job.communicate()
    assert "RUNNING" in text
    assert "CUT" not in text


def test_a_job_that_has_only_written_its_header_is_not_cut(build, traced):
    traced.do("pairs 1 signal 9", status=-9)
    with open(traced.folder / "trace.bin", "r+b") as file:
        file.truncate(64)
        fcntl.flock(file, fcntl.LOCK_EX)
        assert not build.report(traced.folder)["cut"]
