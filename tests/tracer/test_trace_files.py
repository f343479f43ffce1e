"""Each process gets a file of its own, and no trace that matters is destroyed."""

import os
import re
import signal
import socket
import subprocess

import pytest

from tracer.events import count_events


def pairs_by_file(build, traced):
    return {
        name: count_events(build, traced.folder / name).block_events // 2 for name in traced.files()
    }


def test_the_exit_line_gives_the_next_command(traced):
    stderr = traced.do("pairs 1", VRAMTRACE_OUTPUT="my run's.bin").stderr
    assert stderr.count("\n") == 1
    assert stderr.endswith(f"vramtrace-report '{traced.folder}/my run'\\''s.bin'\n")
    assert traced.do("pairs 1", VRAMTRACE_QUIET=1).stderr == ""


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "trace.bin"),
        ({"VRAMTRACE_OUTPUT": ""}, "trace.bin"),
        ({"RANK": 3, "WORLD_SIZE": 8, "SLURM_PROCID": 0}, "trace.rank3.bin"),
        ({"SLURM_PROCID": 5, "SLURM_NTASKS": 8}, "trace.rank5.bin"),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 1}, "trace.bin"),
        ({"OMPI_COMM_WORLD_RANK": 2}, "trace.rank2.bin"),
        ({"RANK": "first"}, "trace.bin"),
        ({"RANK": 1, "VRAMTRACE_OUTPUT": "a.b/out"}, "a.b/out.rank1"),
        ({"RANK": 1, "VRAMTRACE_OUTPUT": "runs/"}, "runs/trace.rank1.bin"),
        ({"RANK": 1, "VRAMTRACE_OUTPUT": "%h/%r-%p-100%%.%x"}, "{host}/1-{pid}-100%.%x"),
    ],
)
def test_names(traced, variables, name):
    with traced.start(traced.actions("pairs 1"), **variables) as process:
        process.communicate()
    assert traced.files() == [name.format(host=socket.gethostname(), pid=process.pid)]


def test_a_rerun_keeps_the_previous_trace(build, traced):
    for count in (1, 2, 3):
        traced.do(f"pairs {count}")
    assert pairs_by_file(build, traced) == {"trace.bin": 3, "trace.bin.old": 2}


def test_restarts_keep_every_failure(build, traced):
    traced.do("pairs 1 exit 1", status=1)
    traced.do("pairs 2 signal 9", status=-signal.SIGKILL)
    for count in (3, 4, 5):
        traced.do(f"pairs {count}")
    assert pairs_by_file(build, traced) == {
        "trace.bin": 5,
        "trace.bin.old": 4,
        "trace.bin.old.1": 1,
        "trace.bin.old.2": 2,
    }


def test_children_that_follow_each_other_get_a_file_each(build, traced):
    traced.do("child 1 child 2 pairs 5 child 3 child 0 pairs 5")
    pairs = pairs_by_file(build, traced)
    assert sorted(pairs.values()) == [1, 2, 3, 10]
    assert all(re.fullmatch(r"trace(\.pid\d+)?\.bin", name) for name in pairs)


def test_programs_of_one_script_get_a_file_each(build, traced):
    program = traced.programs / "allocate"
    traced.run(["sh", "-c", f"for count in 1 2 3; do '{program}' pairs $count; done"])
    assert sorted(pairs_by_file(build, traced).values()) == [1, 2, 3]


@pytest.mark.parametrize("disk", [None, "cannot-lock"])
def test_a_running_job_keeps_its_file(build, traced, disk):
    with traced.start(traced.actions("pairs 1 say ready wait - pairs 1"), disk=disk) as first:
        first.stdout.readline()
        assert count_events(build, traced.folder / "trace.bin").block_events == 2
        traced.do("pairs 7", disk=disk)
        first.communicate("\n")
    pairs = pairs_by_file(build, traced)
    assert pairs.pop("trace.bin") == 2
    assert list(pairs.values()) == [7]


def test_jobs_that_start_together_share_nothing(build, traced):
    actions = [f"wait - pairs {count} say ready wait -" for count in range(1, 13)]
    processes = [traced.start(traced.actions(text)) for text in actions]
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()
    assert all(process.stdout.readline() for process in processes)
    for process in processes:
        process.communicate()
    assert sorted(pairs_by_file(build, traced).values()) == list(range(1, 13))


def test_a_file_that_is_no_trace_is_left_alone(traced):
    (traced.folder / "train.py").write_text("precious")
    traced.do("pairs 1", VRAMTRACE_OUTPUT="train.py")
    assert (traced.folder / "train.py").read_text() == "precious"
    assert len(traced.files()) == 2


def test_a_pipe_is_refused_and_stays(traced):
    os.mkfifo(traced.folder / "trace.bin")
    assert "not a regular file" in traced.do("pairs 1").stderr
    assert traced.files() == ["trace.bin"]
    assert (traced.folder / "trace.bin").is_fifo()


def test_an_empty_file_is_used_and_a_link_is_followed(build, traced):
    (traced.folder / "target.bin").touch()
    (traced.folder / "trace.bin").symlink_to("target.bin")
    traced.do("pairs 1")
    traced.do("pairs 2")
    assert pairs_by_file(build, traced) == {"trace.bin": 2, "target.bin": 2, "target.bin.old": 1}


def test_the_environment_stays_out_of_the_trace(traced):
    traced.do("pairs 1", API_TOKEN="hunter2")
    assert b"hunter2" not in (traced.folder / "trace.bin").read_bytes()


@pytest.mark.parametrize(("size", "said"), [("lots", "is not a size"), ("1K", "too small")])
def test_a_bad_cap_is_named_and_tracing_goes_on(build, traced, size, said):
    assert said in traced.do("pairs 1", VRAMTRACE_MAX_SIZE=size).stderr
    assert pairs_by_file(build, traced) == {"trace.bin": 1}


def test_sizes_do_not_depend_on_the_programs_locale(traced, tmp_path_factory):
    locales = tmp_path_factory.mktemp("locales")
    # Turkish has a decimal comma, and its small I is not i.
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", locales / "tr"], check=True)
    result = traced.do("locale tr pairs 200000", LOCPATH=locales, VRAMTRACE_MAX_SIZE="0.5MIB")
    assert re.fullmatch(r"vramtrace: wrote a trace of 0\.5 MiB\. .*\n", result.stderr)


def test_a_secret_on_the_command_line_stays_out_of_the_trace(build, traced):
    traced.do("pairs 1 say --hf-token=hunter2 say --max-tokens=512")
    assert b"hunter2" not in (traced.folder / "trace.bin").read_bytes()
    assert "--hf-token=REDACTED say --max-tokens=512" in str(
        build.report(traced.folder / "trace.bin")
    )


def test_a_secret_in_an_older_trace_is_masked_on_reading(build, traced):
    traced.do("pairs 1 say --hf-xxxxx=hunter2")
    trace = traced.folder / "trace.bin"
    trace.write_bytes(trace.read_bytes().replace(b"xxxxx", b"token"))
    assert "--hf-token=REDACTED" in str(build.report(trace))
    assert "hunter2" not in str(build.report(trace)) + build.text(trace)
