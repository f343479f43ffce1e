"""A trace says where an unknown value may have changed an allocation, and nowhere else."""

import textwrap

from sim.test_sim_workloads import MODELS, TRANSFORMERS

START = """\
import json, logging, math, sys, torch, tqdm
x = torch.randn(8, 8, device="cuda", requires_grad=True)
loss, ids = x.sum(), torch.arange(8, device="cuda")
def work(size=1): return torch.empty(int(size) + 1, device="cuda")
"""

STEERS = [
    "if loss > 0: work()",
    "if loss.item() < 0.1:\n    work()",
    "value = loss.item()\nwhile value > 1:\n    value = work().numel() - 2",
    "work(int(loss))",
    "count = (x > 0).sum().item()\ntorch.zeros(count, device='cuda')",
    "x[: (x > 0).sum()]",
    "for _ in range((x > 0).sum()): work()",
    "x[x > 0]",
    "x.nonzero()",
    "torch.masked_select(x, x > 0)",
    "x.long().unique()",
    "x.long().flatten().bincount()",
    "ids.repeat_interleave((x > 0).sum(1))",
    "sizes = (x > 0).sum(1).tolist()\n[work(size) for size in sizes]",
    "kept = (x > 0).cpu().numpy()\nx[kept]",
    "work.share = loss.item()\nwork(int(work.share * 8))",
    "def keep(share):\n    work.kept = share\nkeep(loss.item())\nwork(int(work.kept * 8))",
    "work() if loss.item() > 0 else None",
]

HARMLESS = [
    "print(loss, x, f'{loss:.2f}', loss.item())",
    "total = 0.0\ntotal += loss.item() * 8\nprint(total / 3)",
    "history = []\nhistory.append(loss.item())\nprint(sum(history) / len(history))",
    "logging.info('loss %f', float(loss))",
    "json.dump({'loss': loss.item(), 'perplexity': math.exp(loss.item())}, sys.stdout)",
    "tqdm.tqdm(disable=True).set_postfix(loss=loss.item())",
    "right = 0\nright += (x.argmax(1) == ids).sum().item()\nprint(right / 8)",
    "predictions = []\npredictions.extend(x.argmax(1).cpu().tolist())\nprint(predictions)",
    "best, value = 9.0, loss.item()\nif value < best:\n    best = value\n    torch.save(x, 'x.pt')",
    "if not math.isfinite(loss.item()):\n    sys.exit(1)",
    "if torch.isnan(loss):\n    raise ValueError",
    "assert x.isfinite().all()",
    "loss.backward(retain_graph=True)\nprint(torch.nn.utils.clip_grad_norm_([x], 1.0).item())",
    "torch.nn.init.trunc_normal_(x.detach())",
    "x[ids % 2 == 0]",
    "if ids.masked_fill(ids > 3, 0).sum() > 2: work()",
]


def script_of(cases):
    """The script, and the case that each of its lines belongs to."""
    script, owners = START, {}
    for number, case in enumerate(cases):
        first = script.count("\n") + 2
        script += f"def case{number}():\n{textwrap.indent(case, '    ')}\ncase{number}()\n"
        owners.update(dict.fromkeys(range(first, first + case.count("\n") + 1), case))
    return script, owners


def doubted(gpu, cases):
    script, owners = script_of(cases)
    return {
        owners.get(doubt["line"], doubt["line"]) for doubt in gpu.run(script).report()["doubts"]
    }


def test_a_value_that_steers_raises_a_doubt(gpu):
    assert doubted(gpu, STEERS) == set(STEERS)


def test_a_value_that_is_known_or_only_shown_raises_none(gpu):
    assert doubted(gpu, HARMLESS) == set()


def test_ordinary_training_raises_none(gpu):
    script = f"""import torch\n{TRANSFORMERS}
for model in ({", ".join(MODELS.values())}):
    optimizer, scaler = torch.optim.AdamW(model.cuda().parameters()), torch.amp.GradScaler()
    for step in range(2):
        ids = torch.randint(3, 128, (2, 16), device="cuda")
        mask = (torch.arange(16) < torch.tensor([[16], [9]])).long().cuda()
        with torch.autocast("cuda"):
            loss = model(ids, attention_mask=mask, labels=ids.masked_fill(mask == 0, -100)).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        print(step, loss.item())
"""
    run = gpu.run(script)
    assert run.report()["doubts"] == []
    assert "DOUBT" not in run.text()


def test_every_view_gives_the_line_and_the_direction(gpu):
    run = gpu.run(START + "x[x > 0]\nif loss > 0: work()\n")
    steered, selected = run.report()["doubts"]
    assert steered["file"] == selected["file"] == str(run.folder / "train.py")
    assert [(each["line"], each["direction"]) for each in (steered, selected)] == [
        (6, "either"),
        (5, "less"),
    ]
    for flags in ([], ["--brief"]):
        head = " ".join(" ".join(run.text(*flags).splitlines()[:9]).split())
        assert f"DOUBT train.py:6: {steered['what']}" in head
        assert f"DOUBT train.py:5: {selected['what']}" in head
    assert selected["what"].endswith("A real run may need less memory.")


def test_zeros_that_a_foreign_kernel_may_have_filled_are_not_trusted(gpu):
    script = """
        import ctypes, torch
        def launch():
            assert not ctypes.CDLL("libcuda.so.1").cuLaunchKernel(*[None] * 11)
        read, counts = (torch.zeros(4, dtype=torch.int32, device="cuda") for _ in range(2))
        read + 1
        launch()
        torch.empty(read.sum().item())
        torch.empty(counts.sum().item())
    """
    assert [doubt["line"] for doubt in gpu.run(script).report()["doubts"]] == [8]


def test_what_a_graph_computes_is_not_trusted(gpu):
    script = """
        import torch
        size, graph = torch.ones([], dtype=int, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            doubled = 2 * size
        size.fill_(1000)
        graph.replay()
        torch.empty(doubled.item())
    """
    assert [doubt["line"] for doubt in gpu.run(script).report()["doubts"]] == [7]
