import torch
from kit import adam, main, mlp, update
from torch import nn
from torch.func import functional_call


def convolutions():
    blocks = [
        nn.Sequential(nn.Conv2d(width, 64, 3, padding=1), nn.GroupNorm(8, 64), nn.ReLU())
        for width in (3, 64, 64)
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 5)).cuda()


def loss_of(model, weights, shape):
    return functional_call(model, weights, torch.randn(shape, device="cuda")).square().mean()


def descend(weights, slopes):
    return {name: w - 0.01 * g for (name, w), g in zip(weights.items(), slopes, strict=True)}


def many_inner_steps(fixed):
    model, shape = convolutions(), (25, 3, 64, 64)
    optimizer = adam(model)
    for _ in range(3):
        fast = dict(model.named_parameters())
        for _ in range(10):
            loss = loss_of(model, fast, shape)
            slopes = torch.autograd.grad(loss, [*fast.values()], create_graph=not fixed)  # blamed
            fast = descend(fast, slopes)
        loss_of(model, fast, shape).backward()
        update(optimizer)
    return {"inner_steps": 10}


def large_weights(fixed):
    model, shape = mlp(2048), (64, 2048)
    optimizer = adam(model)
    for _ in range(3):
        fast = dict(model.named_parameters())
        for _ in range(16):
            loss = loss_of(model, fast, shape)
            slopes = torch.autograd.grad(loss, [*fast.values()], create_graph=not fixed)  # blamed
            fast = descend(fast, slopes)
        loss_of(model, fast, shape).backward()
        update(optimizer)
    return {"inner_steps": 16}


def one_step_for_each_task(fixed):
    model, shape = convolutions(), (25, 3, 64, 64)
    optimizer = adam(model)
    for _ in range(3):
        total, slow = 0, dict(model.named_parameters())
        for _ in range(4):
            loss = loss_of(model, slow, shape)
            slopes = torch.autograd.grad(loss, [*slow.values()], create_graph=not fixed)  # blamed
            total = total + loss_of(model, descend(slow, slopes), (10, *shape[1:]))
        total.backward()
        update(optimizer)


def without_modules(fixed):
    slow = [torch.randn(512, 512, device="cuda", requires_grad=True) for _ in range(4)]
    optimizer = torch.optim.Adam(slow, fused=True)

    def loss_with(weights):
        x = torch.randn(8192, 512, device="cuda")
        for weight in weights:
            x = (x @ weight).tanh()
        return x.square().mean()

    for _ in range(3):
        fast = slow
        for _ in range(8):
            slopes = torch.autograd.grad(loss_with(fast), fast, create_graph=not fixed)  # blamed
            fast = [torch.add(w, g, alpha=-0.01) for w, g in zip(fast, slopes, strict=True)]
        loss_with(fast).backward()
        update(optimizer)
    return {"inner_steps": 8}


def gradient_penalty():
    critic = convolutions()
    optimizer = adam(critic)
    for _ in range(4):
        mixed = torch.randn(25, 3, 64, 64, device="cuda", requires_grad=True)
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        (slope.flatten(1).norm(dim=1) - 1).square().mean().backward()
        update(optimizer)


def derivatives_in_a_differential_equation():
    model = nn.Sequential(nn.Linear(256, 256).cuda(), mlp(outputs=1, activation=nn.Tanh))
    optimizer = adam(model)
    for _ in range(4):
        # As many points as the layers are wide, so that everything has a weight's shape.
        points = torch.randn(256, 256, device="cuda", requires_grad=True)
        value = model(points)
        for _ in range(3):
            (slope,) = torch.autograd.grad(value.sum(), points, create_graph=True)
            value = value + 0.5 * slope
        value.square().mean().backward()
        update(optimizer)


main(globals())
