"""Items of every kind, and a module that stores the batches which it gets."""

import collections
import copy
import dataclasses
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import stoker
from lapses import note

Record = collections.namedtuple("Record", "left right")

ITEMS = {
    "pair": lambda i: (torch.full((2, 3), i / 2), i),
    "arrays": lambda i: (np.full((3, 2), i, np.uint8).T, np.float32(i), np.array(i), 0.5 * i),
    "nested": lambda i: {"a": {"b": [i, i % 2 == 0], "c": f"naïve {i}"}, 3: Record(i, b"\0")},
    "dtypes": lambda i: [
        *(torch.full((2,), i).to(each) for each in (torch.bfloat16, torch.bool, torch.complex64)),
        torch.zeros(0, 2),
        torch.tensor(i, dtype=torch.int16),
    ],
    "alone": lambda i: torch.arange(4.0)[::2] + i,
    "picture": lambda i: (Image.new("RGB", (3, 2), (i, 0, 9)), Image.new("L", (i + 1, 2), i)),
    "varying": lambda i: {"wave": np.arange(i), "tokens": [7] * (i + 1), "words": ["a"] * i},
    "drawn": lambda i: (torch.rand(1), np.random.rand(1), random.random()),
    "large": lambda i: torch.full((5000,), i),
}


class Items:
    def __init__(self, kind, samples=4):
        self.make, self.samples = ITEMS[kind], samples

    def __len__(self):
        return self.samples

    def __getitem__(self, index):
        return self.make(index)


@dataclasses.dataclass
class Bundle:
    values: torch.Tensor
    array: np.ndarray
    sequences: torch.nn.utils.rnn.PackedSequence
    draw: float


def bundled(items):
    sequences = torch.nn.utils.rnn.pack_sequence([torch.ones(2), torch.ones(1)])
    return Bundle(torch.stack(items), np.arange(3), sequences, torch.rand(1).item())


def mapping_of(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        if start <= tensor.data_ptr() < end:
            return line
    return "none"


class Sink(torch.nn.Linear):
    def __init__(self, keeps=False):
        super().__init__(1, 1)
        self.kept, self.keeps = [], keeps

    def training_step(self, batch):
        note(mapping_of(getattr(batch, "values", batch) if not self.keeps else batch), "mappings")
        if self.keeps:
            self.kept.append((batch[0], batch[0].clone()))
            assert all(torch.equal(*pair) for pair in self.kept)
        return self.weight.sum()

    def validation_step(self, batch):
        self.latest = copy.deepcopy(batch)


class Keeper:
    def after_batch(self, batch):
        if batch.set != "train":
            torch.save(stoker.model().latest, f"{batch.set}-{batch.epoch}.pt")
