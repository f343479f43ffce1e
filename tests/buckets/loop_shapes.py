"""Loops that do not simply call one model. The argument names one.

The referee reads autograd's graph here and installs no hook, so tensors are saved as in any script.
"""

import copy
import sys

import torch
from models import TASKS, VOCABULARY
from referee import Referee
from torch import nn
from torch.func import functional_call
from torch.nn import functional

referee = Referee()
referee.reads_graph = True


def placed(*modules):
    referee.models += [module.cuda() for module in modules]
    return modules if len(modules) > 1 else modules[0]


def batch(*size):
    x = torch.randn(size, device="cuda")
    referee.note("input", x)
    return x


def result(tensor):
    referee.note("output", tensor)
    referee.logits = tensor.shape
    return tensor


def train(loss, *trained, after=lambda: None):
    weights = [p for t in trained for p in (t.parameters() if isinstance(t, nn.Module) else [t])]
    optimizer = torch.optim.Adam(weights)
    referee.optimizers.append(optimizer)
    for _ in range(3):
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()
        after()


def mlp(*widths):
    pairs = zip(widths, widths[1:])
    return nn.Sequential(*[m for pair in pairs for m in (nn.Linear(*pair), nn.GELU())][:-1])


def averaged(model):
    average = copy.deepcopy(model).requires_grad_(False)
    referee.claim("optimizer", lambda: [list(average.parameters()), list(average.buffers())])
    return lambda: torch._foreach_lerp_(
        list(average.parameters()), [p.detach() for p in model.parameters()], 0.01
    )


def no_root():
    layers = placed(nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1) for _ in range(8)))
    head = placed(nn.Linear(16, 10))

    def loss():
        x = batch(8, 16, 48, 48)
        for layer in layers:
            x = layer(x).relu()
        return result(head(x.mean((2, 3)))).sum()

    train(loss, layers, head)


def loose_layers():
    embed, norm, drop = placed(nn.Embedding(500, 128), nn.LayerNorm(128), nn.Dropout(0.1))
    blocks = placed(*(mlp(256, 384, 128) for _ in range(3)))
    table = torch.randn(128, 500, device="cuda", requires_grad=True)
    referee.claim("parameter", lambda: table)

    def loss():
        ids = torch.randint(500, (16, 96), device="cuda")
        x = first = embed(ids)
        for block in blocks:
            x = x + drop(block(torch.cat([norm(x), first], -1)))
        return functional.cross_entropy(result(x @ table).flatten(0, 1), ids.flatten())

    train(loss, embed, norm, *blocks, table)


def recurrence():
    layer, cell, head = placed(nn.Linear(192, 128), nn.GRUCell(128, 128), nn.Linear(128, 4))

    def loss():
        h = batch(512, 128)
        for x in batch(12, 512, 64):
            h = cell(layer(torch.cat([x, h], 1)).tanh(), h)
        return result(head(h)).sum()

    train(loss, layer, cell, head)


class VisionTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 96, 4, 4)
        self.token = nn.Parameter(torch.zeros(1, 1, 96))
        self.positions = nn.Parameter(torch.zeros(1, 65, 96))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(96, 4, 192, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.norm, self.head = nn.LayerNorm(96), nn.Linear(96, 10)

    def forward_features(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.norm(x.clone())


def direct_methods():
    model = placed(VisionTransformer())
    train(
        lambda: result(model.head(model.forward_features(batch(24, 3, 32, 32))[:, 0])).sum(), model
    )


def meta_learning(create_graph):
    model = placed(mlp(64, 256, 256, 5))

    def task_loss(weights):
        return result(functional_call(model, weights, batch(1000, 64))).square().mean()

    def loss():
        fast = dict(model.named_parameters())
        for _ in range(3):
            slopes = torch.autograd.grad(task_loss(fast), fast.values(), create_graph=create_graph)
            fast = {name: w - 0.01 * slope for (name, w), slope in zip(fast.items(), slopes)}
        return task_loss(fast)

    train(loss, model)


def first_order():
    meta_learning(False)


def second_order():
    meta_learning(True)


def penalty():
    critic = placed(mlp(200, 512, 512, 1))

    def loss():
        real, mixed = batch(600, 200), batch(600, 200).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        return critic(real).mean() + (slope.norm(dim=1) - 1).square().mean()

    train(loss, critic)


def adversarial_input():
    model = placed(mlp(200, 512, 10))

    def loss():
        x = batch(600, 200)
        for _ in range(2):
            (slope,) = torch.autograd.grad(model(x.requires_grad_()).sum(), x)
            x = x.detach() + 0.01 * slope.sign()
        referee.note("input|activation", x)
        return result(model(x)).sum()

    train(loss, model)


def rollouts():
    policy = placed(TASKS["llama"].build())
    reference = placed(copy.deepcopy(policy).requires_grad_(False))

    def loss():
        with torch.no_grad():
            prompts = torch.randint(VOCABULARY, (8, 48), device="cuda")
            ids = policy.generate(prompts, min_new_tokens=2, max_new_tokens=2, pad_token_id=0)
            baseline = reference(ids).logits.log_softmax(-1).mean(-1)
        logits = result(policy(ids, use_cache=False).logits)
        return (logits.log_softmax(-1).mean(-1) - baseline).mean()

    train(loss, policy, after=averaged(policy))


def frozen_encoder():
    encoder, denoiser = placed(mlp(300, 400, 64).requires_grad_(False), mlp(64, 512, 512, 64))

    def loss():
        with torch.no_grad():
            latent = encoder(batch(256, 300))
        referee.note("output|activation", latent)
        noise = batch(256, 64)
        return functional.mse_loss(result(denoiser(latent + noise)), noise)

    train(loss, denoiser, after=averaged(denoiser))


def perceptual_loss():
    class Perceptual(nn.modules.loss._Loss):
        def __init__(self):
            super().__init__()
            self.features = mlp(48, 700, 700, 8).requires_grad_(False)

        def forward(self, made, wanted):
            return functional.l1_loss(self.features(made), self.features(wanted))

    model, criterion = placed(mlp(48, 256, 48), Perceptual())
    train(lambda: criterion(result(model(batch(512, 48))), batch(512, 48)), model)


def misleading_names():
    class EMAAttention(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(256, 256, device="cuda")
            self.register_buffer("decay", torch.ones(256, 256, device="cuda"))

        def gate(self, x):
            return (self.mix(x) @ (self.decay * self.mix.weight)).sigmoid()

    first, second = placed(EMAAttention(), EMAAttention())
    train(lambda: result(second.gate(first.gate(batch(256, 256)))).sum(), first, second)


def variational():
    encoder, decoder = placed(mlp(300, 256, 512), mlp(256, 256, 300))

    def loss():
        x = batch(700, 300)
        mean, log_variance = encoder(x).chunk(2, 1)
        z = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
        divergence = (mean.square() + log_variance.exp() - log_variance).mean()
        return functional.mse_loss(result(decoder(z)), x) + divergence

    train(loss, encoder, decoder)


def message_passing():
    layers = placed(*(nn.Linear(64, 64) for _ in range(3)))
    head = placed(nn.Linear(64, 7))
    nodes, edges = batch(3000, 64), torch.randint(3000, (2, 20_000), device="cuda")
    referee.note("input", edges)

    def loss():
        h = nodes
        for layer in layers:
            messages = layer(h)[edges[0]].relu()
            h = torch.zeros_like(h).index_add(0, edges[1], messages)
        return result(head(h)).sum()

    train(loss, *layers, head)


def contrastive():
    tower = placed(mlp(200, 512, 512, 64))

    def loss():
        left, right = (functional.normalize(tower(batch(400, 200))) for _ in range(2))
        labels = torch.arange(400, device="cuda")
        return functional.cross_entropy(result(left @ right.T), labels)

    train(loss, tower)


def preference():
    policy = placed(TASKS["llama"].build())

    def score(ids):
        logits = result(policy(ids, use_cache=False).logits)
        return logits.log_softmax(-1).gather(2, ids[..., None]).sum()

    def loss():
        chosen = score(TASKS["llama"].batch())
        rejected = score(TASKS["llama"].batch())
        return -functional.logsigmoid(chosen - rejected)

    train(loss, policy)


def replay_buffer():
    online = placed(mlp(128, 512, 512, 6))
    target = placed(copy.deepcopy(online))
    states = batch(20_000, 128)

    def loss():
        with torch.no_grad():
            online(states[:1])
        rows = torch.randint(19_999, (256,), device="cuda")
        now, following = states[rows], states[rows + 1]
        referee.note("input", [now, following])
        values = result(online(now)).amax(1)
        with torch.no_grad():
            wanted = target(following).amax(1)
        return functional.smooth_l1_loss(values, wanted)

    train(loss, online)


def trained_image():
    features = placed(mlp(256, 600, 600, 8).requires_grad_(False))
    image = torch.randn(900, 256, device="cuda", requires_grad=True)
    referee.claim("parameter", lambda: image)
    train(lambda: result(features(image)).square().mean(), image)


def computed_weights():
    model = mlp(256, 512, 512, 10)
    nn.utils.parametrizations.weight_norm(model[0])
    nn.utils.parametrizations.spectral_norm(model[2])
    placed(model)
    train(lambda: result(model(batch(128, 256))).sum(), model)


def carried_state():
    embed, lstm, head = placed(nn.Embedding(900, 96), nn.LSTM(96, 96, 2), nn.Linear(96, 900))
    state = []

    def loss():
        ids = torch.randint(900, (30, 32), device="cuda")
        h, new = lstm(embed(ids), tuple(state) or None)
        state[:] = (part.detach() for part in new)
        return functional.cross_entropy(result(head(h)).flatten(0, 1), ids.flatten())

    train(loss, embed, lstm, head)


def scripted():
    """The fuser's own node hides what it saves from the graph's reader, but not from a hook."""
    model = placed(torch.jit._script.script(mlp(200, 512, 512, 10)))
    referee.reads_graph = False
    with referee.saving():
        train(lambda: result(model(batch(600, 200))).sum(), model)


def compiled_function():
    model = placed(nn.Sequential(nn.Embedding(900, 64), mlp(64, 256, 900)))

    @torch.compile
    def loss_of(ids):
        return functional.cross_entropy(model(ids), ids)

    referee.logits = torch.Size([700, 900])
    train(lambda: loss_of(torch.randint(900, (700,), device="cuda")), model)


globals()[sys.argv[1]]()
referee.finish()
