"""Seeding can cost more than reading a sample, so only the generators that are drawn from are
seeded. The first batch shows which those are. If another moves later, its batch is read again."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from stoker._data.generators import Generators
from stoker._runtime import randomness

_Result = TypeVar("_Result")
# A reader calls each of these with a sample's key, before it reads that sample.
Seeders = Sequence[Callable[[int], object]]
_OBSERVED_SAMPLES = 16


class SampleSeeding:
    def __init__(self, generators: Generators, undoes_draws: bool = False) -> None:
        self._generators, self._undoes_draws = generators, undoes_draws
        self._drawn_from: set[str] = set()
        self._is_observed = False

    def read(self, read: Callable[[Seeders], _Result]) -> _Result:
        if not self._is_observed:
            return self._read_observing(read)
        while True:
            everything = self._generators.all
            seeded = [each for each in everything if each.name in self._drawn_from]
            before = {
                each.name: each.get()
                for each in everything
                if self._undoes_draws or each.name not in self._drawn_from
            }
            try:
                result = read([each.seed for each in seeded])
            except Exception:
                if not self._note_draws(before):
                    raise
            else:
                if not self._note_draws(before):
                    return result
            finally:
                for each in everything if self._undoes_draws else ():
                    if each.name in self._drawn_from:
                        each.set(before[each.name])

    def _read_observing(self, read: Callable[[Seeders], _Result]) -> _Result:
        generators, observed = self._generators, 0
        outer = generators.states() if self._undoes_draws else {}
        before: randomness.States = {}

        def seed(key: int) -> None:
            nonlocal before, observed
            self._note_draws(before)
            generators.seed(key)
            observed += 1
            before = generators.states() if observed <= _OBSERVED_SAMPLES else {}

        try:
            result = read([seed])
            self._note_draws(before)
        finally:
            generators.restore(outer)
        self._is_observed = True
        return result

    def _note_draws(self, before: randomness.States) -> bool:
        """Returns whether a generator that isn't seeded has been drawn from."""
        new = {
            each.name
            for each in self._generators.all
            if each.name in before
            and each.name not in self._drawn_from
            and each.get() != before[each.name]
        }
        self._drawn_from |= new
        return bool(new)
