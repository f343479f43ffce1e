"""`python models.py FORM` trains a little, and prints what PyTorch says of the models in it."""

import json
import sys

import torch
from torch import nn

WIDTH = 256


def llama(**options):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=WIDTH,
        intermediate_size=1024,
        num_hidden_layers=3,
        num_attention_heads=4,
        vocab_size=512,
        use_cache=False,
        **options,
    )
    with torch.device("cuda"):
        return LlamaForCausalLM(config)


def stack():
    blocks = [nn.Sequential(nn.Linear(WIDTH, 1000), nn.Linear(1000, WIDTH)) for _ in range(3)]
    return nn.Sequential(*blocks).cuda()


def describe(network, **others):
    weights = list(network.parameters())
    return {
        "class": type(network).__name__,
        "parameters": sum(weight.numel() for weight in weights),
        "trained": sum(weight.numel() for weight in weights if weight.requires_grad),
        "bytes": sum(tensor.nbytes for tensor in [*weights, *network.buffers()]),
        **others,
    }


def train(loss, weights):
    optimizer = torch.optim.AdamW([weight for weight in weights if weight.requires_grad])
    for _ in range(3):
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()


def tokens():
    return torch.randint(512, (8, 256), device="cuda")


def rows():
    return torch.randn(4096, WIDTH, device="cuda")


def policy_and_reference():
    from transformers import AutoModelForCausalLM

    llama(tie_word_embeddings=True).save_pretrained("saved")
    policy = AutoModelForCausalLM.from_pretrained("saved", device_map="cuda")  # loads policy
    ref_model = AutoModelForCausalLM.from_pretrained("saved", device_map="cuda")  # loads ref_model
    ref_model.requires_grad_(False)
    train(
        lambda: torch.sum(ref_model(tokens()).logits - policy(tokens()).logits), policy.parameters()
    )
    return {"policy": describe(policy, model_type="llama"), "ref_model": describe(ref_model)}


def lora():
    from peft import LoraConfig, get_peft_model

    tuned = get_peft_model(llama(), LoraConfig(target_modules=["q_proj", "v_proj"]))
    train(lambda: torch.sum(tuned(tokens()).logits), tuned.parameters())
    return {"tuned": describe(tuned, adapters=True)}


def no_root():
    layers = [nn.Linear(WIDTH, WIDTH).cuda() for _ in range(3)]
    heads = {"value": nn.Linear(WIDTH, 1).cuda()}

    def loss():
        hidden = rows()
        for index in range(3):
            hidden = layers[index](hidden).tanh()
        return heads["value"](hidden).sum()

    train(loss, [weight for part in [*layers, heads["value"]] for weight in part.parameters()])
    return {f"layers[{index}]": describe(layers[index]) for index in range(3)} | {
        "heads['value']": describe(heads["value"])
    }


def compiled():
    net = stack()
    known = describe(net)
    net = torch.compile(net, backend="aot_eager")
    train(lambda: net(rows()).sum(), net.parameters())
    return {"net": known}


def ddp():
    torch.distributed.init_process_group("nccl")
    net = stack()
    job = {"wrapped": nn.parallel.DistributedDataParallel(net)}
    train(lambda: job["wrapped"](rows()).sum(), net.parameters())
    return {"net": describe(net)}


def sharded(wrap):
    torch.distributed.init_process_group("nccl")
    whole = stack()
    known = describe(whole, sharded=True)
    net = wrap(whole)
    del whole
    train(lambda: net(rows()).sum(), net.parameters())
    shards = [getattr(weight, "_local_tensor", weight) for weight in net.parameters()]
    return {"net": known | {"class": None, "bytes": sum(shard.nbytes for shard in shards)}}


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    return sharded(lambda whole: [fully_shard(part) for part in [*whole, whole]][-1])


def fsdp1(use_orig_params=False):
    from torch.distributed.fsdp import FullyShardedDataParallel, wrap

    policy = wrap.ModuleWrapPolicy({nn.Sequential})
    return sharded(
        lambda whole: FullyShardedDataParallel(
            whole, auto_wrap_policy=policy, use_orig_params=use_orig_params
        )
    )


def fsdp1_with_original_weights():
    return fsdp1(use_orig_params=True)


def four_bits():
    from bitsandbytes.nn import Linear4bit

    net = nn.Sequential(Linear4bit(WIDTH, 1024, bias=False), nn.Linear(1024, WIDTH))
    net[0].requires_grad_(False)
    known = describe(net, quantized=True)
    net.cuda()
    train(lambda: net(rows()).sum(), net.parameters())
    state = net[0].weight.quant_state
    scales = [state.absmax, state.code, state.offset, state.state2.absmax, state.state2.code]
    stored = sum(tensor.nbytes for tensor in [*net.parameters(), *scales] if tensor.is_cuda)
    return {"net": known | {"bytes": stored}}


def under_a_trainer():
    from transformers import Trainer, TrainingArguments

    student = llama()
    arguments = TrainingArguments(
        "out",
        max_steps=2,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        save_strategy="no",
        report_to=[],
    )
    sample = {"input_ids": list(range(128)), "labels": list(range(128))}
    Trainer(student, arguments, train_dataset=[sample] * 16).train()
    return {"student": describe(student, checkpointing=True)}


def watchful():
    class Watchful(nn.Linear):
        armed = False

        def __getattribute__(self, name):
            if Watchful.armed:
                raise SystemExit(f"{name} was read")
            return super().__getattribute__(name)

    idle, net = Watchful(WIDTH, WIDTH).cuda(), stack()
    net[0].__dict__["_modules"]["9"] = net
    idle.__dict__["_buffers"] = {"text": "no tensor", 3: None}
    known = {"class": "Watchful", "parameters": WIDTH * WIDTH + WIDTH}
    Watchful.armed = True
    train(lambda: net[1](rows()).sum(), net[1].parameters())
    Watchful.armed = False
    return {"idle": known, "net": {"parameters": describe(net)["parameters"]}}


print(json.dumps(globals()[sys.argv[1]]()))
