import contextlib

import torch
from kit import adam, gpt2, main, tokens, update
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

HEADS = 8


class Layer(nn.Module):
    def __init__(self, attend, width):
        super().__init__()
        self.attend, self.qkv, self.out = (
            attend,
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        return x + self.out(self.attend(q, k, v).transpose(1, 2).flatten(2))


def run(attend, dtype=torch.float16, length=2048, width=512, trains=True, size=2):
    model = nn.Sequential(*[Layer(attend, width) for _ in range(6)]).to("cuda", dtype)
    optimizer = adam(model)
    for _ in range(3):
        with torch.set_grad_enabled(trains):
            loss = model(torch.randn(size, length, width, device="cuda", dtype=dtype)).mean()
        if trains:
            loss.backward()
            update(optimizer)


def five_dimensions(fixed):
    def attend(*qkv):
        qkv = qkv if fixed else [each[:, :, None] for each in qkv]
        return scaled_dot_product_attention(*qkv).flatten(2, -2)  # blamed

    run(attend)
    return {"advice": "5 dimensions"}


def switched_off(fixed):
    def attend(*qkv):
        with contextlib.nullcontext() if fixed else sdpa_kernel(SDPBackend.MATH):
            return scaled_dot_product_attention(*qkv, dropout_p=0.1, is_causal=True)  # blamed

    run(attend, length=1024, size=4)


def bf16_on_an_old_gpu(fixed):
    def attend(*qkv):
        return scaled_dot_product_attention(*qkv)  # blamed

    run(attend, torch.float16 if fixed else torch.bfloat16)
    return {"advice": "fp16"}


def strided_heads(fixed):
    def attend(*qkv):
        qkv = [each.contiguous() if fixed else each.mT.contiguous().mT for each in qkv]
        return scaled_dot_product_attention(*qkv)  # blamed

    run(attend, torch.float32)
    return {"advice": "contiguous"}


def without_gradients(fixed):
    def attend(*qkv):
        qkv = qkv if fixed else [each[None] for each in qkv]
        return scaled_dot_product_attention(*qkv).flatten(0, -4)  # blamed

    run(attend, length=6000, trains=False)


def short_cross_attention(fixed):
    def attend(q, k, v):
        q, k, v = q.clone(), k[:, :, :300].clone(), v[:, :, :300].clone()
        with contextlib.nullcontext() if fixed else sdpa_kernel(SDPBackend.MATH):
            return scaled_dot_product_attention(q, k, v)  # blamed

    run(attend, torch.bfloat16, length=4096, size=4)


def weights_that_nobody_reads(fixed):
    layers = nn.ModuleList(nn.MultiheadAttention(512, HEADS) for _ in range(6)).cuda()
    optimizer = adam(layers)
    for _ in range(3):
        x = torch.randn(2048, 2, 512, device="cuda")
        for layer in layers:
            x = x + layer(x, x, x, need_weights=not fixed)[0]  # blamed
        x.mean().backward()
        update(optimizer)
    return {"advice": "need_weights=False"}


def eager_in_transformers(fixed):
    model = gpt2(layers=6, use_cache=False, attn_implementation="sdpa" if fixed else "eager")
    optimizer = adam(model)
    for _ in range(3):
        ids = tokens(8, 1024)
        model(input_ids=ids, labels=ids).loss.backward()  # blamed
        update(optimizer)
    return {"advice": "attn_implementation"}


def few_tokens():
    def attend(*qkv):
        with sdpa_kernel(SDPBackend.MATH):
            return scaled_dot_product_attention(*qkv)

    run(attend, torch.float32, length=8, size=512)


def differentiated_twice():
    def attend(*qkv):
        with sdpa_kernel(SDPBackend.MATH):
            return scaled_dot_product_attention(*qkv)

    model = Layer(attend, 512).cuda()
    optimizer = adam(model)
    for _ in range(3):
        x = torch.randn(2, 1024, 512, device="cuda", requires_grad=True)
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        slope.square().mean().backward()
        update(optimizer)


main(globals())
