"""Reads a map-style dataset."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stoker import _abi, _api, _randomness
from stoker._data.wrappers import hears_epochs, set_epoch
from stoker._errors import BadInput
from stoker._loans import shares
from stoker._randomness import Generator, generators

SURVEYED = 16


def _reads_batches(dataset: Any) -> bool:
    """Subset has __getitems__ whatever it wraps, and random_split makes Subsets."""
    method = getattr(dataset, "__getitems__", None)
    if getattr(method, "__module__", "") == "torch.utils.data.dataset":
        return _reads_batches(getattr(dataset, "dataset", None))
    return callable(method)


class Indexed:
    def __init__(self, dataset: Any, key: int) -> None:
        self._dataset, self._key = dataset, key
        self._reads_batches = _reads_batches(dataset)
        self._pass: int | None = None
        self._redraws = self._has_told_of_length = False
        self.samples = len(dataset)
        # Seeding can cost more than reading, so only those are seeded that the dataset draws from.
        self._drawn_from: set[str] = set()
        self._is_observed = False

    def _tell(self, number: int) -> None:
        _randomness.seed_all(_randomness.derive(_randomness.derive(self._key, number), 1))
        before = _randomness.states()
        set_epoch(self._dataset, number)
        self._redraws = self._redraws or _randomness.states() != before
        _api.progress()
        if len(self._dataset) != self.samples and not self._has_told_of_length:
            self._has_told_of_length = True
            _api.warn(
                f"set_epoch has changed its length to {len(self._dataset)}, but every pass is over "
                f"{self.samples} samples; to choose among them, use a sampler"
            )

    def enter(self, number: int) -> None:
        """A set_epoch that draws may build on the pass before, as by a shuffle in place, so it is
        told of every pass. The first two show whether it does."""
        if number == self._pass:
            return
        if hears_epochs(self._dataset):
            for missed in range(0 if self._pass is None else self._pass + 1, number):
                if missed > 1 and not self._redraws:
                    break
                self._tell(missed)
            self._tell(number)
        self._pass = number

    def read_one(self, index: int, number: int, key: int) -> Any:
        """A list of one item, or whatever __getitems__ gives."""
        self.enter(number)
        _randomness.seed_all(key)
        if self._reads_batches:
            return self._dataset.__getitems__([index])
        return [self._dataset[index]]

    def survey(self, may_read: Callable[[int], bool]) -> Iterator[Any]:
        """The same few items in every process, unless there is no way back to the first pass."""
        number = self._pass or 0
        surveyed = number if self._redraws else 0
        for share in shares(self.samples, SURVEYED):
            if may_read(share.start):
                with contextlib.suppress(Exception):  # it is reported when its turn comes
                    yield from self.read_one(share.start, surveyed, share.start)
        self.enter(number)

    def _read_observing(self, order: _abi.Order) -> list[Any]:
        items: list[Any] = []
        for index, key in zip(order.indices[: order.rows], order.random_keys, strict=False):
            order.begin_sample(ctypes.addressof(order), index)
            _randomness.seed_all(key)
            before = _randomness.states() if len(items) < SURVEYED else None
            items.append(self._dataset[index])
            if before is not None:
                self._note_draws(before)
        self._is_observed = True
        return items

    def _note_draws(self, before: _randomness.States) -> bool:
        """Says whether there were any from a generator that isn't seeded."""
        new = {
            each.name
            for each in generators
            if each.name not in self._drawn_from and each.get() != before.get(each.name)
        }
        self._drawn_from |= new
        return bool(new)

    def _read_seeding(self, order: _abi.Order, seeded: Sequence[Generator]) -> list[Any]:
        dataset, begin, address = self._dataset, order.begin_sample, ctypes.addressof(order)
        seeds = [generator.seed for generator in seeded]
        items = []
        for index, key in zip(
            order.indices[: order.rows], order.random_keys[: order.rows], strict=True
        ):
            begin(address, index)
            for seed in seeds:
                seed(key)
            items.append(dataset[index])
        return items

    def _read_items(self, order: _abi.Order) -> list[Any]:
        """If an unseeded generator has been drawn from after all, the batch is read again."""
        if not self._is_observed:
            return self._read_observing(order)
        while True:
            seeded = [each for each in generators if each.name in self._drawn_from]
            before = {each.name: each.get() for each in generators if each not in seeded}
            try:
                items = self._read_seeding(order, seeded)
            except Exception:
                if not self._note_draws(before):
                    raise
            else:
                if not self._note_draws(before):
                    return items

    def read(self, order: _abi.Order, must_be_listed: bool) -> list[tuple[int, Any]]:
        """Each micro-batch's rows and items."""
        self.enter(order.pass_)
        runs = shares(order.rows, order.micro_batches)
        if not self._reads_batches:
            items = self._read_items(order)
            return [(run.stop - run.start, items[run]) for run in runs]
        parts = []
        _randomness.seed_all(_randomness.derive(order.batch_key, 0))
        for run in runs:
            indices = order.indices[run]
            given = self._dataset.__getitems__(indices)
            if must_be_listed and not (isinstance(given, Sequence) and len(given) == len(indices)):
                raise BadInput(
                    "__getitems__ must give a list with an item for each index; for anything "
                    "else, name a `collate` function that takes it"
                )
            parts.append((len(indices), given))
        return parts
