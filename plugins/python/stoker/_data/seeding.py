"""Seeding can cost more than reading a sample, so only the generators that are drawn from are
seeded. The first batch shows which those are. If another moves later, its batch is read again."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from stoker._data.generators import Generators
from stoker._runtime.randomness import Generator

_Result = TypeVar("_Result")
# A reader calls each of these with a sample's key, before it reads that sample.
Seeders = Sequence[Callable[[int], object]]
_States = list[tuple[Generator, Any]]
_OBSERVED_SAMPLES = 16


def _states(generators: list[Generator]) -> _States:
    return [(each, each.get()) for each in generators]


class SampleSeeding:
    def __init__(self, generators: Generators, undoes_draws: bool = False) -> None:
        self._generators, self._undoes_draws = generators, undoes_draws
        self._drawn_from: set[str] = set()
        self._is_observed = False

    def read(self, read: Callable[[Seeders], _Result]) -> _Result:
        if not self._is_observed:
            return self._read_observing(read)
        while True:
            seeded, watched = [], []
            for each in self._generators.all:
                if each.name in self._drawn_from:
                    seeded.append(each)
                else:
                    watched.append(each.quick or each)
            outer, before = _states(seeded if self._undoes_draws else []), _states(watched)
            try:
                result = read([each.seed for each in seeded])
            except Exception:
                if not self._undo_draws(before):
                    raise
            else:
                if not self._undo_draws(before):
                    return result
            finally:
                for each, state in outer:
                    each.set(state)

    def _read_observing(self, read: Callable[[Seeders], _Result]) -> _Result:
        generators, observed = self._generators, 0
        outer = generators.states() if self._undoes_draws else {}
        before: _States = []

        def seed(key: int) -> None:
            nonlocal before, observed
            self._undo_draws(before)
            generators.seed(key)
            observed += 1
            watched = generators.all if observed <= _OBSERVED_SAMPLES else []
            before = _states([each.quick or each for each in watched])

        try:
            result = read([seed])
            self._undo_draws(before)
        finally:
            generators.restore(outer)
        self._is_observed = True
        return result

    def _undo_draws(self, before: _States) -> bool:
        """Returns whether there were any. Their generators are seeded from now on."""
        moved = [(each, state) for each, state in before if each.get() != state]
        for each, state in moved:
            each.set(state)
            self._drawn_from.add(each.name)
        return bool(moved)
