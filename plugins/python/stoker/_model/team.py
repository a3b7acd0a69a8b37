"""What several ranks need in order to train as one."""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch.distributed as dist

from stoker import _abi, _arrays, _host, _packing
from stoker._host import Host
from stoker._loans import Loan, Part
from stoker._torch_private import broadcast_coalesced


def _described(array: _arrays.Array) -> _abi.DLTensor:
    return _arrays.describe(array.ctypes.data, "float64", array.shape)


class Team:
    def __init__(self, modules: Any, host: Host, gpu: Any) -> None:
        self._modules, self._host, self._gpu = modules, host, gpu
        self._collective = host.extension(b"stoker.collective/1", _abi.Collective)
        self._ticket = ctypes.c_uint64()
        self._most_numbers = 16

    def evened(self, parts: list[Part], batch: _abi.Batch, wanted: int) -> list[Part]:
        """As many on every rank, since a pass may hold collectives. A stand-in has 0 rows."""
        missing = range(min(wanted, batch.most_rows) - len(parts))
        if batch.fewest_rows == 0:
            packed: list[Any] = [None, None]
            if self._host.rank == batch.fullest_rank:
                packer = _packing.Packer(parts[0][1])
                packed = [packer.layout, np.empty(packer.size, np.uint8)]
                packer.write(packed[1].ctypes.data)
            dist.broadcast_object_list(packed, batch.fullest_rank)
            if not parts:
                loan = Loan(self._gpu, copies=True)
                loan.host_address = packed[1].ctypes.data
                return [(0, _packing.unpack(packed[0], loan)) for _ in missing]
        # Each is a copy, since a step may change its batch.
        return parts + [(0, Loan(self._gpu, True).parts(batch, wanted)[0][1]) for _ in missing]

    def gather(self, numbers: list[float]) -> list[list[float]]:
        """Returns every rank's numbers. Their lengths may differ."""
        own = np.zeros(self._most_numbers + 1)
        own[0] = len(numbers)
        own[1 : len(numbers) + 1] = numbers[: self._most_numbers]
        rows = np.empty((self._host.ranks, len(own)))
        self._together(self._collective.all_gather, _described(own), _described(rows))
        if (longest := int(rows[:, 0].max())) > self._most_numbers:
            self._most_numbers = longest
            return self.gather(numbers)
        return [row[1 : int(row[0]) + 1] for row in rows.tolist()]

    def sum(self, numbers: list[float]) -> list[float]:
        sums = np.array(numbers)
        self._together(self._collective.all_reduce, _described(sums), _abi.SUM)
        return list(map(float, sums))

    def _together(self, operation: Any, *arguments: Any) -> None:
        _host.call(operation, self._collective, *arguments, self._ticket)
        _host.call(self._collective.wait, self._collective, self._ticket)

    def broadcast(self, tensors: Iterable[Any]) -> None:
        """Rank 0's."""
        if listed := [each.detach() for each in tensors]:
            broadcast_coalesced(dist.group.WORLD, listed, 1 << 28, 0)

    def share_buffers(self) -> None:
        """So that all use what rank 0 saves."""
        self.broadcast(self._modules.buffers())
