"""This reads a map-style dataset."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stoker import _abi
from stoker._batches.views import shares
from stoker._data.digest import digest_of
from stoker._data.generators import Generators
from stoker._data.seeding import SampleSeeding, Seeders
from stoker._data.wrappers import has_set_epoch, reads_batches, set_epoch
from stoker._errors import BadInput, HostError
from stoker._process import process
from stoker._runtime import randomness
from stoker._state import graph
from stoker._state.changes import Baseline

SURVEYED = 16
_FINGERPRINTED = 9


def missing_sample() -> HostError:
    return HostError(_abi.FAILED, "it is None")


class _Sharing:
    """Sets that share a dataset with set_epoch take turns, since they are in different passes."""

    def __init__(self, first: "Indexed") -> None:
        self.members, self.user = [first], first
        self.in_first_pass = Baseline(
            {"dataset": first.dataset}, enters=lambda thing: not graph.is_rng(thing)
        )


class Indexed:
    def __init__(
        self, dataset: Any, build: Callable[[], Any], generators: Generators, key: int
    ) -> None:
        self.dataset, self._build, self._generators, self._key = dataset, build, generators, key
        self._sharing: _Sharing | None = None
        self._reads_batches = reads_batches(dataset)
        self._pass: int | None = None
        self._redraws = self._has_warned_of_length = False
        self.samples = len(dataset)
        self._seeding = SampleSeeding(generators)

    def _set_epoch(self, number: int) -> None:
        self._generators.seed(randomness.derive(randomness.derive(self._key, number), 1))
        before = self._generators.states()
        set_epoch(self.dataset, number)
        self._redraws = self._redraws or self._generators.states() != before
        self._generators.expect_changes()
        process.progress()
        if len(self.dataset) != self.samples and not self._has_warned_of_length:
            self._has_warned_of_length = True
            process.warn(
                f"set_epoch has changed its length to {len(self.dataset)}, but every pass is over "
                f"{self.samples} samples; to choose among them, use a sampler"
            )

    @property
    def can_share(self) -> bool:
        return not self._pass or not has_set_epoch(self.dataset)

    def share_with(self, other: "Indexed") -> None:
        if has_set_epoch(self.dataset):
            other.enter(0)
            self._sharing = other._sharing = other._sharing or _Sharing(other)
            self._sharing.members.append(self)

    def _take_turn(self, sharing: _Sharing) -> None:
        """Brings the shared dataset back to its first pass. If set_epoch doesn't, as after a
        shuffle in place, each set gets a dataset of its own."""
        was_further, sharing.user, self._pass = bool(sharing.user._pass), self, 0
        if was_further:
            self._set_epoch(0)
        self._generators.expect_changes()
        if was_further and sharing.in_first_pass.changes():
            for each in sharing.members:
                each.dataset, each._pass, each._sharing = each._build(), None, None
                each._generators.follow(each.dataset)

    def enter(self, number: int) -> None:
        """A set_epoch that draws random numbers may build on the pass before, as by a shuffle in
        place, so it is called for every pass. The first two passes show whether it draws."""
        if self._sharing and self._sharing.user is not self:
            self._take_turn(self._sharing)
        if number == self._pass:
            return
        if has_set_epoch(self.dataset):
            for missed in range(0 if self._pass is None else self._pass + 1, number):
                if missed > 1 and not self._redraws:
                    break
                self._set_epoch(missed)
            self._set_epoch(number)
        self._pass = number

    def read_one(self, index: int, number: int, key: int) -> Any:
        """Returns a list of one item, or whatever __getitems__ returns."""
        self.enter(number)
        items = self._generators.repeatably(lambda: self._read_alone(index, key))
        if items is None or (isinstance(items, list) and any(each is None for each in items)):
            raise missing_sample()
        return items

    def _read_alone(self, index: int, key: int) -> Any:
        self._generators.seed(key)
        if self._reads_batches:
            return self.dataset.__getitems__([index])
        return [self.dataset[index]]

    def digests(
        self,
        may_read: Callable[[int], bool],
        noting_files: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> dict[int, str]:
        """Returns a few samples' digests, or none if something that isn't seeded changes them."""
        last = self.samples - 1
        indices = {last * at // (_FINGERPRINTED - 1) for at in range(_FINGERPRINTED)}
        readings: list[dict[int, str]] = [{}, {}]
        for reading in readings:
            for index in filter(may_read, sorted(indices) if self.samples else ()):
                # A bad sample is reported when its turn comes.
                with contextlib.suppress(Exception, SystemExit), noting_files():
                    reading[index] = digest_of(self.read_one(index, 0, index))
        return readings[0] if readings[0] == readings[1] else {}

    def survey(self, may_read: Callable[[int], bool]) -> Iterator[Any]:
        """Yields the same few items in every process, unless the first pass can't be restored."""
        number = self._pass or 0
        surveyed = number if self._redraws else 0
        for share in shares(self.samples, SURVEYED):
            if may_read(share.start):
                # A bad sample is reported when its turn comes.
                with contextlib.suppress(Exception):
                    yield from self.read_one(share.start, surveyed, share.start)
        self.enter(number)

    def _read_items(self, order: _abi.Order, seeds: Seeders) -> list[Any]:
        dataset, begin, address = self.dataset, order.begin_sample, ctypes.addressof(order)
        items = []
        for index, key in zip(
            order.indices[: order.rows], order.random_keys[: order.rows], strict=True
        ):
            begin(address, index)
            for seed in seeds:
                seed(key)
            items.append(dataset[index])
        return items

    def read(self, order: _abi.Order, must_be_listed: bool) -> list[tuple[int, Any]]:
        """Returns each micro-batch's number of rows, and its items."""
        self.enter(order.pass_)
        return self._generators.repeatably(lambda: self._read_parts(order, must_be_listed))

    def _read_parts(self, order: _abi.Order, must_be_listed: bool) -> list[tuple[int, Any]]:
        runs = shares(order.rows, order.micro_batches)
        if not self._reads_batches:
            items = self._seeding.read(lambda seeds: self._read_items(order, seeds))
            return [(run.stop - run.start, items[run]) for run in runs]
        parts = []
        self._generators.seed(randomness.derive(order.batch_key, 0))
        for run in runs:
            indices = order.indices[run]
            given = self.dataset.__getitems__(indices)
            if must_be_listed and not (isinstance(given, Sequence) and len(given) == len(indices)):
                raise BadInput(
                    "__getitems__ must give a list with an item for each index; for anything "
                    "else, name a `collate` function that takes it"
                )
            parts.append((len(indices), given))
        return parts
