"""PyTorch's own snapshots: from real GPUs, from the simulated one, and built here."""

import collections
import os
import pickle
import resource
import zipfile
from pathlib import Path

import pytest

MIB = 2**20
BASE = 0x7F0000000000
WORKLOADS = Path(__file__).parent / "scripts" / "workloads.py"

# name: peak requested, peak reserved, allocations, new segments
REAL = {
    "attention": (3_249_143_816, 3_781_165_056, 36, 9),
    "opt-no-backward": (1_783_664_516, 1_897_922_560, 7946, 61),
    "warm-start": (762_608_640, 937_426_944, 3221, 9),
    "training-step": (7_013_335_044, 7_235_174_400, 6526, 0),
    "expandable": (22_734_989_312, 22_821_208_064, 1704, 0),
}


def test_a_real_snapshot_with_cudnns_results_and_a_flush(build, shared_data):
    (device,) = build.report(shared_data / "more-snapshots" / "cudnn-batch-norm.pickle")["devices"]
    assert device["at_peak"]["activation"] > 0.99 * device["peak_allocated"]
    assert device["replay"]["as_run"]["peak_reserved"] == device["peak_reserved"]


def test_a_real_snapshot_without_events_is_one_moment(build, shared_data):
    path = shared_data / "more-snapshots" / "rollout-no-events.pickle"
    (device,) = build.report(path)["devices"]
    assert device["at_peak"]["activation"] == pytest.approx(20.3 * 2**30, rel=0.001)
    assert device["replay"] == {"unavailable": "it has no events"}
    assert "TIMELINE" not in build.text(path)


@pytest.mark.parametrize("name", REAL)
def test_snapshots_from_real_gpus(build, shared_data, name):
    (device,) = build.report(shared_data / "snapshots" / f"{name}.pickle")["devices"]
    replay = device["replay"]
    assert replay["exact"]
    assert REAL[name] == (
        device["peak_requested"],
        device["peak_reserved"],
        replay["addresses_predicted"],
        replay["segments_predicted"],
    )
    assert sum(device["bloat"]["at_peak"]["parts"].values()) == device["peak_reserved"]


@pytest.mark.parametrize(
    "setting", [None, "expandable_segments:True", "max_split_size_mb:40,roundup_power2_divisions:2"]
)
def test_a_snapshot_gives_the_blocks_that_the_trace_gives(gpu, build, setting):
    lag = {"VRAMTRACE_SIM_EVENT_LAG": 5}
    run = gpu.run(WORKLOADS, "churn", "run.pickle", alloc_conf=setting, memory="4GiB", env=lag)
    snapshot = run.folder / "run.pickle"

    def blocks(rows):
        return [(row["address"], row["bytes"]) for row in rows]

    assert blocks(build.csv(snapshot)) == blocks(run.csv())
    (device,) = build.report(snapshot)["devices"]
    assert device["replay"]["exact"]
    for key in ("allocations", "peak_allocated", "peak_requested", "peak_reserved"):
        assert device[key] == run.json[key]


@pytest.mark.parametrize("options", ["stacks='python'", "stacks='python', context='alloc'"])
def test_backward_is_found_without_native_frames(gpu, build, options):
    script = f"""
        import torch
        torch.cuda.memory._record_memory_history({options})
        model = torch.nn.Sequential(torch.nn.Linear(512, 768), torch.nn.Linear(768, 256)).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            model(torch.empty(64, 512, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.memory._dump_snapshot("run.pickle")
    """
    (device,) = build.report(gpu.run(script).folder / "run.pickle")["devices"]
    assert device["steps"] == 3


def event(action, offset, size, **more):
    frames = [{"filename": "C:\\work\\train.py", "line": 7, "name": "main"}]
    fields = {"action": action, "addr": BASE + offset, "size": size, "stream": 0}
    return {**fields, "frames": frames, **more}


def free(offset, size):
    return [event("free_requested", offset, size), event("free_completed", offset, size)]


def segment(*blocks, device=0, **more):
    """Each block is its size, and what was requested or None where it is free."""
    rows = [
        {"size": size, "requested_size": asked or 0}
        | {"state": "active_allocated" if asked else "inactive"}
        for size, asked in blocks
    ]
    total = sum(size for size, _ in blocks)
    return {"device": device, "address": BASE, "total_size": total, "blocks": rows, **more}


@pytest.fixture
def read(build, tmp_path):
    def read(snapshot, protocol=4):
        path = tmp_path / "snapshot.pickle"
        path.write_bytes(pickle.dumps(snapshot, protocol))
        return build.report(path)

    return read


@pytest.mark.parametrize("protocol", range(6))
def test_an_old_snapshot_in_every_protocol(read, protocol):
    history = [
        event("segment_alloc", 0, 20 * MIB),
        event("alloc", 0, 3 * MIB + 1),
        {"action": "oom", "size": 100 * MIB, "stream": 0, "device_free": 5 * MIB, "frames": []},
        event("snapshot", -BASE, 3 * MIB),
        event("alloc", 3 * MIB + 512, 16 * MIB + 1),
        *free(3 * MIB + 512, 16 * MIB + 1),
    ]
    final = segment((3 * MIB + 512, 3 * MIB + 1), (17 * MIB - 512, None))
    report = read({"segments": [final], "device_traces": [history]}, protocol)
    (device,) = report["devices"]
    assert (device["allocations"], device["peak_requested"]) == (2, 19 * MIB + 2)
    assert device["peak_allocated"] == device["peak_reserved"] == 20 * MIB
    assert device["replay"]["exact"]
    assert (device["out_of_memory"]["count"], device["out_of_memory"]["fatal"]) == (1, False)
    assert device["bloat"]["at_peak"]["lines"]["live"][0]["file"] == "C:\\work\\train.py"


@pytest.mark.parametrize("form", ["empty", "absent", "bare"])
def test_a_snapshot_without_events(read, form):
    segments = [segment((4 * MIB, 4 * MIB - 9), (16 * MIB, None), device=index) for index in (0, 3)]
    forms = {
        "empty": {"segments": segments, "device_traces": [[]] * 4},
        "absent": {"segments": segments},
        "bare": segments,
    }
    report = read(forms[form])
    assert [device["index"] for device in report["devices"]] == [0, 3]
    for device in report["devices"]:
        assert (device["allocations"], device["peak_allocated"]) == (0, 4 * MIB)
        assert device["bloat"]["at_peak"]["parts"]["pinned"] == 16 * MIB
    assert "no events" in report["run"]["notes"][0]


def test_the_start_is_worked_out_from_the_end(read):
    """The first block holds half a MiB that only its neighbour's address gives away, and the
    history opens while another block's free is pending."""
    history = [
        event("free_completed", 16 * MIB, 4 * MIB),
        event("alloc", 4 * MIB + MIB // 2, 5 * MIB),
        *free(0, 4 * MIB),
    ]
    final = segment((4 * MIB + MIB // 2, None), (5 * MIB, 5 * MIB), (10 * MIB + MIB // 2, None))
    (device,) = read({"segments": [final], "device_traces": [history]})["devices"]
    assert (device["peak_requested"], device["peak_allocated"]) == (9 * MIB, 9 * MIB + MIB // 2)
    assert device["replay"]["exact"]
    assert all(each["estimated"] for each in device["what_if"])


def test_pages_mapped_and_unmapped_before_the_end(read):
    history = [
        event("segment_map", 20 * MIB, 40 * MIB),
        event("alloc", 10 * MIB, 45 * MIB),
        *free(0, 10 * MIB),
        *free(10 * MIB, 45 * MIB),
        event("segment_unmap", 0, 60 * MIB),
    ]
    (device,) = read({"segments": [], "device_traces": [history]})["devices"]
    assert (device["peak_allocated"], device["peak_reserved"]) == (55 * MIB, 60 * MIB)
    assert device["replay"]["exact"]


def test_a_run_that_the_model_cannot_explain_says_so(read, build, tmp_path):
    history = [event("segment_alloc", 0, 20 * MIB), event("alloc", 0, 2 * MIB)]
    history += [event("alloc", 10 * MIB, 2 * MIB), *free(0, 2 * MIB), *free(10 * MIB, 2 * MIB)]
    (device,) = read({"segments": [segment((20 * MIB, None))], "device_traces": [history]})[
        "devices"
    ]
    assert (device["replay"]["exact"], device["replay"]["addresses_predicted"]) == (False, 1)
    assert all(each["estimated"] for each in device["what_if"])
    assert "did not predict" in build.text(tmp_path / "snapshot.pickle")


def refusal(build, path, **options):
    result = build.call("vramtrace-report", path, check=False, timeout=20, **options)
    assert (result.returncode, result.stdout) == (2, "")
    assert str(path) in result.stderr
    return result.stderr


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_in_a_pickle_is_called(build, tmp_path, protocol):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    path = tmp_path / "model.pkl"
    path.write_bytes(pickle.dumps({"segments": [], "extra": Call()}, protocol))
    assert "not a PyTorch memory snapshot" in refusal(build, path)
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize(
    "value", [collections.OrderedDict(weight=[1.0]), {"epoch": 3}, [1, 2], {"segments": [1]}, 7]
)
def test_a_pickle_that_is_no_snapshot(build, tmp_path, value):
    path = tmp_path / "model.pkl"
    path.write_bytes(pickle.dumps(value))
    assert "not a PyTorch memory snapshot" in refusal(build, path)


def test_a_checkpoint_from_torch_save(build, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    assert "model checkpoint" in refusal(build, tmp_path / "model.pt")


def test_a_cut_snapshot(build, tmp_path):
    whole = pickle.dumps({"segments": [segment((2 * MIB, None))], "device_traces": [free(0, 1)]})
    for length in range(2, len(whole), 7):
        (tmp_path / "cut.pickle").write_bytes(whole[:length])
        assert "ends early" in refusal(build, tmp_path / "cut.pickle")


def with_history(*histories):
    return pickle.dumps({"segments": [], "device_traces": histories})


BEYOND_LIMITS = {
    "levels of nesting": lambda: b"\x80\x04" + b"(" * 10**6,
    "loose values": lambda: b"\x80\x04" + b"N" * 10**7,
    "bytes in a string": lambda: b"\x80\x04\x8d" + (2**60).to_bytes(8, "little"),
    "damaged near byte": lambda: b"\x80\x04Nr\xff\xff\xff\xff.",
    "frames in a stack": lambda: with_history([event("alloc", 0, 1, frames=[{}] * 70_000)]),
    "devices": lambda: with_history(*[free(0, 1)] * 300),
    "one record for each byte": lambda: with_history(*[free(0, 1) * 50_000] * 200),
    "an event's size": lambda: with_history([event("alloc", 0, -1)]),
    "an event's address": lambda: with_history([event("alloc", 2**70, 1)]),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("message", BEYOND_LIMITS)
def test_limits_are_refused_in_little_time_and_memory(build, tmp_path, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    (tmp_path / "large.pickle").write_bytes(BEYOND_LIMITS[message]())
    assert message in refusal(build, tmp_path / "large.pickle", preexec_fn=cap)


def test_a_failure_in_a_snapshot_that_starts_in_mid_run(read):
    failure = {"action": "oom", "size": 900 * MIB, "stream": 0, "device_free": 200 * MIB}
    final = segment((100 * MIB, None), (50 * MIB, 50 * MIB), (850 * MIB, None))
    (device,) = read({"segments": [final], "device_traces": [[failure]]})["devices"]
    assert device["out_of_memory"]["failures"][0]["cause"] == "fragmentation"
    (best,) = [each for each in device["what_if"] if each["recommended"]]
    assert (best["setting"], best["estimated"]) == ("expandable_segments:True", True)


def test_a_failure_with_room_to_spare_has_no_known_cause(read):
    history = [event("segment_alloc", 0, 20 * MIB), event("alloc", 0, 2 * MIB)]
    history += [{"action": "oom", "size": 90 * MIB, "stream": 0, "device_free": 900 * MIB}]
    final = segment((2 * MIB, 2 * MIB), (18 * MIB, None))
    report = read({"segments": [final], "device_traces": [history]})
    assert report["devices"][0]["out_of_memory"]["failures"][0]["cause"] == "unknown"
    assert "setting" not in report["findings"][0]["advice"]
