"""Routers and detectors, whose shapes depend on unknown values. A run on the CPU is the judge."""

import pytest

ROUTERS = """
    import json, torch
    from torch import nn
    TOKENS, EXPERTS, K = 256, 8, 2

    def by_mask(chosen):
        return [(chosen == expert).any(-1).nonzero()[:, 0] for expert in range(EXPERTS)]

    def by_where(chosen):
        hot = nn.functional.one_hot(chosen, EXPERTS).permute(2, 1, 0)
        return [torch.where(mask)[1] for mask in hot]

    def by_split(chosen):
        counts = chosen.flatten().bincount(minlength=EXPERTS).tolist()
        return (chosen.flatten().argsort() // K).split(counts)

    def by_histogram(chosen):
        counts = torch.histc(chosen.flatten().float(), EXPERTS, 0, EXPERTS).long()
        return (chosen.flatten().argsort() // K).split(counts.tolist())

    def step(dispatch):
        gate = nn.Linear(64, EXPERTS).cuda()
        experts = nn.ModuleList(nn.Linear(64, 64) for _ in range(EXPERTS)).cuda()
        x = torch.randn(TOKENS, 64, device="cuda")
        weights, chosen = gate(x).softmax(-1).topk(K)
        out, shares = x * weights[:, :1], dispatch(chosen)
        for expert, rows in zip(experts, shares):
            out = out.index_add(0, rows, expert(x[rows]))
        out.sum().backward()
        return [len(rows) for rows in shares]

    print(json.dumps([step(each) for each in (by_mask, by_where, by_split, by_histogram)]))
"""

MIXTRAL = """
    import json, torch, transformers
    from torch.utils._python_dispatch import TorchDispatchMode

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            if function is torch.ops.aten.mm.default and arguments[1].shape == (64, 2 * 96):
                rows.append(len(arguments[0]))
            return function(*arguments, **options or {})

    config = transformers.MixtralConfig(num_hidden_layers=2, hidden_size=64, intermediate_size=96,
        num_attention_heads=2, num_key_value_heads=2, vocab_size=128)
    found = {}
    for device in ("cpu", "cuda"):
        model = transformers.AutoModelForCausalLM.from_config(
            config, experts_implementation="eager").to(device)
        ids, rows = torch.randint(128, (2, 128)).to(device), []
        with Products():
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        trained = sum(weight.grad is not None for weight in model.parameters())
        found[device] = {"products": len(rows), "rows": sum(rows), "trained": trained}
    print(json.dumps(found))
"""

FASTER_RCNN = """
    import json, torch, torchvision
    from torchvision.models.detection import FasterRCNN, rpn

    def run(device):
        backbone = torch.nn.Conv2d(3, 8, 4, 4)
        backbone.out_channels = 8
        anchors = rpn.AnchorGenerator(((16, 32, 64),), ((0.5, 1, 2),))
        model = FasterRCNN(backbone, 3, 128, 128, rpn_anchor_generator=anchors).to(device)
        shapes = []
        model.roi_heads.box_head.register_forward_pre_hook(
            lambda _, inputs: shapes.append(list(inputs[0].shape)))
        boxes = torch.tensor([[10.0, 20, 100, 110], [5, 5, 40, 60]]).to(device)
        targets = [{"boxes": boxes, "labels": torch.tensor([1, 2]).to(device)}] * 2
        images = list(torch.rand(2, 3, 128, 128).to(device))
        sum(model(images, targets).values()).backward()
        assert all(weight.grad is not None for weight in model.parameters())
        with torch.no_grad():
            return [len(each["boxes"]) for each in model.eval()(images)], shapes[0]

    print(json.dumps([run("cpu"), run("cuda")]))
"""


def directions(run):
    return {doubt["direction"] for doubt in run.report()["doubts"]}


def test_routing_is_even(gpu):
    run = gpu.run(ROUTERS)
    assert run.json == [[64] * 8] * 4
    doubts = run.report()["doubts"]
    by_line = {doubt["line"]: doubt["direction"] for doubt in doubts}
    assert all("even" in doubt["what"] for doubt in doubts), doubts
    # A count that is read outside any router may as well be of classes.
    assert by_line == {6: "more", 10: "more", 13: "either", 18: "either"}


def test_the_worst_routing_crowds_two_experts_and_still_trains_all(gpu):
    run = gpu.run(ROUTERS, routing="worst")
    assert run.json == [[253, 253, 1, 1, 1, 1, 1, 1]] * 4
    assert directions(run) == {"less", "either"}


def test_mixtrals_eager_experts_get_as_many_tokens_as_on_the_cpu(gpu):
    run = gpu.run(MIXTRAL)
    assert run.json["cuda"] == run.json["cpu"]
    assert run.json["cuda"]["rows"] == 2 * 2 * 256
    assert "more" in directions(run)


def test_faster_rcnn_is_as_full_as_its_limits_allow(gpu):
    run = gpu.run(FASTER_RCNN)
    cpu, simulated = run.json
    assert simulated == cpu == [[100, 100], [1024, 8, 7, 7]]
    assert "less" in directions(run)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--routing", "worst"], "--routing needs --simulate"),
        (["--simulate", "t4", "--routing", "uneven"], "must be even or worst"),
    ],
)
def test_bad_routing_is_refused(build, flags, message):
    result = build.call("vramtrace", "run", *flags, "--", "true", check=False)
    assert result.returncode == 2
    assert message in result.stderr
