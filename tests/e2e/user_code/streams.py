"""Iterable datasets that keep state or divide themselves. They need only NumPy."""

import itertools
import os
import random
import time

import stoker
from lapses import note
from points import point

RANK = int(os.environ.get("RANK", 0))
SHARED = random.Random(1)


def third(number):
    return map(point, range(16 * (number % 3), 16 * (number % 3 + 1)))


class CountsFirst:
    passes = 0

    def __iter__(self):
        self.passes += 1
        note(self.passes, "passes")
        return third(self.passes - 1)


class CountsLast:
    def __init__(self):
        self.helper = {"passes": 0}

    def __iter__(self):
        yield from third(self.helper["passes"])
        self.helper["passes"] += 1


class Hidden:
    """No checkpoint can hold its running generator."""

    def __init__(self):
        self.numbers = (number for number in itertools.count())

    def __iter__(self):
        return third(next(self.numbers))


class Reshuffled:
    def __init__(self):
        self.rng, self.order = random.Random(), list(range(48))

    def __iter__(self):
        self.rng.shuffle(self.order)
        return map(point, self.order)


def from_a_modules_generator():
    yield from map(point, SHARED.sample(range(48), 48))


made_already = CountsLast()


class Buffered:
    """Its state_dict leaves out the items that wait in its buffer."""

    def __init__(self, size):
        self.size, self.place = size, 0

    def __iter__(self):
        buffer = []
        while self.place < 400:
            note(self.place, "reads")
            buffer.append(self.place)
            self.place += 1
            if len(buffer) == self.size:
                yield point(buffer.pop(random.randrange(self.size)))
        yield from map(point, buffer)
        self.place = 0

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.place = state["place"]


class Sticky:
    """Once it has been loaded, every pass begins at that place."""

    def __init__(self, unset):
        self.start, self.place = None if unset else 0, 0

    def __iter__(self):
        for self.place in range((self.start or 0) + 1, 401):  # noqa: B020
            yield point(self.place - 1)

    def state_dict(self):
        return {"place": self.place}

    def load_state_dict(self, state):
        self.start = state["place"]


def by_rank_at_import():
    yield from map(point, range(RANK, 48, 2))


def by_rank():
    yield from map(point, range(stoker.rank(), 48, stoker.ranks()))


def by_the_clock():
    yield from map(point, random.Random(time.time_ns()).sample(range(48), 48))


class CountsInItsClass:
    passes = 0

    def __iter__(self):
        CountsInItsClass.passes += 1
        return third(self.passes)
