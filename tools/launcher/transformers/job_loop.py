"""The loop that the refined formula plays on sizes, run with transformers' own model."""

import inspect
import re
import sys
from typing import Any

import batches
import empty_model
import placement
import torch
import transformers
from answer import Json, Refusal
from transformers.pytorch_utils import Conv1D

# The first makes the optimizer's state, so the second is steady.
STEPS = 2
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
KERNELS = {"foreach": {"foreach": True}, "fused": {"fused": True}, "loop": {"foreach": False}}
OPTIMIZERS: dict[str, tuple[str, Json]] = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "adam": ("Adam", {}),
    "adamw": ("AdamW", {}),
    "amsgrad": ("Adam", {"amsgrad": True}),
    "rmsprop": ("RMSprop", {}),
    "adagrad": ("Adagrad", {}),
    "adafactor": ("Adafactor", {}),
}
QUERY_OR_VALUE = re.compile(
    r"\.(W?(q|v|kv|qkv)(_b)?(_proj|_lin)?|query(_key_value)?|value|c_attn)$"
)


def add_adapters(model: Any, job: Json) -> Any:
    import peft

    targets: Any = "all-linear"
    if job["lora_targets"] != "all":
        targets = [
            name
            for prefix, parent in model.named_modules()
            if "Attention" in type(parent).__name__
            for name, module in parent.named_modules(prefix=prefix)
            if isinstance(module, (torch.nn.Linear, Conv1D))
            and (job["lora_targets"] == "attention" or QUERY_OR_VALUE.search(name))
        ]
    if not targets:
        raise Refusal(f"{type(model).__name__} has no such layers: try --lora-targets all")
    with torch.device("cuda"):
        return peft.get_peft_model(model, peft.LoraConfig(r=job["lora"], target_modules=targets))


def distribute(model: Any, job: Json) -> Any:
    torch.distributed.init_process_group("nccl")
    if job["shard"] == "none":
        if job["inference"]:
            return model
        return torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    policy = MixedPrecisionPolicy(torch.bfloat16 if job["precision"] == "amp" else None)
    units = model._no_split_modules or ()
    for module in reversed(list(model.modules())):
        if type(module).__name__ in units:
            fully_shard(module, mp_policy=policy)
    return fully_shard(model, mp_policy=policy)


def make_optimizer(weights: list[Any], job: Json) -> Any:
    if job["optimizer"] == "adam8bit":
        import bitsandbytes

        return bitsandbytes.optim.Adam8bit(weights)
    name, options = OPTIMIZERS[job["optimizer"]]
    return getattr(torch.optim, name)(weights, **options, **KERNELS[job["optimizer_kernel"]])


def bytes_held(root: Any) -> int:
    """Of the GPU's tensors in containers and in transformers' caches."""
    storages, waiting = {}, [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, torch.Tensor) and item.is_cuda:
            storage = item.untyped_storage()
            storages[storage.data_ptr()] = storage.nbytes()
        elif isinstance(item, (dict, list, tuple)):
            waiting += item.values() if isinstance(item, dict) else item
        elif re.search("Cache|Layer", type(item).__name__):
            waiting += vars(item).values()
    return sum(storages.values())


def autocast(job: Json) -> Any:
    return torch.autocast("cuda", torch.bfloat16, enabled=job["precision"] == "amp")


def end_phase(peaks: dict[str, int], name: str) -> None:
    peaks[name] = max(peaks.get(name, 0), torch.cuda.max_memory_allocated())
    torch.cuda.reset_peak_memory_stats()


def train(model: Any, inputs: Json, job: Json) -> Json:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = make_optimizer(trained, job)
    peaks: dict[str, int] = {}
    for _ in range(STEPS):
        for _ in range(2 if job["accumulation"] else 1):
            with autocast(job):
                output = model(**inputs)
            loss = output["loss"] if "loss" in output else output[0].mean()
            if not job["keep_outputs"]:
                del output
            end_phase(peaks, "forward")
            loss.backward()
            end_phase(peaks, "backward")
        optimizer.step()
        end_phase(peaks, "optimizer")
        count = sum(weight.numel() for weight in trained if weight.grad is not None)
        optimizer.zero_grad()
    return {"phase_peaks": peaks, "trained": count}


@torch.no_grad()
def serve(model: Any, inputs: Json, job: Json) -> Json:
    count = job["generate"]
    if count and not model.can_generate():
        raise Refusal(f"{type(model).__name__} does not generate: use --inference")
    with autocast(job):
        if count:
            lengths = {"min_new_tokens": count, "max_new_tokens": count}
            output = model.generate(**inputs, **lengths, return_dict_in_generate=True)
        else:
            output = model(**inputs)
    caches = [value for key, value in output.items() if re.search("past_key|cache", key)]
    peaks = {"inference": torch.cuda.max_memory_allocated()}
    return {"phase_peaks": peaks, "kv_cache": bytes_held(caches)}


def hold_state(model: Any, job: Json) -> Json:
    """Without a batch nothing runs, so each bucket is what its own tensors add."""
    buckets = {"parameter": torch.cuda.memory_allocated()}
    if job["inference"]:
        return {"buckets": buckets, "phase_peaks": {"inference": buckets["parameter"]}}
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        weight.grad = torch.empty_like(weight)
    buckets["gradient"] = torch.cuda.memory_allocated() - sum(buckets.values())
    optimizer = make_optimizer(trained, job)
    optimizer.step()
    buckets["optimizer"] = torch.cuda.memory_allocated() - sum(buckets.values())
    buckets["temporary"] = torch.cuda.max_memory_allocated() - sum(buckets.values())
    return {
        "buckets": buckets,
        "phase_peaks": {"optimizer": sum(buckets.values())},
        "trained": sum(weight.numel() for weight in trained),
    }


def watch_towers(model: Any) -> dict[str, int]:
    """The parameter counts of a model's parts. Each leaves the result when it is first called."""
    idle = {}
    for name, part in model.named_modules():
        if name and isinstance(part, transformers.PreTrainedModel):
            idle[name] = sum(weight.numel() for weight in part.parameters())

            def mark(*_: Any, name: str = name) -> None:
                for each in [each for each in idle if f"{name}.".startswith(f"{each}.")]:
                    del idle[each]

            part.register_forward_pre_hook(mark)
    return idle


def unread_keys(model: Any, keys: Json) -> list[str]:
    """Those that the model's code never mentions."""
    classes = {type(module) for module in model.modules()}
    classes |= {type(module.config) for module in model.modules() if hasattr(module, "config")}
    files = {kind.__module__ for each in classes for kind in each.__mro__}
    source = "".join(
        inspect.getsource(sys.modules[name]) for name in files if name.startswith("transformers.")
    )
    words = set(re.findall(r"\w+", source))
    return [key for key in {**keys, **(keys.get("text_config") or {})} if key not in words]


def run(request: Json) -> Json:
    job, layout = request["job"], request["quantization"]
    keys = empty_model.read_keys(request["model"])
    attention = {"eager": "eager", "fused": "sdpa"}.get(request["attention"])
    model = empty_model.build(keys, DTYPES.get(job["precision"], torch.float32), attention)
    notes: list[str] = []
    answer = {
        "family": model.config.model_type,
        "class": type(model).__name__,
        "transformers": transformers.__version__,
        "attention": "eager" if model.config._attn_implementation == "eager" else "fused",
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "unread": unread_keys(model, keys),
        "notes": notes,
    }
    idle = watch_towers(model) if job["batch"] else {}
    settings = empty_model.lookup(keys, "quantization_config")
    packed = placement.quantized_weights(model, layout, settings) if layout["bits"] else []
    placement.place(model, packed, layout)
    inputs = batches.make(model, job, notes) if job["batch"] else None
    model.train(not job["inference"])
    if job["checkpointing"] and not job["inference"]:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if job["lora"]:
        model = add_adapters(model, job)
    if job["gpus"] > 1:
        model = distribute(model, job)
    torch.cuda.reset_peak_memory_stats()
    if inputs is None:
        answer.update(hold_state(model, job))
    else:
        answer.update((serve if job["inference"] else train)(model, inputs, job))
    notes += [
        f"`{name}` got no input, so of its {count:,} parameters only the weights are counted."
        for name, count in idle.items()
        if not any(name.startswith(f"{outer}.") for outer in idle)
    ]
    return answer
