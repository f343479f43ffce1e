"""Trains a model as it is, or with changes that the report advises or plans, made as it words them.

The arguments are a model, an optimizer, a batch size and a JSON list of runs. A run has `changes`,
as the report lists them, and may have the `memory` of a smaller GPU to keep within. Prints each
run's peak, or null where it ran out of memory.
"""

import functools
import gc
import json
import re
import sys

import torch
from model_configs import config_of
from torch import nn
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    checkpoint_sequential,
    create_selective_checkpoint_contexts,
)

OPTIMIZERS = {
    "adam": torch.optim.AdamW,
    "momentum": functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9),
    "adafactor": torch.optim.Adafactor,
    "sgd": functools.partial(torch.optim.SGD, lr=0.1),
}


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


def flat_mlp():
    layers = [layer for _ in range(16) for layer in (nn.Linear(1024, 1024), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(1024, 10)), (1024,)


def residual_mlp():
    return nn.Sequential(*(Block(512) for _ in range(6)), nn.Linear(512, 10)), (512,)


def keep_products(context, operator, *arguments, **options):
    is_product = operator in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)
    return CheckpointPolicy.MUST_SAVE if is_product else CheckpointPolicy.PREFER_RECOMPUTE


def partly_checkpointed(every, **options):
    model, shape = residual_mlp()
    for block in model[:-1:every]:
        block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False, **options)
    return model, shape


def encoder():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    stack = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
    return nn.Sequential(stack, nn.Flatten(), nn.Linear(256 * 128, 10)), (128, 256)


def resnet(depth):
    import torchvision

    return getattr(torchvision.models, f"resnet{depth}")(), (3, 128, 128)


def vit():
    import torchvision

    return torchvision.models.VisionTransformer(128, 8, 6, 6, 384, 1536), (3, 128, 128)


def language_model(family, attention, dtype=torch.float32, **sizes):
    import transformers

    usual = {"n_embd": 512} if family == "gpt2" else {"hidden_size": 512, "intermediate_size": 1408}
    config = transformers.AutoConfig.for_model(**config_of(family, **{**usual, **sizes}))
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation=attention, dtype=dtype
    )
    return model, "tokens"


def adapted(model, shape, targets):
    import peft

    return peft.inject_adapter_in_model(peft.LoraConfig(target_modules=targets), model), shape


def lora_llama(dtype):
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16}
    return adapted(*language_model("llama", "sdpa", dtype, **sizes), ["q_proj", "v_proj"])


def unet():
    import diffusers

    model = diffusers.UNet2DConditionModel(
        block_out_channels=(64, 128),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=64,
    )
    return model, "latents"


MODELS = {
    "flat_mlp": flat_mlp,
    "residual_mlp": residual_mlp,
    "every_other_checkpointed": lambda: partly_checkpointed(2),
    "selectively_checkpointed": lambda: partly_checkpointed(
        1, context_fn=functools.partial(create_selective_checkpoint_contexts, keep_products)
    ),
    "encoder": encoder,
    "resnet18": lambda: resnet(18),
    "resnet50": lambda: resnet(50),
    "vit": vit,
    "gpt2": lambda: language_model("gpt2", "eager"),
    "gpt2_wide_vocabulary": lambda: language_model("gpt2", "sdpa", vocab_size=50257),
    "llama": lambda: language_model("llama", "sdpa"),
    "llama_bf16": lambda: language_model(
        "llama", "sdpa", torch.bfloat16, vocab_size=32000, num_hidden_layers=8, hidden_size=1024
    ),
    "qwen3": lambda: language_model("qwen3", "eager"),
    "lora_llama": lambda: lora_llama(torch.float32),
    "lora_llama_bf16": lambda: lora_llama(torch.bfloat16),
    "unet": unet,
    "lora_unet": lambda: adapted(*unet(), ["to_q", "to_k", "to_v", "to_out.0"]),
}


def named_modules(model, change):
    """The class that a change names. Else transformers' layers, or all that have own weights."""
    modules = list(model.modules())
    named = re.search(r"(?:each |layers? \()([A-Z]\w+)", change["change"])
    if named:
        return [module for module in modules if type(module).__name__ == named.group(1)]
    layers = [each for each in modules if "CheckpointingLayer" in str(type(each).__mro__)]
    return layers or [module for module in modules if list(module.parameters(recurse=False))]


def checkpoint_layers(model, change):
    words, layers = change["change"], change["layers"]
    if call := re.match(r"model\.(\w+)\(\)", words):
        getattr(model, call.group(1))()
        for module in named_modules(model, change)[layers:] if "first" in words else []:
            module.gradient_checkpointing = False
    elif "equal parts" in words:
        parts = list(model)
        model.forward = lambda x: checkpoint_sequential(parts, layers, x, use_reentrant=False)
    else:
        for module in named_modules(model, change)[:layers]:
            vars(module).pop("forward", None)
            module.forward = functools.partial(checkpoint, module.forward, use_reentrant=False)


def halve_frozen(model, change):
    for weight in model.parameters():
        if not weight.requires_grad:
            weight.data = weight.data.bfloat16()


def quantize_frozen(model, change):
    from bitsandbytes.nn import Linear4bit

    if "in 16 bits" in change["change"]:
        halve_frozen(model, change)
    for parent in list(model.modules()):
        for name, old in list(parent.named_children()):
            if type(old) is nn.Linear and not old.weight.requires_grad and name != "lm_head":
                new = Linear4bit(old.in_features, old.out_features, False, torch.bfloat16)
                setattr(parent, name, new.cuda())


def shard(model, change):
    from torch.distributed.fsdp import fully_shard

    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl")
    for module in [*named_modules(model, change), model]:
        fully_shard(module)


def slice_loss(model, change):
    def part(hidden, labels):
        return nn.functional.cross_entropy(model.lm_head(hidden).float(), labels, reduction="sum")

    def forward(input_ids, labels):
        hidden = model.base_model(input_ids).last_hidden_state.flatten(0, 1)
        slices = zip(hidden.chunk(change["parts"]), labels.flatten().chunk(change["parts"]))
        total = sum(checkpoint(part, *each, use_reentrant=False) for each in slices)
        return {"loss": total / labels.numel()}

    model.forward = forward


CHANGES_TO_THE_MODEL = {
    "frozen_16bit": halve_frozen,
    "frozen_4bit": quantize_frozen,
    "chunked_loss": slice_loss,
    "checkpointing": checkpoint_layers,
    "sharding": shard,
}


def loss_of(model, shape, batch):
    zeros = functools.partial(torch.zeros, batch, device="cuda")
    if shape == "tokens":
        tokens = zeros(256, dtype=torch.long)
        return model(input_ids=tokens, labels=tokens)["loss"]
    if shape == "latents":
        return model(zeros(4, 32, 32), 1, zeros(77, 64)).sample.mean()
    return nn.functional.cross_entropy(model(zeros(*shape)), zeros(dtype=torch.long))


def optimizer_of(model, name, changes):
    if "lighter_optimizer" in changes:
        name = "adafactor" if "Adafactor" in changes["lighter_optimizer"]["change"] else "sgd"
    options = {"fused": True} if "fused_optimizer" in changes else {}
    return OPTIMIZERS[name]([each for each in model.parameters() if each.requires_grad], **options)


def keep_within(memory):
    """Gives the allocator what a GPU of that size would leave it."""
    free, total = torch.cuda.mem_get_info()
    outside = total - free - torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction((memory - outside) / total if memory else 1.0)


def peak_of(name, optimizer_name, batch, changes, memory):
    keep_within(None)
    expandable = "expandable_segments" in changes
    torch.cuda.memory._set_allocator_settings(f"expandable_segments:{expandable}")
    with torch.device("cuda"):
        model, shape = MODELS[name]()
    for kind, make in CHANGES_TO_THE_MODEL.items():
        if kind in changes:
            make(model, changes[kind])
    gc.collect()
    optimizer = optimizer_of(model, optimizer_name, changes)
    parts = changes.get("accumulation", {"parts": 1})["parts"]
    is_mixed = any("autocast" in change["change"] for change in changes.values())
    for _ in range(2):
        keep_within(memory)
        torch.cuda.reset_peak_memory_stats()
        for _ in range(parts):
            with torch.autocast("cuda", torch.bfloat16, enabled=is_mixed):
                loss = loss_of(model, shape, -(-batch // parts))
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.cuda.max_memory_allocated()


def main():
    name, optimizer, batch, runs = sys.argv[1:]
    gc.freeze()
    peaks = []
    for run in json.loads(runs):
        changes = {change["kind"]: change for change in run.get("changes", [])}
        try:
            peaks.append(peak_of(name, optimizer, int(batch), changes, run.get("memory")))
        except torch.OutOfMemoryError:
            if not run.get("memory"):
                raise
            peaks.append(None)
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
    print(json.dumps(peaks))


if __name__ == "__main__":
    main()
