"""Modules and hooks whose state is in plain attributes, and that register none of it."""

import collections
import copy
import dataclasses
import enum
import itertools
import logging
import random
import threading
import types

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import stoker
from lapses import note

Seen = collections.namedtuple("Seen", "step loss")


class Phase(enum.Enum):
    WARM = 1
    MAIN = 2


@dataclasses.dataclass
class Meter:
    total: float = 0.0
    count: int = 0


class Slotted:
    __slots__ = ("owner", "value")


class Rotary(nn.Module):
    """Its table belongs to a length, and both grow with the steps."""

    def __init__(self):
        super().__init__()
        self.cached_length = 0
        self.register_buffer("table", None, persistent=False)

    def forward(self, length):
        if length > self.cached_length:
            self.cached_length = length
            self.table = torch.arange(length).float().cos()
        return self.table[:length].mean()


class Replay:
    def __init__(self):
        self.rows, self.lock = collections.deque(maxlen=6), threading.Lock()
        self.chance, self.log = random.Random(4), logging.getLogger("replay")

    def exchange(self, row):
        with self.lock:
            self.rows.append(row)
            return self.chance.choice(self.rows)


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(6, 8), nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.body(x).tanh())

    def training_step(self, batch):
        return functional.cross_entropy(self(batch[0]), batch[1])


class Everything(Plain):
    """Each piece of its state changes the loss. It evaluates with its training_step."""

    calls = 0

    def __init__(self):
        super().__init__()
        self.rotary, self.meter, self.phase = Rotary(), Meter(), Phase.WARM
        self.register_buffer("growing", torch.zeros(1))
        self.register_buffer("replaced", torch.zeros(()))
        self.by_class = collections.defaultdict(list)
        self.space = types.SimpleNamespace(array=np.zeros(2), both=[1.0])
        self.alias = self.space.both
        self.generators = (torch.Generator().manual_seed(1), np.random.RandomState(2))
        self.turns, self.replay, self.doomed = itertools.cycle([1, 2, 3]), None, 0.5
        self.teacher = [copy.deepcopy(self.body).requires_grad_(False)]
        critic = nn.Linear(6, 1)
        self.inner = {"critic": critic, "optimizer": torch.optim.Adam(critic.parameters())}
        self.by_id = {id(each): 0.0 for each in self.parameters()}

    def start(self, x):
        self.replay, self.rng = Replay(), np.random.default_rng(stoker.rank())
        self.slotted = Slotted()
        self.slotted.owner, self.slotted.value = self, self.head.bias.detach()
        self.register_buffer("mask", torch.full((2,), -torch.inf))
        self.anchor = copy.deepcopy(self.head).requires_grad_(False)
        self.flat = torch.zeros(4)
        self.half_of_it = self.flat[2:]
        first = x[0, 1].item()
        self.shift = lambda value: value + first
        self.head.register_forward_hook(lambda _layer, _input, output: output * 1.1)
        del self.doomed

    def training_step(self, batch):
        x, y = batch
        if self.replay is None:
            self.start(x)
        loss = super().training_step(batch)
        type(self).calls += 1
        self.meter.total, self.meter.count = self.meter.total + loss.item(), self.meter.count + 1
        self.phase = Phase.MAIN if self.meter.count == 2 else self.phase
        self.by_class[int(y[0])].append(Seen(self.meter.count, loss))
        self.growing = torch.cat([self.growing, torch.ones(1)])
        self.replaced = self.replaced + 1
        self.space.array += 1
        self.alias.append(2.0)
        self.flat += 1
        self.teacher[0].weight.data.lerp_(self.body.weight.data, 0.1)
        self.by_id[id(self.head.bias)] += 1
        with torch.enable_grad():
            self.inner["optimizer"].zero_grad()
            self.inner["critic"](x).square().mean().backward()
            self.inner["optimizer"].step()
        terms = [
            *(Everything.calls, self.meter.total, self.phase.value, getattr(self, "doomed", 0)),
            sum(seen.loss.item() for each in self.by_class.values() for seen in each),
            *(self.growing.sum(), self.replaced, self.space.array[0], sum(self.space.both)),
            *(torch.rand((), generator=self.generators[0]), self.generators[1].rand()),
            *(self.rng.random(), self.replay.exchange(x[0]).sum(), self.shift(1)),
            *(self.teacher[0].weight.sum(), self.inner["critic"].weight.sum().item()),
            *(self.slotted.owner.slotted.value.sum(), self.anchor.bias.sum(), self.half_of_it[0]),
            *(self.rotary(9 - self.meter.count % 7), sum(self.by_id.values())),
            next(self.turns) if self.training else 0,
        ]
        return loss * (1 + sum(map(float, terms)) / 100)


class Tally:
    """A hook without state_dict."""

    def __init__(self):
        self.net, self.rows = stoker.model(), 0

    def after_batch(self, batch):
        if batch.set == "train":
            self.rows += len(batch.indices)
            self.bias = self.net.head.bias
            self.sum = getattr(self, "sum", 0) + self.bias.detach()

    def after_epoch(self, _clock):
        stoker.log("tally", self.rows + self.sum.sum() + self.bias.sum())


class RisingLoss:
    def __init__(self):
        self.factor = 1.0

    def __call__(self, output, y):
        self.factor += 0.1 * output.requires_grad
        return functional.cross_entropy(output, y) * self.factor


class Centred(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.centre, self.start = torch.zeros(6), None
        self.corpus = {"rows": np.ones((2000, 500)), "items": [{"at": at} for at in range(5000)]}

    def on_train_start(self):
        self.start = self.bias.detach().clone()

    def forward(self, x):
        if self.training:
            self.centre = 0.5 * self.centre + 0.5 * x.mean(0)
        return super().forward(x - self.centre) + self.start


class Diarist(Plain):
    """It opens a file on first use, and notes that in a flag."""

    def __init__(self):
        super().__init__()
        self.is_ready, self.steps = False, 0

    def training_step(self, batch):
        if not self.is_ready:
            self.is_ready, self.diary = True, open("diary", "a", buffering=1)  # noqa: SIM115
        if self.training:
            self.steps += 1
            self.diary.write(f"{self.steps}\n")
        return super().training_step(batch)


class Compiled(Plain):
    def setup(self, stage):
        note(stage)
        self.body = torch.compile(self.body, backend="eager")
        self.head = nn.DataParallel(self.head)


NOISE = torch.Generator().manual_seed(3)


class Counting(torch.optim.SGD):
    """Its state_dict lacks its counter."""

    calls = 0

    def step(self):
        self.calls += 1
        self.param_groups[0]["lr"] = 0.1 / self.calls
        super().step()


class Elsewhere(Plain):
    """Its state is in a global generator, on a tensor, in its optimizer and in a layer's class."""

    def configure_optimizers(self):
        return Counting(self.parameters())

    def training_step(self, batch):
        if stoker.clock().step == 2:
            nn.utils.parametrize.register_parametrization(self.head, "weight", nn.Tanh())
        self.body.weight.uses = getattr(self.body.weight, "uses", 0) + 1
        factor = self.body.weight.uses * torch.rand((), generator=NOISE)
        return super().training_step(batch) * factor

    def validation_step(self, batch):
        return super().training_step(batch) * torch.rand((), generator=NOISE)
