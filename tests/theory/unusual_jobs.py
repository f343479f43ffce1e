"""Jobs whose last step is unlike the one before, or whose batch is not their first dimension.

The arguments are a job's name and its own. Prints the peak.
"""

import sys

import torch
from torch import nn
from torch.nn import functional

torch.set_default_device("cuda")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(512, 2048), nn.Linear(2048, 512)

    def forward(self, x):
        return x + self.down(functional.gelu(self.up(x)))


def tower(blocks=8):
    return nn.Sequential(*(Block() for _ in range(blocks)), nn.Linear(512, 512))


def update(optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def unfreezing():
    model = tower()
    optimizer = torch.optim.Adam(model.parameters())
    model[:-1].requires_grad_(False)
    for step in range(6):
        if step == 4:
            model.requires_grad_(True)
        update(optimizer, model(torch.randn(8192, 512)).mean())


def adversaries():
    generator, critic = tower(4), tower(4)
    optimizers = [torch.optim.SGD(each.parameters()) for each in (generator, critic)]
    for _ in range(2):
        fake = generator(torch.randn(8192, 512))
        update(optimizers[1], critic(fake.detach()[:1024]).mean())
        update(optimizers[0], critic(fake).mean())


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(512, 16384), nn.Linear(16384, 16384 // 2))

    def forward(self, x):
        return self.layers(x)


def decoding_after_sampling():
    sampler, decoder = tower(), Decoder()
    with torch.no_grad():
        x = torch.randn(8192, 512)
        for _ in range(4):
            x = sampler(x)
        decoder(x)


def predicting(purpose):
    inputs = torch.randn(8192, 512, requires_grad=purpose == "saliency")
    tower().eval()(inputs).sum().backward()


def sequence_first(batch):
    model = nn.LSTM(256, 256, num_layers=2)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        update(optimizer, model(torch.randn(3000, int(batch), 256))[0].mean())


class Messages(nn.Module):
    def __init__(layer):
        super().__init__()
        layer.linear = nn.Linear(64, 64)

    def forward(layer, nodes, source, target):
        return nodes.index_add(0, target, layer.linear(nodes[source]).tanh() * 2)


class GraphNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Messages() for _ in range(6))

    def forward(self, nodes, *edges):
        for layer in self.layers:
            nodes = layer(nodes, *edges)
        return nodes


def whole_graph():
    model, nodes = GraphNet(), torch.randn(5000, 64)
    edges = torch.randint(5000, (2, 200_000))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        update(optimizer, model(nodes, *edges).mean())


def instance_norm(batch):
    layers = [each for _ in range(4) for each in (nn.Conv2d(16, 16, 1), nn.InstanceNorm2d(16))]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        update(optimizer, model(torch.randn(int(batch), 16, 512, 512)).mean())


def whisper(checkpointed):
    import transformers

    sizes = {"encoder_layers": 3, "decoder_layers": 3, "vocab_size": 51865, "use_cache": False}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes))
    if int(checkpointed):
        model.gradient_checkpointing_enable()
        for layer in [*model.model.encoder.layers, *model.model.decoder.layers][
            int(checkpointed) :
        ]:
            layer.gradient_checkpointing = False
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(2):
        made = model.model(torch.randn(8, 80, 3000), None, torch.zeros(8, 448, dtype=torch.long))
        update(optimizer, made.last_hidden_state.mean())
        del made


globals()[sys.argv[1]](*sys.argv[2:])
print(torch.cuda.max_memory_allocated())
