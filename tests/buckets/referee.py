"""Asks PyTorch, from inside a training script, what each live block really is.

It looks after forward, after backward and after the optimizer, allocates nothing on the GPU and
keeps nothing alive. `verdicts.py` compares what it prints with the report.
"""

import json
import weakref

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._pytree import tree_leaves


def plain(tensor):
    """The tensor that owns this rank's memory."""
    return getattr(tensor, "_local_tensor", tensor)


def on_gpu(things):
    tensors = (plain(leaf) for leaf in tree_leaves(things) if isinstance(leaf, torch.Tensor))
    return [tensor for tensor in tensors if tensor.is_cuda]


def cache_tensors(cache):
    layers = getattr(cache, "layers", [])
    return [[getattr(layer, name, None) for name in ("keys", "values")] for layer in layers]


def saved_in_graph(roots):
    """What the graph behind these tensors holds, read in place, with no hook in the way."""
    nodes = [root.grad_fn for root in on_gpu(roots) if root.grad_fn]
    known = set(nodes)
    for node in nodes:
        for following, _ in node.next_functions:
            if following and following not in known:
                known.add(following)
                nodes.append(following)
        names = (name for name in dir(node) if name.startswith("_raw_saved_"))
        for slot in tree_leaves([getattr(node, name) for name in names]):
            if slot is not None and isinstance(slot.data, torch.Tensor):
                yield slot.data


class Referee:
    def __init__(self):
        self.models = []
        self.optimizers = []
        self.claims = []  # (bucket, a function that gives tensors), ahead of all else
        kinds = ["parameter|communication", "weight_cast", "input", "output"]
        kinds += ["input|activation", "output|activation", "activation"]
        self.seen = {bucket: [] for bucket in kinds}
        self.logits = None
        self.looks = []
        self.depth = 0
        self.steps = 0
        self.reads_graph = False
        self.real_backward = torch.autograd.backward
        torch.autograd.backward = self.backward
        register_optimizer_step_post_hook(lambda optimizer, *_: self.stepped(optimizer))

    def watch(self, model):
        self.models.append(model)
        model.register_forward_hook(self.called, with_kwargs=True)
        return model

    def claim(self, bucket, tensors):
        self.claims.append((bucket, tensors))

    def note(self, bucket, things):
        self.seen[bucket] += [weakref.ref(tensor.untyped_storage()) for tensor in on_gpu(things)]

    def saving(self):
        return torch.autograd.graph.saved_tensors_hooks(self.saved, lambda tensor: tensor)

    def called(self, _model, arguments, keywords, result):
        self.note("input", [arguments, keywords])
        self.note("activation", cache_tensors(getattr(result, "past_key_values", None)))
        logits = getattr(result, "logits", result)
        self.note("output", [logits, getattr(result, "loss", None)])
        # A loss inside the model has saved its tensors by now.
        self.logits = logits.shape if isinstance(logits, torch.Tensor) else None

    def is_weight_cast(self, tensor):
        node = tensor.grad_fn
        if not tensor.is_floating_point():
            return False
        if node is None:
            frozen = (p for model in self.models for p in model.parameters() if not p.requires_grad)
            shape = sorted(tensor.shape)
            return any(sorted(p.shape) == shape and p.dtype != tensor.dtype for p in frozen)
        if node.name() == "TBackward0":
            node = node.next_functions[0][0]
        source = node.next_functions[0][0] if node.name() == "ToCopyBackward0" else None
        return isinstance(getattr(source, "variable", None), torch.nn.Parameter)

    def saved(self, tensor):
        weights = (p for model in self.models for p in model.parameters())
        if any(plain(p).untyped_storage() is tensor.untyped_storage() for p in weights):
            self.note("parameter|communication", tensor)
        self.note("weight_cast" if self.is_weight_cast(tensor) else "activation", tensor)
        return tensor.detach()

    def read_graph(self, roots):
        for tensor in on_gpu(list(saved_in_graph(roots))):
            self.saved(tensor)

    def backward(self, *arguments, **keywords):
        if not self.depth:
            if self.reads_graph:
                self.read_graph(arguments[0])
            self.look("forward")
        self.depth += 1
        self.real_backward(*arguments, **keywords)
        self.depth -= 1
        if not self.depth:
            self.look("backward")

    def stepped(self, optimizer=None):
        if optimizer is not None and optimizer not in self.optimizers:
            self.optimizers.append(optimizer)
        self.steps += 1
        self.look("optimizer")

    def truth(self):
        parameters = [p for model in self.models for p in model.parameters()]
        trained = [p for o in self.optimizers for group in o.param_groups for p in group["params"]]
        held = [(bucket, tensors()) for bucket, tensors in self.claims]
        held += [
            ("parameter", [parameters, [list(model.buffers()) for model in self.models]]),
            ("gradient", [p.grad for p in parameters + trained if p.is_leaf]),
            ("optimizer", [list(optimizer.state.values()) for optimizer in self.optimizers]),
        ]
        truth = {}
        for bucket, tensors in held:
            for tensor in on_gpu(tensors):
                truth.setdefault(tensor.untyped_storage().data_ptr(), bucket)
        for bucket, references in self.seen.items():
            references[:] = [reference for reference in references if reference() is not None]
            for storage in (reference() for reference in references):
                truth.setdefault(storage.data_ptr(), bucket)
        return truth

    def look(self, moment):
        truth = self.truth()
        logits = self.logits.numel() if self.logits else 0
        # The loss saves a scalar and tensors of the logits' size, which are outputs by definition.
        of_the_loss = (4, 2 * logits, 4 * logits)
        blocks = []
        for segment in torch.cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    bucket = truth.get(address)
                    if bucket == "activation" and block["requested_size"] in of_the_loss:
                        bucket = "activation|output"
                    blocks.append([address, block["size"], bucket])
                address += block["size"]
        allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
        self.looks.append({"moment": moment, "allocations": allocations, "blocks": blocks})

    def finish(self):
        stats = torch.cuda.memory_stats()
        totals = {
            "allocations": stats["allocation.all.allocated"],
            "peak_allocated": stats["allocated_bytes.all.peak"],
            "peak_reserved": stats["reserved_bytes.all.peak"],
        }
        print(json.dumps({"looks": self.looks, "steps": self.steps, "totals": totals}))
