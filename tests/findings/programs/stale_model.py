import copy
import functools
import gc

import torch
from kit import WIDTH, adam, batch, main, mlp, size_of, train
from torch import nn


def weights_and_state(model):
    return 3 * size_of(model.parameters())


def cache_keyed_on_the_model(fixed):
    @functools.lru_cache(0 if fixed else None)
    def trainable(model):
        return list(model.parameters())

    def fold():
        model = nn.Sequential(*[nn.Linear(WIDTH, WIDTH, device="cuda") for _ in range(8)])  # blamed
        train(model, torch.optim.AdamW(trainable(model), fused=True))
        return size_of(model.parameters())

    sizes = [fold() for _ in range(4)]
    return {"holder": "trainable", "bytes": sum(sizes[:-1]), "advice": "cache_clear()"}


def results_keep_the_optimizer(fixed):
    results, sizes = [], []
    for width in (512, 768, 640):
        model = nn.Sequential(nn.Linear(WIDTH, width), nn.Linear(width, 1000)).cuda()  # blamed
        optimizer = adam(model)
        train(model, optimizer, steps=5)
        results.append({"width": width, "optimizer": None if fixed else optimizer})
        sizes.append(weights_and_state(model))
    return {"holder": "results", "bytes": sum(sizes[:-1]), "advice": "Keep scores"}


def first_trial_still_in_its_variable(fixed):
    baseline = nn.Linear(WIDTH, 1024).cuda()  # blamed
    train(baseline, adam(baseline))
    held = size_of(baseline.parameters())
    if fixed:
        del baseline
    model = nn.Linear(WIDTH, 1024).cuda()
    train(model, adam(model), steps=5)
    return {"holder": "baseline", "bytes": held, "advice": "`del`"}


def trainers_in_a_cycle(fixed):
    class Trainer:
        def __init__(self):
            self.model = nn.Linear(WIDTH, 1024).cuda()  # blamed
            self.optimizer, self.callbacks = adam(self.model), [self.fit]

        def fit(self):
            train(self.model, self.optimizer, steps=5)
            return weights_and_state(self.model)

    gc.disable()
    sizes = []
    for _ in range(3):
        sizes.append(Trainer().fit())
        if fixed:
            gc.collect(1)
    return {"holder": "unreachable cycle", "bytes": sum(sizes[:-1]), "advice": "gc.collect()"}


def dies_building_the_next(fixed):
    kept = []
    try:
        for _ in range(2):
            model = nn.Linear(1 << 17, 90_000, bias=False, device="cuda")  # blamed
            with torch.no_grad():
                model(torch.ones(1, 1 << 17, device="cuda"))
            kept.append(None if fixed else model)
            del model
    except torch.OutOfMemoryError:
        return {"holder": "kept", "bytes": size_of(kept[0].parameters())}


def ensemble():
    members = []
    for _ in range(3):
        members.append(mlp())
        train(members[-1], adam(members[-1]), steps=5)
    with torch.no_grad():
        sum(member(batch()[0]) for member in members)


def teacher_trained_first():
    teacher = mlp()
    train(teacher, adam(teacher))
    student = mlp()
    optimizer = adam(student)
    for _ in range(5):
        inputs = batch()[0]
        with torch.no_grad():
            target = teacher(inputs)
        (student(inputs) - target).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def folds_that_reuse_their_variables():
    for _ in range(4):
        model = mlp()
        optimizer = adam(model)
        train(model, optimizer, steps=5)


def new_head_on_a_trained_body():
    body = mlp(outputs=WIDTH)
    for _ in range(3):
        model = nn.Sequential(body, nn.Linear(WIDTH, 100).cuda())
        train(model, adam(model), steps=5)


def clients_that_are_averaged():
    def train_client(model):
        train(model, torch.optim.SGD(model.parameters()), steps=2)
        return model.state_dict()

    server = mlp(width=2048)
    server[0] = nn.Linear(WIDTH, 2048).cuda()
    for _ in range(4):
        states = [train_client(copy.deepcopy(server)) for _ in range(3)]
        server.load_state_dict({key: sum(each[key] for each in states) / 3 for key in states[0]})


main(globals())
