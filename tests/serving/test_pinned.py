"""Pinned host memory, and its rounding."""

MIB = 1 << 20
OFFLOAD = """
    import json, torch
    weights = [torch.empty(140 << 20, dtype=torch.uint8, pin_memory=True) for _ in range(6)]
    batch = torch.empty(16 << 20, dtype=torch.uint8, pin_memory=True)
    torch.ones(1, device="cuda")
    print(json.dumps(torch.cuda.host_memory_stats()["allocated_bytes.peak"]))
"""


def test_rounding_is_found_and_its_setting_cures_it(gpu):
    run = gpu.run(OFFLOAD)
    report = run.report()
    pinned = report["devices"][0]["whole_device"]["pinned"]
    assert pinned["bytes"] == run.json
    assert [(line["line"], line["requested"], line["bytes"]) for line in pinned["lines"]] == [
        (2, 6 * 140 * MIB, 6 * 256 * MIB),
        (3, 16 * MIB, 16 * MIB),
    ]
    (finding,) = report["findings"]
    assert (finding["kind"], finding["line"]) == ("pinned_rounding", 2)

    cured = gpu.run(OFFLOAD, alloc_conf=finding["paste"].partition("=")[2], fresh=True)
    assert run.json - cured.json == finding["bytes"]
    assert not cured.report()["findings"]
