"""Leaks by their cause. Each twin does what the finding advises."""

import collections
import functools
import gc

import torch
from kit import BATCH, WIDTH, adam, batch, main, mlp, size_of, train, update
from torch import nn
from torch.nn.functional import cross_entropy


def step(model, optimizer):
    inputs, labels = batch()
    logits = model(inputs)
    cross_entropy(logits, labels).backward()
    update(optimizer)
    return logits.detach()


def leak(holder, advice, **known):
    return {"kind": "leak", "holder": holder, "advice": advice, **known}


def views_of_a_large_base(fixed):
    model, features = mlp(outputs=1000), []
    with torch.no_grad():
        for _ in range(8):
            tokens = model(batch()[0])  # blamed
            features.append(tokens[0].clone() if fixed else tokens[0])
    torch.cat(features)
    return leak("features", ".clone()", summary=f"{BATCH} times its size", bytes=8 * tokens.nbytes)


def backward_creates_a_graph(fixed):
    critic = mlp(outputs=1)
    optimizer = adam(critic)
    for _ in range(8):
        mixed = batch()[0].requires_grad_()
        score = critic(mixed).sum()
        if fixed:
            (slope,) = torch.autograd.grad(score, mixed, create_graph=True)
        else:
            score.backward(create_graph=True)  # blamed
            slope = mixed.grad
        optimizer.zero_grad()
        critic(batch()[0]).mean().backward()
        optimizer.step()
    return leak("C++", "torch.autograd.grad", summary="create_graph=True", last=len(slope))


def results_with_their_graphs(fixed):
    model = mlp()
    optimizer, penalties = adam(model), []
    for _ in range(8):
        step(model, optimizer)
        penalty = model(batch()[0]).square().mean()  # blamed
        penalties.append(penalty.item() if fixed else penalty)
        if fixed:
            penalty.backward()
    return leak("penalties", ".item()", summary="keeps its autograd graph", also=["no_backward"])


def state_never_detached(fixed):
    model, state = nn.LSTM(WIDTH, WIDTH).cuda(), None
    for _ in range(8):
        outputs, state = model(torch.randn(32, 16, WIDTH, device="cuda"), state)  # blamed
        outputs.sum().backward(retain_graph=not fixed)
        state = [part.detach() for part in state] if fixed else state
    return leak("state", "carried from step to step", summary="never detached")


def hook_left_on(fixed):
    model, seen = mlp(), []
    optimizer = adam(model)
    handle = model[0].register_forward_hook(lambda _module, _inputs, out: seen.append(out.detach()))
    for _ in range(8):
        model(batch()[0]).sum().backward()  # blamed
        update(optimizer)
        if fixed:
            handle.remove()
    return leak("seen", "remove()", summary="model[0]._forward_hooks", bytes=size_of(seen))


def hook_added_each_step(fixed):
    def masking(mask):
        return lambda _module, _inputs, out: out + mask

    model = mlp()
    optimizer = adam(model)
    for _ in range(8):
        mask = torch.rand(BATCH, WIDTH, device="cuda")  # blamed
        handle = model[0].register_forward_hook(masking(mask))
        step(model, optimizer)
        if fixed:
            handle.remove()
    return leak("model[0]._forward_hooks", "never removed", bytes=8 * mask.nbytes)


def tensor_hook_added_each_step(fixed):
    model = mlp()
    optimizer = adam(model)
    for _ in range(8):
        mask = torch.rand(WIDTH, WIDTH, device="cuda")  # blamed
        handle = model[0].weight.register_hook(lambda grad, mask=mask: grad * mask)
        step(model, optimizer)
        if fixed:
            handle.remove()
    return leak("model[0].weight.<hooks>", "never removed", bytes=8 * mask.nbytes)


def cached_method(fixed):
    class Masks:
        @functools.cache  # noqa: B019
        def causal(self, length):
            return torch.ones(length, length, device="cuda")  # blamed

    model, masks = mlp(), Masks()
    optimizer = adam(model)
    for length in range(600, 608):
        masks.causal(length)
        step(model, optimizer)
        if fixed:
            Masks.causal.cache_clear()
    return leak("Masks.causal", "cache_clear()")


def autocast_around_the_loop(fixed):
    model = mlp().requires_grad_(False)
    with torch.autocast("cuda", cache_enabled=not fixed):
        for _ in range(8):
            inputs = torch.randn(BATCH, WIDTH, device="cuda", requires_grad=True)  # blamed
            torch.autograd.grad(model(inputs).sum(), inputs)
    return leak("", "cache_enabled=False", summary="Autocast's cache")


def buffer_that_is_still_filling(fixed):
    model, replay = mlp(), collections.deque(maxlen=3 if fixed else 1000)
    optimizer = adam(model)
    for _ in range(8):
        replay.append(step(model, optimizer) * 2)  # blamed
    return leak("replay", "`replay`", will_reach=1000 * replay[0].nbytes, summary="will reach")


def cycles_that_are_never_collected(fixed):
    class Result:
        def __init__(self, tensor):
            self.tensor, self.owner = tensor, None if fixed else self

    gc.disable()
    model = mlp(outputs=1000)
    optimizer = adam(model)
    for _ in range(8):
        Result(step(model, optimizer) * 2)  # blamed
    return leak("(unreachable cycle) <Result>.tensor", "reference cycle")


def batches_gathered_for_a_metric(fixed):
    model, predictions = mlp(outputs=1000), []
    train(model, adam(model))
    with torch.no_grad():
        for _ in range(8):
            logits = model(batch()[0])  # blamed
            predictions.append(logits.cpu() if fixed else logits)
    return leak("predictions", ".cpu()", bytes=torch.cat(predictions).nbytes)


def state_that_is_reset_each_epoch(fixed):
    cell = mlp(outputs=WIDTH)
    optimizer = adam(cell)
    for _ in range(2):
        state = torch.zeros(BATCH, WIDTH, device="cuda")
        for _ in range(6):
            state = cell(state.detach() if fixed else state)  # blamed
            state.sum().backward(retain_graph=not fixed)
            optimizer.zero_grad()
    return leak("state", ".detach()")


main(globals())
