"""A rank group has the collectives that several ranks need in order to train as one."""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch.distributed as dist

from stoker import _abi, _arrays
from stoker._batches import packing
from stoker._batches.views import BatchViews, Part
from stoker._host import Host
from stoker._process import process
from stoker._torch_private import broadcast_coalesced


def _described(array: _arrays.Array) -> _abi.DLTensor:
    return _arrays.describe(array.ctypes.data, "float64", array.shape)


class RankGroup:
    def __init__(self, modules: Any, host: Host) -> None:
        self._modules, self._host = modules, host
        self._collective = host.extension(b"stoker.collective/1", _abi.Collective)
        self._ticket = ctypes.c_uint64()
        self._most_numbers = 16

    def padded(self, parts: list[Part], batch: _abi.Batch, wanted: int) -> list[Part]:
        """Adds placeholders until every rank has as many parts, since a pass may hold collectives.
        A placeholder has data, but counts as 0 rows."""
        missing = range(min(wanted, batch.most_rows) - len(parts))
        if batch.fewest_rows == 0:
            packed: list[Any] = [None, None]
            if self._host.rank == batch.fullest_rank:
                packer = packing.Packer(parts[0][1])
                packed = [packer.layout, np.empty(packer.size, np.uint8)]
                packer.write(packed[1].ctypes.data)
            dist.broadcast_object_list(packed, batch.fullest_rank)
            if not parts:
                views = BatchViews(process.gpu, copies=True)
                views.host_address = packed[1].ctypes.data
                return [(0, packing.unpack(packed[0], views)) for _ in missing]
        # Each placeholder is a copy, since a step may change its batch.
        return parts + [
            (0, BatchViews(process.gpu, True).parts(batch, wanted)[0][1]) for _ in missing
        ]

    def run(self, function: Callable[[], Any]) -> Any:
        """Calls a function that uses the modules, and that no backward pass follows."""
        return function()

    def gather(self, numbers: list[float]) -> list[list[float]]:
        """Returns every rank's numbers. Their lengths may differ."""
        own = np.zeros(self._most_numbers + 1)
        own[0] = len(numbers)
        own[1 : len(numbers) + 1] = numbers[: self._most_numbers]
        rows = np.empty((self._host.ranks, len(own)))
        self._run(self._collective.all_gather, _described(own), _described(rows))
        if (longest := int(rows[:, 0].max())) > self._most_numbers:
            self._most_numbers = longest
            return self.gather(numbers)
        return [row[1 : int(row[0]) + 1] for row in rows.tolist()]

    def sum(self, numbers: list[float]) -> list[float]:
        sums = np.array(numbers)
        self._run(self._collective.all_reduce, _described(sums), _abi.SUM)
        return list(map(float, sums))

    def _run(self, operation: Any, *arguments: Any) -> None:
        process.call(operation, self._collective, *arguments, self._ticket)
        process.call(self._collective.wait, self._collective, self._ticket)

    def broadcast(self, tensors: Iterable[Any]) -> None:
        """Overwrites the tensors with those of rank 0."""
        if listed := [each.detach() for each in tensors]:
            broadcast_coalesced(dist.group.WORLD, listed, 1 << 28, 0)

    def sync_buffers(self) -> None:
        """Returns all ranks the buffers of rank 0, which are the ones that are saved."""
        self.broadcast(self._modules.buffers())
