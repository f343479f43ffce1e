import torch
from kit import adam, gpt2, main, tokens, update
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 256


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


class Tower(nn.Module):
    def __init__(self, flag, every=1):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(8))
        self.gradient_checkpointing, self.every = flag, every
        self.cuda()

    def forward(self, x):
        for number, block in enumerate(self.blocks):
            if self.gradient_checkpointing and self.training and number % self.every == 0:
                x = checkpoint(block, x, use_reentrant=False)
            else:
                x = block(x)
        return x


def rows():
    return torch.randn(32, 1024, WIDTH, device="cuda")


def left_in_eval(fixed):
    model = Tower(True).train(fixed)
    optimizer = adam(model)
    for _ in range(3):
        model(rows()).mean().backward()  # blamed
        update(optimizer)
    return {"advice": "model.train()"}


def frozen_critic(fixed):
    model, critic = Tower(False), Tower(True).requires_grad_(False).train(fixed)
    optimizer = adam(model)
    for _ in range(3):
        made = model(rows())
        critic(made).mean().backward()  # blamed
        update(optimizer)
    return {"advice": "critic.train()"}


def one_of_two_towers(fixed):
    left, right = Tower(True), Tower(True).train(fixed)
    optimizer = adam(nn.ModuleList([left, right]))
    for _ in range(3):
        made = left(rows())
        (made * right(rows())).mean().backward()  # blamed
        update(optimizer)
    return {"advice": "right.train()"}


def flag_that_nothing_reads(fixed):
    model = Tower(fixed)
    model.use_checkpoint = True
    optimizer = adam(model)
    for _ in range(3):
        model(rows()).mean().backward()  # blamed
        update(optimizer)
    return {"summary": "use_checkpoint"}


def transformers_in_eval(fixed):
    model = gpt2(width=256, layers=8, use_cache=False, attn_pdrop=0, resid_pdrop=0, embd_pdrop=0)
    model.gradient_checkpointing_enable()
    model.train(fixed)
    optimizer = adam(model)
    for _ in range(3):
        ids = tokens(16, 1024)
        model(input_ids=ids, labels=ids).loss.backward()  # blamed
        update(optimizer)
    return {"advice": "model.train()"}


def steps(model, optimizer):
    for _ in range(3):
        model(rows()).mean().backward()
        update(optimizer)


def every_other_layer():
    model = Tower(True, every=2)
    steps(model, adam(model))


def switched_on_later():
    model = Tower(False)
    optimizer = adam(model)
    steps(model, optimizer)
    model.gradient_checkpointing = True
    steps(model, optimizer)


def teacher_without_gradients():
    model, teacher = Tower(False), Tower(True).eval()
    optimizer = adam(model)
    for _ in range(3):
        with torch.no_grad():
            target = teacher(rows())
        (model(rows()) - target).square().mean().backward()
        update(optimizer)


main(globals())
