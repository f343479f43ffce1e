"""One loop that leaks a tensor a step into each kind of holder. Prints their paths, by the line
that makes their tensors."""

import asyncio
import collections
import contextvars
import dataclasses
import functools
import heapq
import json
import logging
import queue
import sys
import threading
import types
import weakref

import torch
from torch import nn

STEPS = 8
lines = {}


def made_for(path):
    """Call it on the line that makes the tensor."""
    lines[sys._getframe(1).f_lineno] = path
    return 256


class Meter:
    def __init__(self):
        self.history = []


class Slotted:
    __slots__ = ("values",)

    def __init__(self):
        self.values = []


@dataclasses.dataclass
class Record:
    logits: torch.Tensor


class Link:
    def __init__(self, tensor, rest):
        self.tensor, self.rest = tensor, rest


class Registry:
    entries = []  # noqa: RUF012

    @functools.cached_property
    def lazy(self):
        return []


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.attention_maps = nn.Linear(256, 256), []
        self.layer.seen = []

    def forward(self, inputs):
        return self.layer(inputs)


def make_recorder():
    recorded = []
    return lambda tensor: recorded.append(tensor)  # noqa: PLW0108


def remember(tensor, memo=[]):  # noqa: B006
    memo.append(tensor)


def tally(tensor):
    tally.calls.append(tensor)


@functools.cache
def table_for(step):
    return torch.ones(256, made_for("table_for"), device="cuda")


def collect():
    received = []
    while True:
        received.append((yield))


def work(requests):
    backlog = []
    while (tensor := requests.get()) is not None:
        backlog.append(tensor)
        del tensor
        requests.task_done()


def fail(tensor):
    raise ValueError(len(tensor))


model = Network().cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
results, by_step, unique, records, heap, errors = [], {}, set(), [], [], []
recent, by_name = collections.deque(), collections.defaultdict(list)
nested = {"train": {"outputs": []}}
meter, slotted, registry, chain, grown = Meter(), Slotted(), Registry(), None, ()
state, local = types.SimpleNamespace(samples=[]), threading.local()
local.items, tally.calls = [], []
recorder, collector, waiting, requests = make_recorder(), collect(), queue.Queue(), queue.Queue()
pending = asyncio.Queue()
add = functools.partial(lambda sink, tensor: sink.append(tensor), [])
notes, keys = weakref.WeakKeyDictionary(), [Meter() for _ in range(STEPS)]
trail = contextvars.ContextVar("trail", default=[])  # noqa: B039
logger = logging.getLogger("train")
logger.kept = []
next(collector)
threading.Thread(target=work, args=(requests,), daemon=True).start()


def train():
    global chain, grown  # noqa: PLW0603
    outputs = []
    for step in range(STEPS):
        x = model(torch.randn(256, 256, device="cuda"))
        x.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        x = x.detach()
        outputs.append(x + made_for("outputs"))
        results.append(x + made_for("results"))
        by_step[step] = x + made_for("by_step")
        unique.add(x + made_for("unique"))
        grown += (x + made_for("grown"),)
        recent.append(x + made_for("recent"))
        by_name["loss"].append(x + made_for("by_name['loss']"))
        nested["train"]["outputs"].append(x + made_for("nested['train']['outputs']"))
        records.append(Record(x + made_for("records")))
        heapq.heappush(heap, (step, x + made_for("heap")))
        meter.history.append(x + made_for("meter.history"))
        slotted.values.append(x + made_for("slotted.values"))
        state.samples.append(x + made_for("state.samples"))
        Registry.entries.append(x + made_for("Registry.entries"))
        registry.lazy.append(x + made_for("registry.lazy"))
        model.attention_maps.append(x + made_for("model.attention_maps"))
        model.layer.seen.append(x + made_for("model.layer.seen"))
        chain = Link(x + made_for("chain"), chain)
        recorder(x + made_for("recorder.<closure>.recorded"))
        remember(x + made_for("remember.__defaults__"))
        tally(x + made_for("tally.calls"))
        add(x + made_for("add.args"))
        table_for(step)
        collector.send(x + made_for("collector.<locals>.received"))
        waiting.put(x + made_for("waiting.queue"))
        pending.put_nowait(x + made_for("pending._queue"))
        local.items.append(x + made_for("local.items"))
        notes[keys[step]] = x + made_for("notes.data")
        trail.get().append(x + made_for("trail"))
        logger.kept.append(x + made_for("logger.kept"))
        requests.put(x + made_for("backlog"))
        requests.join()
        try:
            fail(x + made_for("errors"))
        except ValueError as error:
            errors.append(error.with_traceback(error.__traceback__.tb_next))


train()
print(json.dumps(lines))
