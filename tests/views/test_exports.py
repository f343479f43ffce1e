"""Each export, read by its own tool or held against its published format."""

import collections
import io
import itertools
import json
import pickle
import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pandas
import pytest

from views.programs import HOSTILE_NAMES, MLP, line_of

CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")

SIDE_STREAM = """
    import pickle
    import torch

    side = torch.cuda.Stream()
    torch.cuda.memory._record_memory_history(stacks="python")
    kept = []
    for size in (1000, 3 << 20, 30 << 20, 700):
        tensor = torch.empty(size, device="cuda")
        tensor.record_stream(side)
        del tensor
        torch.cuda.synchronize()
        kept.append(torch.empty(size // 2, device="cuda"))
    with open("own.pickle", "wb") as file:
        pickle.dump(torch.cuda.memory._snapshot(), file)
"""


@pytest.fixture(scope="module")
def memory_viz():
    """torch.cuda._memory_viz, which needs nothing else of PyTorch."""
    return runpy.run_path(Path(find_spec("torch").origin).parent / "cuda" / "_memory_viz.py")


def test_csv_has_a_row_for_each_allocation(mlp):
    table = pandas.read_csv(io.StringIO(mlp.export("csv")))
    assert len(table) == mlp.json["allocations"]
    assert table.time_ns.is_monotonic_increasing
    batches = table[table.line == line_of(MLP, "torch.randn")]
    assert len(batches) == 6
    assert set(zip(batches["shape"], batches.dtype, batches.requested, batches.bucket)) == {
        ("[4096, 512]", "fp32", 4096 * 512 * 4, "input")
    }
    assert list(batches.freed_step[:5]) == list(batches.step[1:])


def test_csv_has_the_frees_of_blocks_that_outlive_any_queue(gpu):
    run = gpu.run("""
        import torch
        first = torch.empty(1 << 20, device="cuda")
        second = torch.empty(2 << 20, device="cuda")
        for _ in range(70_000):
            torch.empty(1, device="cuda")
        del second
        torch.empty(1, device="cuda")
        del first
        torch.empty(1, device="cuda")
    """)
    table = pandas.read_csv(io.StringIO(run.export("csv")))
    made, freed = list(table.time_ns), list(table.freed_ns)
    assert len(table) == 70_004
    assert made[-3] <= freed[1] <= made[-2] <= freed[0] <= made[-1]
    assert all(made[i] <= freed[i] <= made[i + 1] for i in range(2, len(made) - 1))


def test_no_cell_becomes_a_formula(hostile):
    rows = hostile.csv()
    assert not [cell for row in rows for cell in row.values() if re.match(r"\s*[-=+@]", cell)]
    printable = [CONTROL.sub(" ", name) for name in HOSTILE_NAMES]
    assert [row["function"].removeprefix("'") for row in rows] == printable


def test_no_export_has_a_control_character(hostile):
    for kind in ("csv", "timeline", "perfetto", "folded"):
        assert not CONTROL.search(hostile.export(kind).replace("\n", "")), kind
    (history,) = pickle.loads(hostile.export("snapshot"))["device_traces"]
    names = {frame["name"] for entry in history for frame in entry.get("frames", [])}
    assert names >= {CONTROL.sub(" ", name) for name in HOSTILE_NAMES}


def test_timeline_rows_add_up_and_keep_both_peaks(mlp):
    table = pandas.read_csv(io.StringIO(mlp.export("timeline")))
    buckets = list(mlp.report()["devices"][0]["at_peak"])
    assert (table[buckets].sum(axis=1) == table.allocated).all()
    assert table.allocated.max() == mlp.json["peak_allocated"]
    assert table.reserved.max() == mlp.json["peak_reserved"]


def test_perfetto_has_a_counter_for_each_bucket(mlp):
    events = json.loads(mlp.export("perfetto"))["traceEvents"]
    assert all({"name", "ph", "ts", "pid", "tid"} <= set(event) for event in events)
    counters = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "C":
            counters[event["name"]].append((event["ts"], event["args"]["bytes"]))
    assert all(a[0] < b[0] for each in counters.values() for a, b in zip(each, each[1:]))
    device = mlp.report()["devices"][0]
    assert sum(device["theory_at_peak"].values()) in [size for _, size in counters.pop("theory")]
    assert {name: max(size for _, size in each) for name, each in counters.items()} == {
        **device["highest"],
        "allocated": mlp.json["peak_allocated"],
        "reserved": mlp.json["peak_reserved"],
    }

    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["tid"])
    steps, phases = (list(group) for _, group in itertools.groupby(slices, lambda e: e["tid"]))
    assert [step["name"] for step in steps] == [f"step {n}" for n in range(1, 7)]
    assert sum(phase["name"] == "backward" for phase in phases) == 6
    for track in (steps, phases):
        assert all(a["ts"] + a["dur"] == b["ts"] for a, b in zip(track, track[1:]))


def test_perfetto_marks_a_failure_and_keeps_processes_apart(build, mlp, died):
    events = json.loads(build.export("perfetto", mlp.trace, died.trace))["traceEvents"]
    assert len({event["pid"] for event in events if event["name"] == "process_name"}) == 2
    assert [event["args"] for event in events if event["ph"] == "i"] == [{"bytes": 450 << 20}]


def test_folded_stacks_add_up_to_the_peak(mlp):
    stacks = [line.rsplit(" ", 1) for line in mlp.export("folded").splitlines()]
    by_bucket = collections.Counter()
    for stack, size in stacks:
        by_bucket[stack.split(";")[-1].strip("[]")] += int(size)
    assert by_bucket == +collections.Counter(mlp.report()["devices"][0]["at_peak"])
    update = f"train.py:{line_of(MLP, 'optimizer.step')});"
    assert any(re.search(f"{re.escape(update)}.*Adam.step.*optimizer]", each) for each, _ in stacks)


def test_folded_names_cannot_add_frames_or_lines(hostile):
    lines = hostile.export("folded").split("\n")[:-1]
    assert len(lines) == len(HOSTILE_NAMES)
    assert len({line.count(";") for line in lines}) == 1


def test_pytorch_reads_the_snapshot(memory_viz, mlp, died):
    for run, expected in ((mlp, "cudaMalloc"), (died, "raise OutOfMemoryError")):
        snapshot = pickle.loads(run.export("snapshot"))
        assert expected in memory_viz["trace"](snapshot)
        assert "total_reserved" in memory_viz["segsum"](snapshot)
        assert "train.py" in memory_viz["memory"](snapshot, format_flamegraph=str)
        assert "train.py" in memory_viz["segments"](snapshot, format_flamegraph=str)
        assert "base64" in memory_viz["trace_plot"](snapshot)


@pytest.mark.parametrize("alloc_conf", [None, "expandable_segments:True"])
def test_the_snapshot_equals_the_one_that_pytorch_takes(gpu, alloc_conf):
    def essentials(snapshot):
        tensors = [
            (entry["action"], entry["addr"], entry["size"])
            for entry in snapshot["device_traces"][0]
            if entry["action"] in ("alloc", "free_requested", "free_completed")
        ]
        keys = ("address", "total_size", "allocated_size", "segment_type", "is_expandable")
        segments = sorted(
            ([each[key] for key in keys], [(b["size"], b["state"]) for b in each["blocks"]])
            for each in snapshot["segments"]
        )
        return tensors, segments

    run = gpu.run(SIDE_STREAM, alloc_conf=alloc_conf)
    own = pickle.loads((run.folder / "own.pickle").read_bytes())
    assert essentials(pickle.loads(run.export("snapshot"))) == essentials(own)


def test_the_snapshot_reads_back_with_the_same_peaks(build, mlp, tmp_path):
    path = tmp_path / "again.pickle"
    path.write_bytes(mlp.export("snapshot"))
    device = build.report(path)["devices"][0]
    assert {key: device[key] for key in mlp.json} == mlp.json
