"""The ways of training in which the buckets are held against PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path

from buckets.verdicts import scores

HERE = Path(__file__).parent


@dataclass
class Case:
    script: str
    argument: str
    ranks: int = 0
    slow: bool = False

    def run(self, gpu, **options):
        """The referee's account, the report's device, and a Score for each look."""
        run = gpu.run(HERE / self.script, self.argument, world_size=self.ranks, **options)
        return run.json, run.report()["devices"][0], scores(run.json["looks"], run.csv())


def loop(ranks=0, slow=False, **options):
    return Case("loop.py", json.dumps(options), ranks, slow)


def framework(name, ranks=0, slow=False):
    return Case("frameworks.py", name, ranks, slow)


def shape(name, slow=False):
    return Case("loop_shapes.py", name, 0, slow)


FLAVOURS = {"foreach": {"foreach": True}, "fused": {"fused": True}, "neither": {"foreach": False}}

CASES = {
    **{
        f"{title}, {flavour}": loop(optimizer=optimizer, flavour=settings)
        for title, optimizer in [
            ("SGD with momentum", "momentum"),
            ("Adam", "adam"),
            ("AdamW", "adamw"),
        ]
        for flavour, settings in FLAVOURS.items()
    },
    "SGD": loop(optimizer="sgd"),
    "Adafactor": loop(optimizer="adafactor"),
    "a hand-written Adam": loop(optimizer="hand"),
    "a hand-written optimizer that replaces its tensors": loop(optimizer="out_of_place"),
    "a hand-written optimizer with preconditioners": loop(task="mlp", optimizer="factored"),
    "fp32 master weights": loop(task="llama", optimizer="master", precision="bf16"),
    "no modules and no torch.optim": framework("functional"),
    "resumed from a checkpoint": loop(task="mlp", resume=True),
    "resumed, with SGD's momentum": loop(task="mlp", optimizer="momentum", resume=True),
    "fp32": loop(task="llama"),
    "autocast to bf16": loop(task="llama", precision="amp"),
    "autocast to fp16 with GradScaler": loop(precision="scaler"),
    "pure bf16": loop(task="llama", precision="bf16"),
    "one step only": loop(steps=1),
    "gradient accumulation": loop(accumulate=3),
    "zero_grad without set_to_none": loop(set_to_none=False),
    "accumulation, plain SGD, no set_to_none": loop(
        optimizer="sgd", accumulate=2, set_to_none=False
    ),
    "accumulation, hand-written, no set_to_none": loop(
        optimizer="hand", accumulate=2, set_to_none=False
    ),
    "checkpointing, reentrant": loop(reentrant=True),
    "checkpointing, not reentrant": loop(task="llama", reentrant=False, precision="amp"),
    "frozen layers": loop(tuning="frozen"),
    "LoRA through peft": loop(task="llama", tuning="lora", precision="amp"),
    "tied weights": loop(task="gpt2", precision="amp"),
    "an EMA by deepcopy": loop(average="deepcopy"),
    "an EMA by AveragedModel": loop(task="conv", average="swa"),
    "an EMA built anew": loop(task="mlp", average="rebuilt"),
    "a convolutional net moved with .cuda()": loop(task="conv"),
    "an LSTM and its EMA": loop(task="lstm", average="deepcopy"),
    "nn.TransformerEncoder, with its loss written out": loop(task="encoder", precision="amp"),
    "T5": loop(task="t5"),
    "built on the device": loop(task="llama", placement="built"),
    "loaded by from_pretrained": loop(task="llama", placement="pretrained"),
    "Hugging Face's Trainer": framework("trainer"),
    "Lightning": framework("lightning"),
    "DDP": loop(ranks=2, parallel="ddp"),
    "DDP with gradient_as_bucket_view": loop(ranks=2, parallel="ddp_view"),
    "FSDP2": loop(ranks=4, task="llama", parallel="fsdp2"),
    "FSDP2 under autocast, with accumulation": loop(
        ranks=4, task="llama", parallel="fsdp2", precision="amp", accumulate=2
    ),
    "torch.compile": loop(task="mlp", compile=True, slow=True),
    "DeepSpeed ZeRO 2": framework("zero2", ranks=4, slow=True),
    "DeepSpeed ZeRO 3": framework("zero3", ranks=4, slow=True),
    "QLoRA through bitsandbytes": loop(
        task="llama", tuning="qlora", placement="pretrained", precision="bf16", slow=True
    ),
    "layers with no module above them": shape("no_root"),
    "layers and bare weights in variables of their own": shape("loose_layers"),
    "one layer called many times": shape("recurrence"),
    "forward_features and a head, called directly": shape("direct_methods"),
    "functional_call, with first-order inner steps": shape("first_order"),
    "functional_call, with second-order inner steps": shape("second_order"),
    "a gradient penalty": shape("penalty"),
    "an adversarial input": shape("adversarial_input"),
    "rollouts, a reference model and an average": shape("rollouts"),
    "a frozen encoder and an average": shape("frozen_encoder"),
    "a loss that runs a network": shape("perceptual_loss"),
    "a trained module named EMA": shape("misleading_names"),
    "a variational autoencoder": shape("variational"),
    "message passing on a graph": shape("message_passing"),
    "contrastive training": shape("contrastive"),
    "chosen and rejected sequences": shape("preference"),
    "a replay buffer and a target network": shape("replay_buffer"),
    "a trained image and a frozen network": shape("trained_image"),
    "weight norm and spectral norm": shape("computed_weights"),
    "an LSTM that carries its state": shape("carried_state"),
    "TorchScript": shape("scripted"),
    "a compiled function around the model": shape("compiled_function", slow=True),
    "a teacher and its student": framework("distillation"),
    "a GAN": framework("adversarial"),
    "evaluation between epochs": loop(evaluate=True),
    "generation with a KV cache": framework("generation"),
    "activations in their weights' shape": loop(task="square"),
    "the same under autocast": loop(task="square", precision="amp"),
    "the same, hand-written, one resident batch": loop(
        task="square", optimizer="hand", resident=True
    ),
}
