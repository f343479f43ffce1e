"""What the hooks on autograd, autocast and CUDA graphs record, held against PyTorch's own word."""

import pytest

from tracer.events import read_events

SAVED, PACKED, LEAF, WEIGHT = 1, 2, 4, 8
OBSERVED, KEEPS, CREATES, RETURNS = 1, 2, 4, 8
BEGIN, END, REPLAY = range(3)

MODEL = """
import json, torch
from torch import nn
model = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.LayerNorm(96), nn.Linear(96, 32)).cuda()
x = torch.randn(48, 64, device="cuda")
def address(tensor):
    return tensor.untyped_storage().data_ptr()
"""

ODD_TENSORS = """
import warnings
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor
warnings.simplefilter("ignore")
class Plain(torch.Tensor):
    pass
def train(make, use=lambda t: (t @ t).sin()):
    leaf = make().requires_grad_()
    with torch.autocast("cuda", torch.float16):
        result = use(leaf)
    result.sum().backward()
    return [type(result).__name__, str(result.dtype), list(leaf.grad.shape)]
def square(device="cuda"):
    return torch.ones(8, 8, device=device)
def sharded():
    import torch.distributed as dist
    from torch.distributed._tensor import DTensor, Replicate, init_device_mesh
    dist.init_process_group("nccl", rank=0, world_size=1, store=dist.HashStore())
    return DTensor.from_local(square(), init_device_mesh("cuda", (1,)), [Replicate()])
seen = {
    "cpu": train(lambda: square("cpu")),
    "meta": train(lambda: square("meta")),
    "empty": train(lambda: torch.ones(0, 0, device="cuda")),
    "sparse": train(lambda: square("cpu").to_sparse(), lambda t: (t * t).to_dense()),
    "subclass": train(lambda: square().as_subclass(Plain)),
    "wrapper": train(lambda: TwoTensor(square(), square())),
    "dtensor": train(sharded, torch.sin),
    "functorch": list(torch.func.vmap(torch.func.grad(lambda t: t.sin().sum()))(square()).shape),
}
with FakeTensorMode():
    seen["fake"] = train(square)

def refuse(tensor):
    raise KeyError("from a hook")
def error_of(work):
    try:
        work()
    except Exception as error:
        return [type(error).__name__, str(error)[:30]]
with torch.inference_mode():
    frozen = x + 1
seen["inference tensor"] = error_of(lambda: model(frozen))
with torch.autograd.graph.saved_tensors_hooks(refuse, refuse):
    seen["hook"] = error_of(lambda: model(x))
with torch.autocast("cuda", torch.float16):
    seen["cast"] = error_of(lambda: model(x[:1].expand(1 << 36, 64)))
seen["replay"] = error_of(torch.cuda.CUDAGraph().replay)
seen["afterwards"] = train(square)
print(json.dumps(seen))
"""


def events_of(gpu, source, *kinds, **options):
    run = gpu.run(MODEL + source, **options)
    return run, read_events(gpu.build, run.trace, *kinds)


def with_role(events, role):
    return [event.address for event in events if event.kind == "role" and event.roles & role]


def test_saved_blocks_and_leaves_are_those_in_pytorchs_graph(gpu):
    script = """
model[0].bias.requires_grad_(False)
loss = model(x)[:, :5].square().sum()
saved, leaves, nodes = set(), set(), [loss.grad_fn]
for node in nodes:
    nodes += [following for following, _ in node.next_functions if following]
    held = (getattr(node, name) for name in dir(node) if name.startswith("_saved_"))
    saved |= {address(t) for t in held if isinstance(t, torch.Tensor) and t.is_cuda}
    leaves |= {address(node.variable)} if hasattr(node, "variable") else set()
print(json.dumps([sorted(saved), sorted(leaves)]))
"""
    run, events = events_of(gpu, script)
    assert [sorted(with_role(events, SAVED)), sorted(with_role(events, LEAF))] == run.json
    assert len(run.json[1]) == 5
    assert not with_role(events, PACKED)


def test_a_role_is_written_once_and_a_hooks_tensors_are_told_apart(gpu):
    script = """
for _ in range(3):
    model(x).sum().backward()
with torch.autograd.graph.save_on_cpu():
    model(x)
print(json.dumps([address(x), address(model[3].weight)]))
"""
    run, events = events_of(gpu, script, "role")
    roles = [[event.roles for event in events if event.address == each] for each in run.json]
    assert list(map(sorted, roles)) == [[SAVED, PACKED], [SAVED, PACKED, LEAF, WEIGHT]]


def test_each_cast_names_its_source_and_a_cached_one_is_no_new_cast(gpu):
    script = """
with torch.autocast("cuda", torch.float16):
    model[0](x), model[0](x.half())
print(json.dumps(sorted(map(address, [x, *model[0].parameters()]))))
"""
    run, events = events_of(gpu, script, "cast")
    assert sorted(event.address for event in events) == run.json


def test_each_backward_call_has_its_kind(gpu):
    script = """
model(x).sum().backward()
model(x).sum().backward(retain_graph=True)
torch.autograd.grad(model(x).sum(), model[0].weight)
torch.autograd.grad(model(x).sum(), model[0].weight, create_graph=True)
"""
    events = [e for e in events_of(gpu, script, "alloc")[1] if "backward" in e.flags]
    kinds = {(next(f.line for f in e.python if "train" in f.file), e.backward) for e in events}
    expected = [0, KEEPS, RETURNS, KEEPS | CREATES | RETURNS]
    assert [kind for _, kind in sorted(kinds)] == [OBSERVED | kind for kind in expected]


def test_captures_and_replays_name_their_graph(gpu):
    script = """
graphs = [torch.cuda.CUDAGraph() for _ in range(2)]
for graph in graphs:
    with torch.cuda.graph(graph):
        x + 1
for index in (1, 0, 1):
    graphs[index].replay()
"""
    calls = [(event.address, event.bytes) for event in events_of(gpu, script, "graph")[1]]
    captures = [(1, BEGIN), (1, END), (2, BEGIN), (2, END)]
    assert calls == [*captures, (2, REPLAY), (1, REPLAY), (2, REPLAY)]


def test_odd_tensors_and_exceptions_pass_through_unchanged(gpu):
    traced, bare = (gpu.run(MODEL + ODD_TENSORS, trace=trace) for trace in (True, False))
    assert traced.json == bare.json
    errors = [traced.json[name][0] for name in ("inference tensor", "hook", "cast", "replay")]
    assert errors == ["RuntimeError", "KeyError", "OutOfMemoryError", "RuntimeError"]
    # Of all those leaves, only the subclass's and the last have memory of their own.
    events = read_events(gpu.build, traced.trace, "alloc", "role")
    dims, leaves = {}, []
    for event in events:
        if event.kind == "alloc":
            dims[event.address] = event.dims
        elif event.roles & LEAF:
            leaves.append(dims[event.address])
    assert leaves.count([8, 8]) == 2


@pytest.mark.slow
def test_roles_survive_the_size_cap(gpu):
    script = """
for _ in range(40_000):
    x + 1
kept = model(x)
for _ in range(120_000):
    x + 1
print(address(model[3].weight))
"""
    run, events = events_of(gpu, script, "role", env={"VRAMTRACE_MAX_SIZE": "256KiB"})
    restored = [e.roles for e in events if e.address == run.json and "restored" in e.flags]
    assert restored[-1] == LEAF | SAVED | WEIGHT
