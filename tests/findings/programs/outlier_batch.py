import torch
from kit import adam, main, update
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.feed = nn.Linear(256, 768), nn.Linear(256, 256)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        mixed = (q @ k.mT).softmax(-1) @ v
        return x + self.feed(mixed.transpose(1, 2).flatten(2)).relu()


def encoder():
    return nn.Sequential(nn.Linear(80, 256), *[Block() for _ in range(4)]).cuda()


def convolutions():
    layers = [each for _ in range(5) for each in (nn.Conv2d(48, 48, 3, padding=1), nn.GELU())]
    return nn.Sequential(nn.Conv2d(3, 48, 3), *layers).cuda()


def without(outlier, sizes, fixed):
    return [size for size in sizes if size != outlier or not fixed]


def long_utterance(fixed):
    model = encoder()
    optimizer = adam(model)
    for frames in without(6000, [400, 310, 450, 380, 290, 6000, 400], fixed):
        features = torch.randn(8000 // frames, frames, 80, device="cuda")  # blamed
        model(features).mean().backward()
        update(optimizer)
    return {"dimension": 6000, "usual_dimension": 450}


def large_image(fixed):
    model = convolutions()
    optimizer = adam(model)
    for side in without(1100, [400, 440, 380, 420, 1100, 410], fixed):
        images = torch.randn(2, 3, side, side + 20, device="cuda")  # blamed
        model(images).mean().backward()
        update(optimizer)


def hub_in_a_graph(fixed):
    message = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)).cuda()
    optimizer = adam(message)
    for edges in without(900_000, [90_000, 120_000, 100_000, 80_000, 900_000, 110_000], fixed):
        nodes = torch.randn(10_000, 128, device="cuda")
        source, target = torch.randint(10_000, (2, edges), device="cuda")  # blamed
        for _ in range(3):
            nodes = nodes.index_add(0, target, message(nodes[source]))
        nodes.mean().backward()
        update(optimizer)
    return {"dimension": 900_000, "usual_dimension": 120_000}


def one_micro_batch(fixed):
    model = encoder()
    optimizer = adam(model)
    lengths = without(2400, [500, 450, 520, 480, 510, 490, 2400, 470, 500], fixed)
    for number, frames in enumerate(lengths, 1):
        features = torch.randn(8, frames, 80, device="cuda")  # blamed
        model(features).mean().backward()
        if number % 4 == 0:
            update(optimizer)
    return {"dimension": 2400, "usual_dimension": 520}


def long_request(fixed):
    model = encoder()
    for frames in without(9000, [900, 1200, 700, 1000, 1100, 9000, 800], fixed):
        with torch.no_grad():
            features = torch.randn(1, frames, 80, device="cuda")  # blamed
            model(features).cpu()
    return {"dimension": 9000, "usual_dimension": 1200}


def third_batch(fixed):
    model = encoder()
    optimizer = adam(model)
    for frames in without(2500, [500, 460, 2500, 480, 440, 490], fixed):
        features = torch.randn(8, frames, 80, device="cuda")  # blamed
        model(features).mean().backward()
        update(optimizer)
    return {"dimension": 2500, "usual_dimension": 500}


def train_on(sides, batches=None):
    model = convolutions()
    optimizer = adam(model)
    for side, size in zip(sides, batches or [2] * len(sides), strict=True):
        model(torch.randn(size, 3, side, side, device="cuda")).mean().backward()
        update(optimizer)
    return model


def sizes_spread_widely():
    train_on([200, 520, 340, 610, 260, 450, 700, 380, 560, 300])


def second_stage_at_a_higher_resolution():
    train_on([200] * 6 + [600] * 4)


def sweep_of_batch_sizes():
    train_on([200] * 6, [1, 2, 4, 8, 16, 32])


def evaluation_in_larger_batches():
    model = train_on([200] * 6)
    with torch.no_grad():
        model(torch.randn(64, 3, 200, 200, device="cuda"))


main(globals())
