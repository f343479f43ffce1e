"""Whole training jobs, with the peaks that their authors measured."""

from functools import partial

import torch
import torchvision
from torch import nn
from torch.nn import functional

GIB = 1 << 30
RTX_3060_BYTES = 12_622_168_064


class GptBlock(nn.Module):
    def __init__(self, width, heads, length):
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList(nn.LayerNorm(width, bias=False) for _ in range(2))
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width, bias=False),
            nn.GELU(),
            nn.Linear(4 * width, width, bias=False),
        )
        self.register_buffer("mask", torch.ones(length, length).tril())

    def attend(self, x):
        q, k, v = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2)
        )
        scores = q @ k.mT * q.size(-1) ** -0.5
        scores = scores.masked_fill(self.mask == 0, -torch.inf).softmax(-1)
        return self.mix((scores @ v).transpose(1, 2).flatten(2))

    def forward(self, x):
        x = x + self.attend(self.norms[0](x))
        return x + self.mlp(self.norms[1](x))


class Gpt(nn.Module):
    def __init__(self, vocabulary=50304, width=768, layers=12, heads=12, length=1024):
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(torch.zeros(length, width))
        self.blocks = nn.Sequential(*(GptBlock(width, heads, length) for _ in range(layers)))
        self.norm = nn.LayerNorm(width, bias=False)

    def forward(self, ids):
        hidden = self.norm(self.blocks(self.tokens(ids) + self.positions))
        return functional.linear(hidden, self.tokens.weight)


def nano_gpt(figure):
    with torch.device("cuda"):
        model = Gpt()
        ids, targets = torch.zeros(12, 1024, dtype=int), torch.zeros(12 * 1024, dtype=int)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(2):
        optimizer.zero_grad()
        for _micro_batch in range(2):
            with torch.autocast("cuda", torch.bfloat16):
                logits = model(ids)
                loss = functional.cross_entropy(logits.flatten(0, 1), targets)
            loss.backward()
        optimizer.step()
    del logits, loss
    return getattr(torch.cuda, figure)() / GIB


def hold_two_intermediates(optimizer, *_):
    """The measured PyTorch, of June 2023, had two copies of the weights in Adam's step, not one."""
    weights = optimizer.param_groups[0]["params"]
    with torch.no_grad():
        torch._foreach_add(torch._foreach_sqrt(weights), 1e-8)


def vit(batch=0, dtype=torch.float32, autocast=False, accumulate=1, calibrated=False):
    """Peak reserved, in decimal GB. With no batch, the model is only put on the device."""
    with torch.device("meta"):
        model = torchvision.models.vit_l_16(num_classes=10).to(dtype)
    model.to_empty(device="cuda")
    optimizer = torch.optim.Adam(model.parameters())
    if calibrated:
        optimizer.register_step_post_hook(hold_two_intermediates)
    scaler = torch.amp.GradScaler(enabled=autocast)

    def forward():
        images = torch.empty(batch, 3, 224, 224, device="cuda").to(dtype)
        with torch.autocast("cuda", enabled=autocast):
            return model(images).float()

    for index in range(3 * accumulate if batch else 0):
        loss = functional.cross_entropy(forward(), torch.zeros(batch, dtype=int, device="cuda"))
        if accumulate == 1:
            optimizer.zero_grad()
        scaler.scale(loss).backward()
        if index % accumulate == 0:
            scaler.step(optimizer)
            scaler.update()
            if accumulate > 1:
                optimizer.zero_grad()
    if batch:
        model.eval()
        with torch.no_grad():
            forward()
    return torch.cuda.max_memory_reserved() / 1e9


def convolutional_net(name, classes, optimizer_name, batch):
    """Peak reserved, in MiB. xMem's figure is NVML's, and may include the context."""
    torch.cuda.set_per_process_memory_fraction(RTX_3060_BYTES / torch.cuda.mem_get_info()[1])
    with torch.device("meta"):
        model = torchvision.models.get_model(name, num_classes=classes)
    model.to_empty(device="cuda")
    optimizer = getattr(torch.optim, optimizer_name)(model.parameters())
    for _ in range(4):
        images = torch.empty(batch, 3, 86, 86, device="cuda")
        scores = model(images)
        loss = functional.cross_entropy(scores, torch.zeros(batch, dtype=int, device="cuda"))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return torch.cuda.max_memory_reserved() / 2**20


XMEM = {
    ("convnext_tiny", 1000): {("AdamW", 200): 3308, ("RMSprop", 300): 4616, ("Adam", 600): 9014},
    ("convnext_base", 1000): {("AdamW", 200): 7092, ("RMSprop", 300): 9714},
    ("mnasnet1_0", 10): {
        ("AdamW", 200): 2142,
        ("RMSprop", 300): 3106,
        ("AdamW", 400): 3532,
        ("Adam", 700): 5680,
    },
    ("mobilenet_v3_large", 10): {("AdamW", 200): 1736, ("RMSprop", 300): 2592, ("Adam", 600): 5230},
}
CONVOLUTIONAL_NETS = [
    (f"{net[0]}, {job[0]}, batch {job[1]}: MiB", real, partial(convolutional_net, *net, *job))
    for net, jobs in XMEM.items()
    for job, real in jobs.items()
]
TRANSFORMERS = [
    ("nanoGPT: peak allocated, GiB", 21.898, partial(nano_gpt, "max_memory_allocated")),
    ("nanoGPT: allocated after a step, GiB", 1.923, partial(nano_gpt, "memory_allocated")),
    ("ViT fp32, batch 64: peak reserved, GB", 26.79, partial(vit, 64)),
    ("ViT fp16 autocast, batch 64", 18.21, partial(vit, 64, autocast=True)),
    ("ViT bf16, batch 64", 13.82, partial(vit, 64, torch.bfloat16)),
    ("ViT bf16, batch 16", 5.69, partial(vit, 16, torch.bfloat16)),
    ("ViT fp32, weights alone", 1.24, vit),
    ("ViT bf16, weights alone", 0.65, partial(vit, 0, torch.bfloat16)),
]
# It matches only with a copy of the weights that we add, so it says nothing of the error.
CALIBRATION = [
    ("ViT bf16, batch 4 x 4", 3.91, partial(vit, 4, torch.bfloat16, accumulate=4, calibrated=True))
]
