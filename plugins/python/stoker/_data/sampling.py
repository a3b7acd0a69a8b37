"""The order of a pass, from a user's sampler."""

import array
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi, _api, _arrays, _randomness
from stoker._errors import BadInput
from stoker._host import Host
from stoker._targets import Target

OPTIONS = ("batch_sampler", "sampler")


def _tell_epoch(sampler: Any, number: int) -> None:
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(number)
    elif hasattr(sampler, "sampler"):
        _tell_epoch(sampler.sampler, number)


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
        self._most_indices = 20 * len(dataset) + 10_000_000
        self._sampler: Any = None
        self._next_pass = 0

    def _begin(self, number: int) -> Any:
        self._enter(number)
        _randomness.seed_all(_randomness.derive(self._key, number))
        sampler = self._build() if self._sampler is None else self._sampler
        self._sampler = None if _is_one_pass(sampler) else sampler
        _tell_epoch(sampler, number)
        return sampler

    def _draw(self, number: int) -> None:
        self._indices, self._ends = indices, ends = array.array("q"), array.array("q")
        is_batched = self._option == "batch_sampler"
        sampler = self._begin(number)
        if not hasattr(sampler, "__iter__") and not hasattr(sampler, "__getitem__"):
            raise BadInput(
                f"it gives a {type(sampler).__name__}, which has no __iter__", self._option
            )
        for given in sampler:
            try:
                if is_batched:
                    indices.extend(given.tolist() if hasattr(given, "tolist") else given)
                    ends.append(len(indices))
                else:
                    indices.append(given)
            except (TypeError, OverflowError):
                raise BadInput(
                    f"it gives {repr(given)[:60]}, but a batch_sampler gives lists of whole "
                    "numbers, and a sampler single ones",
                    self._option,
                ) from None
            if max(len(indices), len(ends)) > self._most_indices:
                raise BadInput(
                    "it doesn't end; make it give one pass, and set the run's length in [train]",
                    self._option,
                )
        self._next_pass = number + 1
        _api.progress()

    def list(self, number: int) -> int:
        """The address of a stoker_listing. A sampler may remember earlier passes, so it goes
        through all of them."""
        if number < self._next_pass:
            self._sampler, self._next_pass = None, 0
        if self._next_pass == 0 < number:
            self._draw(0)
        for earlier in range(self._next_pass, number) if self._sampler is not None else ():
            self._draw(earlier)
        self._draw(number)
        self._listing = _abi.Listing(
            count=len(self._indices),
            indices=self._indices.buffer_info()[0],
            batch_count=len(self._ends),
            batch_ends=self._ends.buffer_info()[0] if self._ends else None,
        )
        return ctypes.addressof(self._listing)
