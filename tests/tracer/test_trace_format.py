"""The reader on files built by hand from docs/trace-format.md, and on a recorded one."""

import resource
import struct
from pathlib import Path

import pytest

from tracer.events import read_events

CHUNK = 1 << 16
TEXT, PYTHON_FRAME, NATIVE_FRAME, STACK, SHAPE, _, NOTE, _, LAYER_SEEN = range(1, 10)
OVERFLOWED = 10
SITE = 1
SITE_STACK, SITE_FRAME, SITE_PYTHON_FRAME, SITE_NATIVE_FRAME, SITE_SHAPE = range(16, 21)


def varints(*values):
    data = bytearray()
    for value in values:
        count = max(1, -(-value.bit_length() // 7))
        data += bytes(value >> 7 * i & 0x7F | (0x80 if i + 1 < count else 0) for i in range(count))
    return bytes(data)


def record(kind, *fields):
    payload = fields[0] if isinstance(fields[0], bytes) else varints(*fields)
    return varints(kind << 2, len(payload)) + payload


def trace(definitions, events=b"", version=1):
    header = struct.pack(
        "<8sIIQQiiiIQiI", b"VRAMTRC\n", version, CHUNK, 0, 0, 1, -1, -1, 1, 0, 0, 0
    )
    first = header + struct.pack("<IHHQ", len(definitions), 0, 1, 0) + definitions
    return first.ljust(CHUNK, b"\0") + struct.pack("<IHHQ", len(events), 1, 1, 0) + events


def native_stack(symbol):
    return record(TEXT, symbol) + record(NATIVE_FRAME, 1, 0, 0) + record(STACK, 1, 1)


SEEN = record(LAYER_SEEN, 0, 0)
A_SITE = record(SITE, 0, 0, 0, 512, 1, 0, 0, 0)
ALLOC = varints(0 << 2 | 3, 0, 16 << 2, 5)  # a new place at 16 * 256, after 5 microseconds
FREE = varints(0 << 2 | 1, 2)


@pytest.fixture
def write(tmp_path):
    def write_trace(data):
        (tmp_path / "trace.bin").write_bytes(data)
        return tmp_path / "trace.bin"

    return write_trace


def test_unknown_records_and_fields_are_skipped(build, write):
    later = record(90, b"from a later release")
    longer_site = record(SITE, 0, 0, 0, 512, 1, 0, 0, 0, 77)
    path = write(trace(later + native_stack(b"f") + SEEN, longer_site + ALLOC + later + FREE))
    assert [(e.kind, e.address, e.bytes, e.time_ns) for e in read_events(build, path)] == [
        ("alloc", 4096, 512, 5000),
        ("free", 4096, 512, 7000),
    ]
    assert build.report(path)["complete"]


@pytest.mark.parametrize(
    "damage",
    [
        FREE,
        varints(9 << 2 | 3, 0, 0, 0),
        varints(3, 5, 0),
        b"\xff" * 12,
        varints(SITE << 2, 99),
        b"\0\0",
    ],
)
def test_damage_ends_the_events_and_is_reported(build, write, damage):
    path = write(
        trace(native_stack(b"f") + SEEN, A_SITE + ALLOC + FREE + damage + varints(3, 0, 1))
    )
    report = build.report(path)
    assert (report["cut"], report["complete"]) == (True, False)
    assert report["devices"][0]["allocations"] == 1


def test_details_overrule_the_next_site_only(build, write):
    details = (
        record(SITE_STACK, 0)
        + record(SITE_PYTHON_FRAME, varints(7) + b"step\0train.py\0\0\0")
        + record(SITE_FRAME, 1)
        + record(SITE_NATIVE_FRAME, varints(255) + b"\0libx.so\0")
        + record(SITE_SHAPE, 24, 13, 3, 2, 3)
    )
    events = details + A_SITE + ALLOC + FREE + A_SITE + varints(3, 1, 0)
    path = write(trace(native_stack(b"f") + SEEN + record(OVERFLOWED, b""), events))
    first, second = read_events(build, path, "alloc")
    assert [(frame.function, frame.line) for frame in first.frames] == [
        ("step", 7),
        ("f", 0),
        ("+0xff", 0),
    ]
    assert (first.dims, first.dtype, second.native, second.dims) == ([2, 3], "fp32", ["f"], None)


@pytest.mark.parametrize(
    "damage",
    [
        record(SITE_STACK, 9),
        record(SITE_FRAME, 9),
        record(SITE_PYTHON_FRAME, b"\1no end"),
        record(SITE_SHAPE, 0, 0, 99),
        record(SITE_FRAME, 1) * 4097,
    ],
    ids=range(5),
)
def test_damaged_details_end_the_events(build, write, damage):
    events = A_SITE + ALLOC + FREE + damage + A_SITE + varints(3, 1, 0)
    report = build.report(write(trace(native_stack(b"f") + SEEN + record(OVERFLOWED, b""), events)))
    assert (report["cut"], report["devices"][0]["allocations"]) == (True, 1)


def test_two_allocators_on_one_device(build, write):
    # Layers 1 and 0 are PyTorch's segment and block, 3 and 2 TensorFlow's.
    blocks = [(1, 2 << 20, 1 << 16), (0, 512, 0), (3, 8 << 20, 1 << 16), (2, 4096, 0)]
    events = b"".join(
        record(SITE, layer, 0, 0, size, 1, 0, 0, 0) + varints(place << 2 | 3, place, step << 2, 1)
        for place, (layer, size, step) in enumerate(blocks)
    )
    seen = b"".join(record(LAYER_SEEN, 0, layer) for layer in range(4))
    path = write(trace(native_stack(b"f") + seen, events))
    for flags, wanted in [
        ([], ("pytorch", 512, 2 << 20)),
        (["--allocator", "tensorflow"], ("tensorflow", 4096, 8 << 20)),
    ]:
        (device,) = build.report(path, *flags)["devices"]
        assert (device["level"], device["peak_allocated"], device["peak_reserved"]) == wanted
        assert device["allocators"] == ["pytorch", "tensorflow"]
        owners = device["whole_device"]["owners"]
        assert sorted(owner["bytes"] for owner in owners) == [2 << 20, 8 << 20]


def limit_memory_and_time():
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (2, 2))


REFUSED = {
    "format version 2": trace(b"", version=2),
    "header is damaged": trace(b"", version=0),
    "within its header": trace(b"")[:40],
    "4096 bytes in a text": trace(record(TEXT, b"x" * 4097)),
    "4096 frames in a stack": trace(native_stack(b"f") + record(STACK, 1, 1) * 4096),
    "64 dimensions": trace(record(SHAPE, 0, 0, 1 << 40)),
    "256 notes": trace(record(TEXT, b"x") + record(NOTE, 1) * 257),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause_in_little_time_and_memory(build, write, cause):
    path = write(REFUSED[cause])
    result = build.call("vramtrace-report", path, check=False, preexec_fn=limit_memory_and_time)
    assert result.returncode == 2
    assert cause in " ".join(result.stderr.split())


def doubling_symbol():
    """Each template argument holds the one before it twice."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1fI1aIiiE" + "".join(f"S0_IS{digit}_S{digit}_E" for digit in digits[1:]) + "Evv"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("main", "main"),
        ("_ZN2at4_ops5addmm4callERKNS_6TensorE", "at::_ops::addmm::call"),
        ("_ZN5torch7CppNodeI3FooE5applyEv.cold", "torch::CppNode<Foo>::apply"),
        ("_ZN3c104impl4wrapI" + "3Foo" * 250, "c10::impl::wrap"),
        (doubling_symbol(), "f"),
    ],
    ids=range(5),
)
def test_symbols_are_made_readable(build, write, symbol, name):
    path = write(trace(native_stack(symbol.encode()) + SEEN, A_SITE + ALLOC))
    assert read_events(build, path)[0].native == [name]


def test_a_trace_of_format_version_1_reads_as_when_it_was_recorded(build):
    """The figures are what torch.cuda.memory_stats() gave in traces/train.py."""
    report = build.report(Path(__file__).parent / "traces" / "version-1.bin")
    device = report["devices"][0]
    assert (report["complete"], report["simulated"]) == (True, True)
    assert (device["allocations"], device["peak_allocated"], device["peak_reserved"]) == (
        116,
        28293632,
        46137344,
    )
    assert device["steps"] == 4
    first = report["findings"][0]
    assert (first["kind"], first["file"], first["line"]) == ("oom", "/opt/job/train.py", 18)
