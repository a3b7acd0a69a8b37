"""Datasets that need only NumPy. A sample's first number is its index over 100."""

import itertools
import multiprocessing
import random
import subprocess

import numpy as np

from lapses import note, strike


def point(index, noise=0.0):
    x = np.cos(np.arange(6) * (index % 3 + 1) + index / 7) + noise
    x[0] = index / 100
    return x.astype(np.float32), index % 3


class Points:
    def __init__(self, samples=36, lapse=None, at=(), once=False, nan_at=None, reads=None):
        self.samples, self.nan_at, self.reads = samples, nan_at, reads
        self.go_wrong = lambda index: index in at and strike(lapse, once)

    def __len__(self):
        return self.samples

    def __getitem__(self, index):
        self.go_wrong(index)
        if self.reads:
            note(index, self.reads)
        x, y = point(index)
        x[1] += random.random() / 4
        x[2] += np.nan if index == self.nan_at else np.random.normal() / 4
        return x, y


class RarelyRandom(Points):
    def __getitem__(self, index):
        return point(index, random.random() if index == 29 else 0)


class ByBatch(Points):
    def __getitems__(self, indices):
        noise = np.random.random()
        return [point(index, noise) for index in indices]


def made_in_a_function(file):
    numbers = open(file)  # noqa: SIM115

    class Local:
        def __len__(self):
            return 8

        def __getitem__(self, index):
            numbers.seek(3 * index)
            return point(int(numbers.read(2)))

    return Local()


class WithChildren(Points):
    def __init__(self, method):
        super().__init__(8)
        self.context = multiprocessing.get_context(method)

    def __getitem__(self, index):
        echoed = int(subprocess.check_output(["echo", str(index)]))
        if index > 0:
            return point(echoed)
        with self.context.Pool(2) as pool:
            return pool.map(point, [echoed, 1])[0]


def generated(samples=21, lapse=None, at=None):
    for index in range(samples):
        if index == at:
            strike(lapse, once=True)
        yield point(index, random.random())


class Shuffled:
    """It has a buffer and no state_dict, and a pass uses it up."""

    def __init__(self, samples=21):
        self.samples, self.starts = samples, iter(range(0, samples, 10))

    def __iter__(self):
        for start in self.starts:
            buffer = list(range(start, min(start + 10, self.samples)))
            random.shuffle(buffer)
            yield from map(point, buffer)


class Resumable:
    def __init__(self, samples=21):
        self.samples, self.place = samples, 0

    def __iter__(self):
        while self.place < self.samples:
            self.place += 1
            note(self.place - 1, "reads")
            yield point(self.place - 1, np.random.random())
        self.place = 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


def endless():
    return map(point, itertools.count())


class Files:
    """It gives each worker whole files, of which one is empty."""

    def __iter__(self):
        from torch.utils.data import get_worker_info

        worker = get_worker_info()
        files = [range(0, 17), range(17, 20), range(0), range(20, 29)]
        for file in files[worker.id :: worker.num_workers]:
            yield from map(point, file)
