"""This takes the order of a pass from a user's sampler."""

import array
import contextlib
import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi, _arrays
from stoker._data.generators import Generators
from stoker._errors import BadInput
from stoker._host import Host
from stoker._process import process
from stoker._runtime import randomness
from stoker._user_code.targets import Target

OPTIONS = ("batch_sampler", "sampler")
# A longer pass is given in parts. Stored runs have a checksum of the first part.
_PART = 1 << 21
_PIECE = 1 << 12


def _set_epoch(sampler: Any, number: int) -> None:
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(number)
    elif hasattr(sampler, "sampler"):
        _set_epoch(sampler.sampler, number)


def _is_one_pass(made: Any) -> bool:
    is_array = _arrays.is_tensor(made) or hasattr(made, "__array__")
    return (
        is_array
        or isinstance(made, (list, tuple))
        or hasattr(made, "gi_code")
        or (isinstance(made, Iterator) and type(made).__module__ in ("builtins", "itertools"))
    )


class Sampling:
    def __init__(self, host: Host, dataset: Any, enter: Callable[[int], None]) -> None:
        """`enter` tells the dataset of a pass."""
        self._option, *others = [name for name in OPTIONS if name in host.options]
        if others:
            raise BadInput("batch_sampler decides the order already; keep one", "sampler")
        target = Target(host.options[self._option], host, self._option)
        leading = [] if target.fits(0) else [dataset]
        target.checked(len(leading))
        self._build: Callable[[], Any] = lambda: target.build(*leading)
        self._enter, self._key = enter, host.raw.random_key
        self._generators = Generators()
        self._generators.follow(dataset, target.module)
        # The sampler's draws run on from part to part, while others use the same generators.
        self._random = self._initial = self._generators.own_states()
        self._sampler: Any = None
        self._pass = -1
        self._rest: Iterator[Any] | None = None
        self.length = 0

    @property
    def has_more(self) -> bool:
        return self._rest is not None

    def _begin(self, number: int) -> None:
        self._enter(number)
        self._generators.restore(self._random)
        randomness.seed_all(randomness.derive(self._key, number))
        sampler = self._build() if self._sampler is None else self._sampler
        self._sampler = None if _is_one_pass(sampler) else sampler
        _set_epoch(sampler, number)
        if not hasattr(sampler, "__iter__") and not hasattr(sampler, "__getitem__"):
            raise BadInput(
                f"it gives a {type(sampler).__name__}, which has no __iter__", self._option
            )
        self._pass, self._rest, self._current = number, iter(sampler), sampler
        self._random = self._generators.states()

    def _draw_part(self) -> None:
        assert self._rest is not None
        self._indices, self._ends = indices, ends = array.array("q"), array.array("q")
        is_batched = self._option == "batch_sampler"
        self._generators.restore(self._random)
        while max(len(indices), len(ends)) < _PART:
            # A batch sampler may give the same list again, so each batch is copied at once.
            if not (piece := [*itertools.islice(self._rest, 1 if is_batched else _PIECE)]):
                self._rest = self._current = None
                break
            try:
                if is_batched:
                    indices.extend(piece[0].tolist() if hasattr(piece[0], "tolist") else piece[0])
                    ends.append(len(indices))
                else:
                    indices.fromlist(piece)
            except (TypeError, OverflowError):
                raise BadInput(
                    f"it gives {repr(piece)[1:-1][:60]}, but a batch_sampler gives lists of whole "
                    "numbers, and a sampler single ones",
                    self._option,
                ) from None
        self.length = 0
        # PyTorch's BatchSampler has __len__ even if the sampler in it has none.
        with contextlib.suppress(TypeError, NotImplementedError, OverflowError):
            self.length = len(self._current)
        self._random = self._generators.states()
        process.progress()

    def _finish(self) -> None:
        while self.has_more:
            self._draw_part()

    def _remembers(self) -> bool:
        own = {name: self._random[name] for name in self._initial}
        return self._sampler is not None or own != self._initial

    def list(self, number: int) -> int:
        """Begins a pass, and gives its first part. A sampler may remember earlier passes, so it
        goes through all of them."""
        if number <= self._pass:
            self._sampler, self._pass, self._rest, self._random = None, -1, None, self._initial
        with self._generators.isolated():
            self._finish()
            while self._pass + 1 < number and (self._pass < 0 or self._remembers()):
                self._begin(self._pass + 1)
                self._finish()
            self._begin(number)
        return self.next_part()

    def next_part(self) -> int:
        """Returns the address of a stoker_listing."""
        with self._generators.isolated():
            self._draw_part()
        self._listing = _abi.Listing(
            count=len(self._indices),
            indices=self._indices.buffer_info()[0],
            batch_count=len(self._ends),
            batch_ends=self._ends.buffer_info()[0] if self._ends else None,
        )
        return ctypes.addressof(self._listing)
