"""Datasets, collates, transforms and samplers that draw from generator objects of their own."""

import functools
import random
import types

import numpy as np

from points import Points, point

SHARED = np.random.default_rng(1)
UNSEEDED = random.Random()


def with_closure():
    rng = np.random.RandomState(2)
    return lambda: rng.rand()


class Everywhere(Points):
    """Each number of a sample, but for the first, comes from another kind of generator."""

    in_class = random.Random(3)

    def __init__(self, **options):
        super().__init__(**options)
        self.twins = random.Random(4), random.Random(4)
        self.lazy = None
        self.draws = [
            np.random.default_rng(5).random,
            np.random.RandomState(np.random.Philox()).rand,
            with_closure(),
            functools.partial(
                lambda helper: helper.rng.random(), types.SimpleNamespace(rng=random.Random(6))
            ),
            lambda: self.in_class.random(),
            lambda: SHARED.random(),
            lambda: UNSEEDED.random(),
            lambda: np.random.default_rng().random(),
            lambda: random.Random().random(),
            lambda: self.of_epoch.random(),
            lambda: self.lazy.random(),
        ]
        self.set_epoch(0)

    def set_epoch(self, number):
        self.of_epoch = random.Random(100 + number)

    def __getitem__(self, index):
        self.go_wrong(index)
        self.lazy = self.lazy or np.random.default_rng(7)
        first, second = (each.random() for each in self.twins)
        assert first == second
        return np.float32([index / 100, first, *(draw() for draw in self.draws)]), index % 3


class Jitter:
    def __init__(self):
        self.rng = np.random.default_rng(8)

    def __call__(self, x):
        return x + np.float32(self.rng.random() + SHARED.random()) * (np.arange(len(x)) > 0)


class Mixup(Jitter):
    def __call__(self, items):
        x, y = zip(*items, strict=True)
        return np.stack([Jitter.__call__(self, each) for each in x]), np.array(y)


class Batch(dict):
    """Its constructor is the collate function."""

    def __init__(self, items):
        x, y = zip(*items, strict=True)
        super().__init__(x=np.stack(x), y=np.array(y))


def shuffled(dataset):
    return SHARED.permutation(len(dataset))


class OneMissing(Points):
    def __getitem__(self, index):
        return None if index == 20 else point(index)


class Seeded(Points):
    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    @functools.cached_property
    def mixing(self):
        return self.rng.random((6, 6), np.float32)

    def __getitem__(self, index):
        x, y = point(index)
        return x @ self.mixing, y
