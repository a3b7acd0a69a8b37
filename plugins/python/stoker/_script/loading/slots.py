"""A batch passes from a loader to its rank in a slot, which is a memfd of the loader's. The rank
reads it in place, and names the slot in another order once nothing views it any more."""

import ctypes
import enum
import os
import struct
import threading
import zlib
from typing import Any, NamedTuple

import torch

from stoker._batches import packing
from stoker._batches.views import BatchViews
from stoker._memfd import memfd_create
from stoker._process import process
from stoker._script.loading.memory import File, Mapping

_unpacking = threading.Lock()


class Kind(enum.IntEnum):
    BATCH, FAILURE, END = range(3)


class Answer(NamedTuple):
    kind: int
    fd: int = 0
    inode: int = 0
    arrays_size: int = 0  # The pickle of the rest follows the arrays.
    size: int = 0
    checksum: int = 0  # Only a stream's first batch has one.


ANSWER = struct.Struct("6q")


def _class_at(place: int) -> Any:
    return process.batch_source.classes[place]


class _Packer(packing.Packer):
    def __init__(self, value: object, classes: list[type]) -> None:
        self._classes = classes
        super().__init__(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            is_copy = value in self._classes
            return (_class_at, (self._classes.index(value),)) if is_copy else NotImplemented
        # Kernels round differently for another memory format, such as channels_last.
        if type(value) is torch.Tensor and value.layout == torch.strided and not value.is_nested:
            order = sorted(range(value.ndim), key=value.stride, reverse=True)
            if not value.is_contiguous() and order != sorted(order):
                return torch.permute, (value.permute(order), [*map(order.index, sorted(order))])
        return super().reducer_override(value)


class LoaderSlot:
    def __init__(self) -> None:
        self._file = File(memfd_create("stoker-slot"))
        self._mapping: Any = None

    def fill(self, kind: Kind, value: object, classes: list[type], sums: bool = False) -> Answer:
        packer, file = _Packer(value, classes), self._file
        size = packer.size + len(packer.layout)
        if self._mapping is None or self._mapping.size < size:
            # Pages that are never touched cost nothing.
            os.ftruncate(file.fd, 2 * size)
            self._mapping = Mapping(file.path, file.inode, is_shared=True)
            self._content = self._mapping.view(0, self._mapping.size)
        if sums:
            # The gaps between the arrays must not count.
            ctypes.memset(self._mapping.address, 0, size)
        packer.write(self._mapping.address)
        self._content[packer.size : size] = packer.layout
        checksum = zlib.crc32(self._content[:size]) if sums else 0
        return Answer(kind, file.fd, file.inode, packer.size, size, checksum)


class _Views(BatchViews):
    def __init__(self, mapping: Mapping, copies: bool, classes: list[type]) -> None:
        super().__init__(None, copies)
        self.host_address = self.device_address = mapping.address
        self._mapping, self.classes = mapping, classes

    def _held(self, memory: Any) -> Any:
        memory.owner = self._mapping
        return super()._held(memory)


class RankSlot:
    def __init__(self, number: int) -> None:
        self.number, self.is_ordered = number, False
        self._mapping: Any = None
        self._views: _Views | None = None

    def is_viewed(self) -> bool:
        return self._views is not None and self._views.is_alive()

    def follow(self, pid: int, answer: Answer) -> None:
        if answer.size and (self._mapping is None or self._mapping.size < answer.size):
            self._mapping = Mapping(f"/proc/{pid}/fd/{answer.fd}", answer.inode, is_shared=True)
            self._content = self._mapping.view(0, self._mapping.size)

    def read(self, answer: Answer, copies: bool, classes: list[type]) -> Any:
        self._views = _Views(self._mapping, copies, classes)
        with _unpacking:
            return packing.unpack(self._content[answer.arrays_size : answer.size], self._views)
