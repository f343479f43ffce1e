"""Usage: train_models.py MODEL [OPTION]... Trains for three steps, and prints the peak allocated.

Options: amp, bf16, checkpointing, fused, accumulation, large (batch), growing (the third batch),
moved (from the host), and the faults leak and graph.
"""

import sys

import torch
from torch import nn

NAME, OPTIONS = sys.argv[1], set(sys.argv[2:])


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(2))

    def forward(self, x):
        return (x + self.norms[1](self.second(self.norms[0](self.first(x)).relu_()))).relu_()


class UNet(nn.Module):
    def __init__(self, widths=(3, 64, 128, 256)):
        super().__init__()
        pairs = list(zip(widths, widths[1:], strict=False))
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 2, 2), Residual(b)) for a, b in pairs
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * b, a, 2, 2) for a, b in reversed(pairs))

    def forward(self, x):
        skips = [x := stage(x) for stage in self.down]
        for stage in self.up:
            x = stage(torch.cat([x, skips.pop()], 1))
        return x


class ViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 512, 8, 8)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(512, 8, batch_first=True, norm_first=True) for _ in range(8)
        )
        self.head = nn.Linear(512, 100)

    def forward(self, x):
        x = self.patches(x).flatten(2).mT
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(512, 1024, 2, batch_first=True), nn.Linear(1024, 2000)

    def forward(self, x):
        return self.head(self.lstm(x)[0])


class Gate(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, x):
        return x * self.mix(self.pool(x)).sigmoid()


def gated():
    stages = [nn.Conv2d(3, 32, 3, 2)]
    for width in (32, 64, 128, 256):
        stages += [nn.Conv2d(width, 2 * width, 3), nn.SiLU(), Gate(2 * width), nn.MaxPool2d(2)]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100))


def decoder():
    layers = [nn.TransformerEncoderLayer(256, 4, batch_first=True) for _ in range(6)]
    model = nn.Sequential(nn.Embedding(8000, 256), *layers, nn.Linear(256, 8000, bias=False))
    model[-1].weight = model[0].weight
    return model


def resnet():
    stages = [nn.Conv2d(3, 64, 3, 2)]
    for width in (64, 128, 256):
        stages += [Residual(width), Residual(width), nn.Conv2d(width, 2 * width, 3, 2)]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100))


def mlp():
    layers = [each for _ in range(12) for each in (nn.Linear(2048, 2048), nn.GELU())]
    return nn.Sequential(*layers, nn.Linear(2048, 10))


def language_model():
    import transformers

    sizes = {"hidden_size": 1024, "num_hidden_layers": 6, "num_attention_heads": 8}
    if NAME == "t5":
        config = transformers.T5Config(decoder_start_token_id=0)
        return transformers.T5ForConditionalGeneration(config)
    if NAME == "gpt2":
        config = transformers.GPT2Config(vocab_size=16000, **sizes)
    else:
        config = transformers.LlamaConfig(vocab_size=16000, intermediate_size=2816, **sizes)
    dtype = torch.bfloat16 if "bf16" in OPTIONS else torch.float32
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    if "checkpointing" in OPTIONS:
        model.gradient_checkpointing_enable()
    if NAME == "lora":
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear"))
    return model


MODELS = {
    "mlp": (mlp, (256, 2048)),
    "resnet": (resnet, (3, 256, 256)),
    "gated": (gated, (3, 256, 256)),
    "decoder": (decoder, None),
    "unet": (UNet, (3, 256, 256)),
    "vit": (ViT, (3, 128, 128)),
    "lstm": (Recurrent, (200, 512)),
}


def loss_of(model, batch):
    if NAME in MODELS and NAME != "decoder":
        return model(torch.randn(batch, *MODELS[NAME][1], device="cuda")).square().mean()
    tokens = torch.zeros(batch, 384, dtype=torch.long, device="cuda")
    if NAME == "decoder":
        return criterion(model(tokens).flatten(0, 1), tokens.flatten())
    labels = tokens[:, :96].clone() if NAME == "t5" else tokens
    return model(input_ids=tokens, labels=labels).loss


with torch.device("cpu" if "moved" in OPTIONS else "cuda"):
    model = MODELS[NAME][0]() if NAME in MODELS else language_model()
model.cuda()
trained = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(trained, fused="fused" in OPTIONS or None)
criterion = nn.CrossEntropyLoss()
kept = []
for step in range(6 if {"leak", "graph"} & OPTIONS else 3):
    batch = 24 if "large" in OPTIONS or ("growing" in OPTIONS and step == 2) else 3
    for _ in range(2 if "accumulation" in OPTIONS else 1):
        with torch.autocast("cuda", torch.bfloat16, enabled="amp" in OPTIONS):
            loss = loss_of(model, batch)
        loss.backward(retain_graph="graph" in OPTIONS)
    optimizer.step()
    optimizer.zero_grad()
    if "leak" in OPTIONS:
        kept.append(torch.ones(2**26, device="cuda") * loss.detach())
    if "graph" in OPTIONS:
        kept.append(loss)
print(torch.cuda.max_memory_allocated())
