"""This takes a loader back to its place in a stream, without reading all of it again.

A bookmark has the stream's own state_dict from before some batch, and that batch's digest. It
counts only if the batch comes again, since a state_dict may leave out a buffer."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from stoker._data.digest import digest_of
from stoker._data.generators import Generators
from stoker._state import encoding

_STATE = "the stream's state"
# Bookmarks take at most a hundredth of a loader's time.
_INTERVAL_PER_COST = 100


class Bookmarks:
    def __init__(self, dataset: Any, read: Callable[[], Iterator[Any]]) -> None:
        """`read` begins a pass, and yields the samples of each batch."""
        self._dataset, self._read = dataset, read
        self._generators, self._due_time = Generators(), 0.0
        self._generators.follow(dataset, type(dataset).__module__)

    def marked(self, batches: Iterator[Any], number: int = 0) -> Iterator[tuple[Any, bytes | None]]:
        """Gives some batches a bookmark. The first of them has that number in its pass."""
        return map(functools.partial(self._next_of, batches), itertools.count(number))

    def _next_of(self, batches: Iterator[Any], number: int) -> tuple[Any, bytes | None]:
        start, mark = time.monotonic(), None
        if number and start >= self._due_time:
            with contextlib.suppress(Exception):
                state = encoding.copy_of(self._dataset.state_dict(), _STATE)
                mark = {"number": number, "state": state, "random": self._generators.states()}
        seconds, samples = time.monotonic() - start, next(batches)
        if mark is None:
            return samples, None
        start = time.monotonic()
        bookmark = encoding.to_bytes(mark | {"digest": digest_of(samples)}, _STATE)
        self._due_time = start + _INTERVAL_PER_COST * (seconds + time.monotonic() - start)
        return samples, bookmark

    def go_to(self, bookmark: bytes) -> tuple[int, Iterator[tuple[Any, bytes | None]]] | None:
        """Returns the number of the bookmark's batch, and the batches from there on. After None,
        the dataset is of no more use."""
        mark = encoding.from_bytes(bookmark)
        with contextlib.suppress(Exception):
            self._dataset.load_state_dict(mark["state"])
            batches = self._read()
            self._generators.restore(mark["random"])
            if digest_of(samples := next(batches)) == mark["digest"]:
                rest = self.marked(batches, mark["number"] + 1)
                return mark["number"], itertools.chain([(samples, bookmark)], rest)
        return None
