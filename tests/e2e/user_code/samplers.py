"""Samplers, and datasets that have a use for them. They need only NumPy."""

import itertools
import os
import random

import numpy as np

import stoker
from lapses import note
from points import Points, point


class Uneven:
    """Its batches differ in size and number, and it remembers the passes before."""

    def __init__(self, dataset, most=7):
        self.indices, self.most, self.epoch = list(range(len(dataset))), most, None

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        random.shuffle(self.indices)
        yield [self.epoch]
        start = 0
        while start < len(self.indices):
            yield self.indices[start : (start := start + random.randint(1, self.most))]


def backwards(dataset):
    return reversed(range(len(dataset)))


def unseeded(dataset):
    return np.random.default_rng(os.getpid()).permutation(len(dataset))


def beyond(dataset):
    return [0, len(dataset)]


def endless():
    return itertools.repeat([*range(36)] * 300)


def cycle(dataset):
    return itertools.cycle(range(len(dataset)))


class Long:
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __iter__(self):
        for start in range(0, self.length, 100_000):
            note(start, "drawn")
            yield from [start % 36] * 100_000


class Lopsided(Points):
    """Of 36 samples, 30 are of the first class, and 3 of each other."""

    def __init__(self, has_targets):
        super().__init__()
        self.kinds = [max(index - 27, 0) // 3 for index in range(36)]
        if has_targets:
            self.targets = self.kinds

    def __getitem__(self, index):
        return point(index)[0], self.kinds[index]


class Timed(Points):
    """A sample tells when it is for."""

    def set_epoch(self, number):
        self.number = number

    def __getitem__(self, index):
        clock = stoker.clock()
        x = [clock.step, clock.epoch, clock.total_steps or 0, clock.set == "train", self.number, 0]
        return np.float32(x), index % 3


class Reshuffled(Points):
    def __init__(self):
        super().__init__()
        self.order = list(range(36))

    def set_epoch(self, number):
        if number > 0:
            random.shuffle(self.order)

    def __getitem__(self, index):
        return point(self.order[index])


class Signed(Points):
    targets = (-1,) * 33 + (1,) * 3
