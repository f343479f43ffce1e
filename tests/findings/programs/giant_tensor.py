import warnings

import torch
from kit import adam, main, mlp, update
from torch import nn

ROWS = 30_000


def regress(loss_of, fixed):
    model = mlp(32, 1)
    optimizer = adam(model)
    inputs, targets = torch.randn(ROWS, 32, device="cuda"), torch.randn(ROWS, device="cuda")
    for _ in range(3):
        loss_of(model(inputs).squeeze(1) if fixed else model(inputs), targets).backward()
        update(optimizer)
    return {"request": ROWS * ROWS * 4, "summary": f"[{ROWS},1] against fp32 [{ROWS}]"}


def column_against_row(fixed):
    return regress(lambda guess, truth: (guess - truth).square().mean(), fixed)  # blamed


def inside_a_loss(fixed):
    warnings.simplefilter("ignore")

    def loss(guess, truth):
        return nn.functional.mse_loss(guess, truth)  # blamed

    return regress(loss, fixed)


def pairwise_differences(fixed):
    points, centres = torch.randn(20_000, 128, device="cuda"), torch.randn(500, 128, device="cuda")
    for _ in range(3):
        if fixed:
            distances = centres.square().sum(1) - 2 * points @ centres.T
        else:
            distances = (points[:, None] - centres[None]).square().sum(2)  # blamed
        distances.argmin(1)
    return {"request": 20_000 * 500 * 128 * 4, "summary": "broadcasting"}


def operand_of_a_product(fixed):
    vectors = torch.randn(400, 50, 1, 256, device="cuda")
    matrices = torch.randn(50, 256, 256, device="cuda")
    for _ in range(3):
        if fixed:
            torch.einsum("bnod,nde->bnoe", vectors, matrices)
        else:
            vectors @ matrices  # blamed
    return {"request": 400 * 50 * 256 * 256 * 4, "summary": "broadcasting"}


def all_scores_at_once(fixed):
    users, items = torch.randn(20_000, 64, device="cuda"), torch.randn(60_000, 64, device="cuda")
    for part in users.split(200 if fixed else len(users)):
        (part @ items.T).amax(1)  # blamed
    return {"request": 20_000 * 60_000 * 4, "gpu": "8GiB"}


def data_set_on_the_gpu():
    data = torch.randn(5_000_000, 256, device="cuda")
    model = mlp()
    optimizer = adam(model)
    for rows in data.split(4096)[:3]:
        model(rows).mean().backward()
        update(optimizer)


def bias_added_to_a_large_batch():
    rows, bias = torch.randn(1_500_000, 256, device="cuda"), torch.randn(256, device="cuda")
    for _ in range(3):
        (rows + bias).sum()


main(globals())
