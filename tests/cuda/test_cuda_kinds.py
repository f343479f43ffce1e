"""Each kind of CUDA memory is recorded with its size and device, and freed when it really is."""

import json
import sys

import pytest
from strict_gpu import CONTEXT, KINDS, MIB, ROOT, cuda_headers

ROUTES = ["dlsym", "cuGetProcAddress"]


@pytest.mark.parametrize("route", ROUTES)
def test_every_kind_is_taken_and_given_once(strict, route):
    run = strict.run(sys.executable, ROOT / "tools/gpu_check/probe_kinds.py", route)
    expected = json.loads(run.stdout)["expected"]
    assert list(expected) == KINDS
    assert run.taken() == list(expected.items())
    assert run.ledger() == [sign * size for size in expected.values() for sign in (1, -1)]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("suffix", ["", "_ptsz"])
def test_a_pool_decides_where_stream_ordered_memory_lies(strict, route, suffix):
    run = strict.calls(
        f"""
        for pool, size in [(0, 1), (-1, 2), (1, 3)]:
            address = cuda.make("cuMemAllocFromPoolAsync{suffix}", size, pool, 0)
            cuda.call("cuMemFreeAsync{suffix}", address, 0)
        """,
        route,
    )
    assert run.taken() == [("stream_ordered", 1), ("pinned_host", 2), ("stream_ordered", 3)]
    assert [event["device"] for event in run.of("give")] == [0, 0, 1]


def test_pinned_host_memory(strict):
    run = strict.calls("""
        cuda.call("cuMemFreeHost", cuda.make("cuMemAllocHost_v2", 1))
        cuda.call("cuMemHostRegister_v2", 0x7000, 2, 0)
        cuda.call("cuMemHostUnregister", 0x7000)
    """)
    assert run.taken() == [("pinned_host", 1), ("pinned_host", 2)]
    assert run.ledger() == [1, -1, 2, -2]


def test_arrays_count_their_elements(strict):
    run = strict.calls("""
        def array(depth, flags=0, format=FORMAT_FLOAT):
            return byref(Array3dDescriptor(8, 4, depth, format, 1, flags))
        LAYERED, SPARSE, COMPRESSED = 1, 0x40, 0x91
        cuda.call("cuArrayDestroy", cuda.make("cuArray3DCreate_v2", array(2)))
        cuda.call("cuMipmappedArrayDestroy", cuda.make("cuMipmappedArrayCreate", array(2), 99))
        cuda.make("cuMipmappedArrayCreate", array(3, LAYERED), 2)
        cuda.make("cuArray3DCreate_v2", array(2, SPARSE))
        cuda.make("cuArray3DCreate_v2", array(0, format=COMPRESSED))
    """)
    volume, pyramid, layers = 4 * 64, 4 * (64 + 8 + 2 + 1), 4 * 3 * (32 + 8)
    assert run.ledger() == [volume, -volume, pyramid, -pyramid, layers]
    assert any("cuArray3DCreate" in note for note in run.notes)


@pytest.mark.parametrize("route", ["dlsym", "cuGetProcAddress"])
@pytest.mark.parametrize("add_node", ["cuGraphAddNode_v2", "cuGraphAddNode_v3"])
def test_graph_nodes_of_any_type(strict, add_node, route):
    script = f"""
        class AnyNode(ctypes.Structure):
            _fields_ = [("type", ctypes.c_int * 4), ("alloc", AllocNode)]
        node = AnyNode((10,), AllocNode(on_device(1), bytes=4096))
        cuda.make("{add_node}", 1, 0, 0, 0, byref(node))
        cuda.make("{add_node}", 1, 0, 0, 0, (c_uint64 * 3)(11, 0, node.alloc.address))
    """
    run = strict.calls(script, route)
    assert run.taken() == [("graph", 4096)]
    assert [event["device"] for event in run.of("take", "give")] == [1, 1]
    assert not [note for note in run.notes if "not traced" in note]


@pytest.mark.parametrize("domain", [0, 1])
def test_a_locality_domain_is_part_of_its_device(strict, domain):
    run = strict.calls(f"""
        where = AllocationProperties(1, 0, LOCATION_LOCALITY_DOMAIN, 1 | {domain} << 8)
        cuda.make("cuMemCreate", 2 * MIB, byref(where), 0)
        cuda.make("cuGraphAddMemAllocNode", 1, 0, 0, byref(AllocNode(where, bytes=4096)))
    """)
    assert run.taken() == [("virtual", 2 * MIB), ("graph", 4096)]
    assert [event["device"] for event in run.of("take")] == [1, 1]


VIRTUAL = """
def create(size, properties=on_device()):
    return cuda.make("cuMemCreate", size, byref(properties), 0)
def mark():
    cuda.make("cuMemAllocHost_v2", 1)
base = cuda.make("cuMemAddressReserve", 512 * MIB, 0, 0, 0)
"""
VIRTUAL_CASES = {
    "released_while_mapped": (
        'h = create(64); cuda.call("cuMemMap", base, 64, 0, h, 0); cuda.call("cuMemRelease", h)\n'
        'mark(); cuda.call("cuMemUnmap", base, 64)',
        [64, 1, -64],
    ),
    "unmapped_while_held": (
        'h = create(64); cuda.call("cuMemMap", base, 64, 0, h, 0)\n'
        'cuda.call("cuMemUnmap", base, 64); mark(); cuda.call("cuMemRelease", h)',
        [64, 1, -64],
    ),
    "retained_and_released_twice": (
        'h = create(64); cuda.call("cuMemMap", base, 64, 0, h, 0)\n'
        'again = cuda.make("cuMemRetainAllocationHandle", base + 9)\n'
        'cuda.call("cuMemRelease", again); cuda.call("cuMemUnmap", base, 64)\n'
        'mark(); cuda.call("cuMemRelease", h)',
        [64, 1, -64],
    ),
    "one_unmap_spans_mappings_whose_handle_was_reused": (
        "for at, size in [(0, 16), (16, 32), (48, 64), (112, 128)]:\n"
        '    h = create(size); cuda.call("cuMemMap", base + at, size, 0, h, 0)\n'
        '    cuda.call("cuMemRelease", h)\n'
        'cuda.call("cuMemUnmap", base, 112)',
        [16, 32, 64, 128, -16, -32, -64],
    ),
    "mapped_twice": (
        "h = create(64)\n"
        'for at in (0, 64): cuda.call("cuMemMap", base + at, 64, 0, h, 0)\n'
        'cuda.call("cuMemRelease", h); cuda.call("cuMemUnmap", base, 64)\n'
        'mark(); cuda.call("cuMemUnmap", base + 64, 64)',
        [64, 1, -64],
    ),
    "address_reused_while_the_first_memory_lives": (
        "for size in (64, 32):\n"
        '    h = create(size); cuda.call("cuMemMap", base, size, 0, h, 0)\n'
        '    cuda.call("cuMemUnmap", base, size)\n'
        'cuda.call("cuMemRelease", h)',
        [64, 32, -32],
    ),
    "never_mapped": ('cuda.call("cuMemRelease", create(64))', [64, -64]),
    "imported_handle": (
        'cuda.call("cuMemMap", base, 64, 0, 77, 0); cuda.call("cuMemUnmap", base, 64)',
        [],
    ),
}


@pytest.mark.parametrize("case", VIRTUAL_CASES)
def test_virtual_memory_lives_until_its_last_handle_and_mapping(strict, case):
    calls, ledger = VIRTUAL_CASES[case]
    assert strict.calls(VIRTUAL + calls).ledger() == ledger


def test_virtual_memory_needs_no_context_and_may_lie_on_the_host(strict):
    run = strict.script("""
        cuda = Driver()
        cuda.make("cuMemCreate", 16, byref(AllocationProperties(1, 0, LOCATION_HOST_NUMA, 3)), 0)
        cuda.make("cuMemCreate", 32, byref(on_device(1)), 0)
    """)
    assert run.taken() == [("pinned_host", 16), ("virtual", 32)]
    assert [event["device"] for event in run.of("take")] == [0, 1]
    assert not run.of("context")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("cuda.use_device(1)", '"cuDevicePrimaryCtxReset_v2", 1'),
        ("cuda.use_device(1)", '"cuDevicePrimaryCtxRelease_v2", 1'),
        ('cuda.make("cuCtxCreate_v2", 0, 1)', '"cuCtxDestroy_v2", context'),
        ('cuda.make("cuCtxCreate_v3", 0, 0, 0, 1)', '"cuCtxDestroy_v2", context'),
        ('cuda.make("cuCtxCreate_v4", 0, 0, 1)', '"cuCtxDestroy_v2", context'),
    ],
    ids=["reset", "release", "create_v2", "create_v3", "create_v4"],
)
def test_a_contexts_end_frees_its_own_memory_only(strict, route, start, end):
    run = strict.calls(
        f"""
        cuda.make("cuMemAlloc_v2", 1)
        context = {start}
        cuda.make("cuMemAlloc_v2", 2)
        cuda.make("cuMemAllocAsync", 3, 0)
        cuda.make("cuMemCreate", 4, byref(on_device(1)), 0)
        cuda.call({end})
        """,
        route,
    )
    assert run.ledger() == [1, 2, 3, 4, -2]
    assert [(e["device"], e["bytes"]) for e in run.of("context")] == [(0, CONTEXT), (1, CONTEXT)]
    assert [event["device"] for event in run.of("context_end")] == [1]


def test_a_primary_context_is_one_however_often_it_is_retained(strict):
    run = strict.calls("""
        cuda.use_device()
        cuda.make("cuMemAlloc_v2", 1)
        cuda.call("cuDevicePrimaryCtxRelease_v2", 0)
        cuda.make("cuMemAlloc_v2", 2)
        cuda.call("cuDevicePrimaryCtxReset_v2", 0)
        cuda.use_device()
    """)
    assert run.ledger()[:2] == [1, 2] and sum(run.ledger()) == 0
    order = [event["what"] for event in run.of("context", "context_end")]
    assert order == ["context", "context_end", "context"]


def test_a_refusal_comes_with_the_free_memory_and_its_retry_counts(strict):
    run = strict.calls("""
        cuda.call("cuMemFree_v2", 0)
        cuda.make("cuMemAlloc_v2", 500 * MIB)
        assert cuda.status("cuMemAlloc_v2", byref(c_uint64()), 600 * MIB) == OUT_OF_MEMORY
        cuda.make("cuMemAlloc_v2", 300 * MIB)
    """)
    assert run.ledger() == [500 * MIB, 300 * MIB]
    (refusal,) = run.of("refused")
    reading = run.events[run.events.index(refusal) - 1]
    assert refusal["bytes"] == 600 * MIB
    assert (reading["what"], reading["bytes"]) == ("reading", 1024 * MIB - CONTEXT - 500 * MIB)


def test_threads_never_seem_to_share_an_address(strict):
    program = strict.compile("linked_driver", "use_driver.c", strict.driver, "-pthread")
    live, events = set(), strict.run(program, 200).of("take", "give")
    for event in events:
        assert (event["address"] in live) == (event["what"] == "give")
        live ^= {event["address"]}
    assert len(events) == 2 * (1 + 8 * 200) and not live


def test_every_kind_through_the_runtime_of_the_simulated_gpu(strict, gpu):
    libraries = [gpu.build / "sim/libcudart-sim.so", f"-Wl,-rpath-link,{gpu.build}/sim"]
    program = strict.compile("runtime_kinds", "runtime_kinds.c", f"-I{cuda_headers()}", *libraries)
    (device,) = gpu.command([program]).report()["devices"]
    kinds = device["whole_device"]["kinds"]
    assert {kind: (usage["allocations"], usage["peak"]) for kind, usage in kinds.items()} == {
        "linear": (2, 1 * MIB),
        "pitched": (2, 2 * MIB),
        "managed": (1, 3 * MIB),
        "stream_ordered": (2, 4 * MIB),
        "array": (1, 5 * MIB),
        "graph": (2, 6 * MIB),
        "pinned_host": (3, 7 * MIB),
    }
    assert not any(usage["at_end"] for usage in kinds.values())
