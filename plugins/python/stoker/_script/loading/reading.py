"""This makes a map-style dataset's batches. A sample's draws depend only on the pass's seed, on its
index and on how often the pass has read it, so it doesn't matter which process reads it."""

import mmap
import operator
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from stoker import _arrays, _torch_private
from stoker._batches.packing import Stack
from stoker._data.generators import Generators
from stoker._data.seeding import SampleSeeding, Seeders
from stoker._data.wrappers import reads_batches
from stoker._process import process
from stoker._runtime import randomness
from stoker._script.resume import generators as script_generators

_COUNTERS = 1 << 22
# Smaller rows are stacked at once, since checking their shapes would cost more than a second copy.
_DEFERRED_BYTES = 4096


class Order(NamedTuple):
    indices: list[Any]
    labels: list[int]  # These tell the samples of a pass apart.


class Labeller:
    def __init__(self) -> None:
        self._visits = memoryview(mmap.mmap(-1, 4 * _COUNTERS, mmap.MAP_PRIVATE)).cast("I")
        self._others = 0

    def order_for(self, indices: Any) -> Order:
        # A tensor's pickle has all of its storage, which may be the whole epoch's indices.
        if type(indices) is not list or not set(map(type, indices)) <= {int}:
            indices = _torch_private.tree_map_only(torch.Tensor, torch.clone, indices)
        try:
            labels = list(map(operator.index, indices))
        except TypeError:
            # A key that is not a number is known by its position.
            self._others += len(indices)
            return Order(indices, list(range(-self._others, len(indices) - self._others)))
        visits = self._visits
        for row, index in enumerate(labels):
            count = visits[index % _COUNTERS]
            visits[index % _COUNTERS] = count + 1
            if count:
                labels[row] = index + (count << 40)
        return Order(indices, labels)


def collate(samples: Any, defers: bool) -> Any:
    """Gives what default_collate gives. If it `defers`, large rows are stacked only in the slot."""
    first = samples[0]
    kind = type(first)
    if kind in (tuple, list) and len(set(map(len, samples))) == 1:
        return [collate(each, defers) for each in zip(*samples, strict=True)]
    if kind is dict:
        return {key: collate([each[key] for each in samples], defers) for key in first}
    if kind is int and set(map(type, samples)) == {int}:
        return torch.from_numpy(np.array(samples, np.int64))
    is_dense = kind is torch.Tensor and first.layout == torch.strided and not first.is_nested
    if kind is np.ndarray or (is_dense and defers and first.nbytes >= _DEFERRED_BYTES):
        is_uniform = len({(type(each), each.dtype, each.shape) for each in samples}) == 1
        if is_uniform and (dtype := _arrays.name_of(first.dtype)) in _arrays.DTYPES:
            if defers and first.shape:
                return Stack(samples, dtype, (len(samples), *first.shape))
            if not is_dense and first.flags.c_contiguous and first.dtype.isnative:
                return torch.from_numpy(np.array(samples))
    return torch.utils.data.default_collate(samples)


class Collator:
    def __init__(self, collate_fn: Callable[[Any], Any], defers: bool) -> None:
        self._collate_fn, self._defers = collate_fn, defers

    def __call__(self, samples: Any) -> Any:
        if self._collate_fn is torch.utils.data.default_collate and type(samples) is list:
            return collate(samples, self._defers)
        return self._collate_fn(samples)


class Reader:
    def __init__(self, is_in_loader: bool) -> None:
        # The first use seeds the global generators.
        with script_generators.preserved():
            self.generators = Generators()
        self._seeding = SampleSeeding(self.generators, undoes_draws=not is_in_loader)
        self._new_seeds = randomness.global_generators().new_seeds
        self._is_in_loader = is_in_loader

    def follow(self, dataset: Any, collate_fn: Any) -> None:
        self.generators.follow((dataset, collate_fn), type(dataset).__module__)
        self.generators.expect_changes()

    def read(self, work: Any, seed: int, order: Order, show: Callable[[int], None]) -> Any:
        """`show` gets the row that is being read, and -1 for work on the whole batch."""
        dataset, rows = work.dataset, order.indices
        together = getattr(dataset, "__getitems__", None) if work.is_batched else None
        collator = Collator(work.collate_fn, self._is_in_loader)

        def seed_with(seeders: Seeders, label: int) -> None:
            key = randomness.derive(seed, label)
            for each in seeders:
                each(key)

        def read(seeders: Seeders) -> Any:
            if together and reads_batches(dataset):
                show(-1)
                seed_with(seeders, hash(tuple(order.labels)))
                return collator(together(rows))
            samples = []
            for row, index in enumerate(rows):
                show(row)
                if seeders:
                    seed_with(seeders, order.labels[row])
                samples.append(together([index])[0] if together else dataset[index])
            show(-1)
            if seeders:
                seed_with(seeders, hash(tuple(order.labels)))
            return collator(samples) if work.is_batched else work.collate_fn(samples[0])

        # Undoing the draws of another thread would undo the script's own too.
        if threading.get_ident() != process.script.main_thread:
            return read([])
        with self._new_seeds:
            return self.generators.repeatably(lambda: self._seeding.read(read))


def describe(order: Order | None, row: int) -> str:
    if order is None:
        return "its stream"
    if row >= 0 or len(order.indices) == 1:
        return f"sample {order.indices[row]}"
    shown = ", ".join(map(str, order.indices[:8])) + ", ..." * (len(order.indices) > 8)
    return f"the batch of samples {shown}"
