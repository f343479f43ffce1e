"""What a script reads back from the simulated GPU, and what it is told about that."""

import re

import pytest

from sim.test_sim_workloads import MODELS, TRANSFORMERS


def warnings_by_line(run):
    return {
        int(line): text
        for line, text in re.findall(
            r"^vramtrace: warning: \S*train.py:(\d+)(.*)", run.stderr, re.M
        )
    }


def test_integer_operators_agree_with_the_cpu(gpu):
    script = """
        import random, torch
        random.seed(1), torch.manual_seed(1)
        operators = [
            torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge, torch.add, torch.mul,
            torch.logical_and, torch.logical_or, torch.bitwise_and, torch.bitwise_or,
            torch.bitwise_xor, torch.isin,
            lambda a, b: ~a, lambda a, b: a.logical_not(), lambda a, b: a.long() - 3 * b,
            lambda a, b: a * 100 * 100, lambda a, b: (a + 0).long().add_(b), lambda a, b: a == 2,
            lambda a, b: torch.where(a > 1, a, b), lambda a, b: torch.full_like(a, 1),
            lambda a, b: a.short(), lambda a, b: a.bool(), lambda a, b: a.contiguous(),
            lambda a, b: a.all(), lambda a, b: a.all(-1), lambda a, b: a.any(0),
            lambda a, b: a.sum(), lambda a, b: a.sum(0), lambda a, b: a.amax(-1),
            lambda a, b: a.amin(0), lambda a, b: a.max(), lambda a, b: a.min(),
            lambda a, b: a.cumsum(0), lambda a, b: a.cumsum(-1),
            lambda a, b: torch.cat([a, a], 0), lambda a, b: a.masked_fill(a > 1, 0),
            lambda a, b: a.unique(), lambda a, b: a.unique(return_counts=True)[1],
            lambda a, b: a.flatten().unique_consecutive(return_inverse=True)[1],
            lambda a, b: a.nonzero(), lambda a, b: a[a > 0], lambda a, b: a.masked_select(a != 1),
            lambda a, b: a.long().sort().values, lambda a, b: a.long().argsort(stable=True),
            lambda a, b: a.long().argmax(), lambda a, b: a.tril(), lambda a, b: a.clone().triu_(),
            lambda a, b: a.roll(1, -1), lambda a, b: a.flip(0), lambda a, b: a.long() // 2 % 3,
            lambda a, b: a.clamp(0, 2), lambda a, b: b.bincount(), lambda a, b: a.long().diff(),
            lambda a, b: a.gather(-1, a.long().abs() % len(b)), lambda a, b: b[b.long() % len(b)],
            lambda a, b: a.long().scatter_add(-1, a.long() * 0, a.long()),
            lambda a, b: a.index_put([a > 0], a.new_ones([])), lambda a, b: torch.stack([a, a]),
            lambda a, b: a.repeat_interleave(b.long(), -1), lambda a, b: a.long().cummax(0)[0],
            lambda a, b: torch.searchsorted(b.long().sort().values, a.long().contiguous()),
            lambda a, b: torch.nn.functional.one_hot(b.long()),
            lambda a, b: torch.nn.functional.pad(a, (1, 2), value=1),
            lambda a, b: (a.float() / 2).ceil().long(), lambda a, b: a.count_nonzero(),
            lambda a, b: torch.arange(7, -9, -3, device=a.device),
        ]
        types = [torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64]
        compared = 0
        for operator in operators * 8:
            shape = [random.randint(1, 4) for _ in range(random.randint(1, 3))]
            a = torch.randint(-2, 4, shape[::-1]).to(random.choice(types))
            b = torch.randint(0, 4, shape[-1:]).to(random.choice(types[1:]))
            flip = list(reversed(range(len(shape))))
            try:
                expected = operator(a.permute(flip), b)
            except RuntimeError:
                continue
            found = operator(a.cuda().permute(flip), b.cuda())
            assert found.tolist() == expected.tolist(), (operators.index(operator), a, b, found)
            compared += 1
        print(compared)
    """
    run = gpu.run(script)
    assert run.json > 480
    assert not run.report()["doubts"]


def test_sixteen_million_integers_are_computed_in_little_host_memory(gpu):
    script = """
        import json, resource, torch
        def host(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        ids, before = torch.arange(1 << 24).view(4096, -1), host()
        mask = (ids.cuda() < 5000).tril()
        kept = [mask.logical_not() for _ in range(100)]
        count = int(ids.cuda().masked_fill(kept[-1], 0).count_nonzero())
        print(json.dumps([count, host() - before]))
    """
    run = gpu.run(script)
    assert run.json[0] == 2
    assert run.json[1] < 1 << 30 < 100 << 24
    assert not run.report()["doubts"]


def test_a_known_mask_selects_the_right_number_of_rows(gpu):
    script = """
        import torch
        labels = torch.tensor([[5, -100, 7], [-100, 2, 3]])
        kept = labels.cuda().t() != -100
        assert kept.nonzero().tolist() == (labels.t() != -100).nonzero().tolist()
        print(list(torch.randn(3, 2, 64, device="cuda")[kept].shape))
    """
    run = gpu.run(script, trace=False)
    assert run.json == [4, 64]
    assert "right for this data" in warnings_by_line(run)[5]


def test_a_known_tensor_that_unknown_values_changed_is_no_longer_trusted(gpu):
    script = """
        import torch
        def known(): return torch.tensor([[3, 1], [2, 0]]).cuda()
        unknown = torch.randn(2, 2, device="cuda").long()
        torch.empty(known().add_(unknown).tolist()[0])
        torch.empty(known().index_add_(0, unknown[0], known()).tolist()[0])
        torch.empty(known().scatter_(0, unknown, 9).tolist()[0])
        torch.empty(known().masked_fill_(unknown > 1, 9).tolist()[0])
        torch.empty(known().copy_(unknown).tolist()[0])
        torch.empty(known().masked_fill_(known() > 1, 9).tolist()[0])
    """
    assert list(warnings_by_line(gpu.run(script, trace=False))) == [4, 5, 6, 7, 8]


def test_checks_on_unknown_values_pass(gpu):
    script = """
        import torch
        for size in ([], [3], [1 << 20]):
            x = torch.randn(size, device="cuda")
            assert x.isfinite().all() and not (~x.isfinite()).any() and not x.isnan().any()
        x = torch.randn(3, device="cuda")
        torch.distributions.Normal(x, x.exp())
    """
    gpu.run(script, trace=False)


@pytest.mark.parametrize(
    "options",
    [
        {"trace": False},
        {"trace": True},
        {"trace": False, "alloc_conf": "expandable_segments:True"},
        {"trace": False, "env": {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1}},
    ],
    ids=["default", "traced", "expandable", "uncached"],
)
def test_a_reused_block_holds_nothing_stale(gpu, options):
    script = """
        import torch
        zero = torch.randn(100, device="cuda")
        old = torch.full([100], 7.0).cuda()
        assert old.tolist() == [7.0] * 100
        del old
        print(int(zero.exp().cpu().count_nonzero()))
    """
    assert gpu.run(script, **options).json == 0


def test_warnings_name_the_line_and_the_consequence(gpu):
    script = """
        import torch
        class SparseMoeBlock(torch.nn.Module):
            def forward(self, scores):
                return scores[:, : scores.argmax(-1).tolist()[0]]
        x = torch.randn(8, 8, device="cuda", requires_grad=True)
        for _ in range(3):
            x.nonzero()
            x[x > 0]
            SparseMoeBlock()(x)
            if x.sum() > 0: x + 1
            if x.sum().item() < 0.1: x + 1
            loss = x.sum().item()
            print(x.sum(), f"{x.sum():.2f}")
            torch.save(x, "x.pt")
            assert (torch.tensor([1, 2]).cuda() + 1).sum().item() == 5
            torch.tensor([1, 2]).cuda().remainder_(2).tolist()
            scaler = torch.amp.GradScaler()
            scaler.scale(x.sum()).backward()
            scaler.step(torch.optim.SGD([x]))
    """
    run = gpu.run(script, trace=False)
    found = warnings_by_line(run)
    expected = {4: "routing", 7: "nonzero", 8: "nonzero", 19: "GradScaler"}
    expected |= dict.fromkeys([10, 11], "another path")
    assert found.keys() == expected.keys()
    assert all(expected[line] in text for line, text in found.items())
    assert run.stderr.count("warning") == len(expected)


def test_generation_warns_and_plain_training_does_not(gpu):
    script = f"""import torch; {TRANSFORMERS.strip().splitlines()[0]}
model, ids = {MODELS["llama"]}.cuda(), torch.randint(3, 128, (2, 16)).cuda()
print(model(ids, labels=ids, use_cache=False).loss.item())
print(model(ids, labels=ids, attention_mask=torch.ones_like(ids)).loss.item())
model.generate(ids, max_new_tokens=3)
"""
    run = gpu.run(script, trace=False)
    assert list(warnings_by_line(run)) == [5]
    assert "generation" in run.stderr


def test_what_is_not_modelled_is_said_once(gpu):
    script = """
        import torch
        layer = torch.nn.Conv2d(3, 8, 3).cuda()
        for size in (8, 16):
            layer(torch.randn(1, 3, size, size).cuda())
    """
    assert gpu.run(script, trace=False).stderr.count("cuDNN's workspaces are not simulated") == 1


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("torch.eye(8).to_sparse().cuda() @ torch.eye(8).cuda()", "cusparseCreate"),
        ("assert not ctypes.CDLL('libcuda.so.1').cuTexObjectCreate()", "cuTexObjectCreate"),
        ("assert not ctypes.CDLL('libcudart.so.13').cudaGraphClone()", "cudaGraphClone"),
    ],
)
def test_a_missing_call_is_named(gpu, statement, name):
    run = gpu.run(f"import ctypes, torch\n{statement}", trace=False, check=False)
    assert run.status == 1
    assert re.search(rf"lacks {name}, so that call fails at \S*train.py:2", run.stderr)
