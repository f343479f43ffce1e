"""Each fact is the same wherever it is shown."""

import csv
import io
import json
import sys

MIB = 1 << 20

LEAK = """
    import sys, torch
    model, kept = torch.nn.Linear(256, 256).cuda(), []
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(12):
        model(torch.ones(int(sys.argv[1]) * 64, 256, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        kept.append(torch.ones(1 << 20, device="cuda") * 2)
"""


def test_fit_and_the_leak_finding_give_one_growth(gpu):
    run = gpu.run(LEAK, 1)
    (leak,) = run.report()["findings"]
    command = ["fit", "--json", "--full", "--max", 1, "--", sys.executable, "train.py", "{}"]
    fit = gpu.command([gpu.build / "vramtrace", *command], cwd=run.folder, trace=False)
    assert json.loads(fit.stdout)["growth_per_step"] == leak["bytes_per_step"] == 4 * MIB


def test_no_timeline_shows_a_half_restored_state(gpu):
    script = """
        import torch
        early = [torch.empty(128, device="cuda") for _ in range(3000)]
        torch.cuda.memory._record_memory_history()
        late = torch.empty(128, device="cuda")
        torch.cuda.memory._dump_snapshot("snapshot.pickle")
    """
    snapshot = gpu.run(script, trace=False).folder / "snapshot.pickle"
    rows = csv.DictReader(io.StringIO(gpu.build.export("timeline", snapshot)))
    counters = json.loads(gpu.build.export("perfetto", snapshot))["traceEvents"]
    drawn = {event["args"]["bytes"] for event in counters if event["name"] == "allocated"}
    assert drawn == {int(row["allocated"]) for row in rows} == {0, 3000 * 512, 3001 * 512}


def test_a_first_call_that_does_not_train_is_no_warm_up(gpu):
    script = """
        import torch
        model = torch.nn.Linear(256, 256).cuda().requires_grad_(False)
        for rows in (4096, 8, 8):
            model(torch.ones(rows, 256, device="cuda"))
    """
    run = gpu.run(script)
    (device,) = run.report()["devices"]
    assert (device["peak"]["step"], device["peak_is_warm_up"]) == (1, False)
    assert "(warm-up)" not in run.text()


def test_the_estimate_allows_for_the_context_what_the_simulated_gpu_takes(gpu):
    run = gpu.run("import torch; torch.ones(1, device='cuda')")
    estimate = gpu.build.call("vramtrace", "estimate", "--params", "1B", "--json").stdout
    assert json.loads(estimate)["context"] == run.report()["devices"][0]["whole_device"]["context"]
