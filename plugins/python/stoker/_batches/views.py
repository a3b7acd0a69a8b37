"""This shows a rank's batches as Python objects that view the host's memory."""

import ctypes
import os
import pickle
import sys
import weakref
from typing import Any

from stoker import _abi, _arrays
from stoker._arrays import Shape, Window
from stoker._batches import packing
from stoker._host import Host
from stoker._process import process
from stoker._records import Pair

# A part is a micro-batch's number of rows, and the data that the model gets.
Part = tuple[int, Any]

# Labels and lengths are what models most often keep, and cost next to nothing to copy.
_COPIED_BYTES = 4096


def shares(total: int, wanted: int) -> list[slice]:
    """Returns at most `wanted` slices. None is empty, and the first few are longer by one."""
    count = min(total, wanted)
    starts = [total // count * at + min(at, total % count) for at in range(count)]
    return [slice(*ends) for ends in zip(starts, [*starts[1:], total], strict=False)]


def _arranged(fields: dict[str, Any], outline: bytes | None) -> Any:
    if not outline:
        return Pair(fields.values()) if list(fields) == ["x", "y"] else fields
    batch = packing.unpack(outline, fields)
    # The lengths of padded fields have no place in the outline, so they need keys of their own.
    if fields:
        return (batch if isinstance(batch, dict) else packing.named_items(batch)) | fields
    return batch


class _OnGpu:
    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 2,
        }


class BatchViews:
    """Makes the arrays of one batch, and knows whether any is still alive."""

    def __init__(self, gpu: Any, copies: bool) -> None:
        self._gpu, self._copies = gpu, copies
        self._holders: list[weakref.ref[Any]] = []
        # Offsets count from these. Without a device address, tensors are copied from the host.
        self.host_address = 0
        self.device_address: int | None = None

    def _held(self, memory: Any) -> Any:
        self._holders.append(weakref.ref(memory))
        return memory

    def is_alive(self) -> bool:
        return any(holder() is not None for holder in self._holders)

    def array(self, dtype: str, shape: Shape, offset: int) -> Any:
        memory = Window.from_address(self.host_address + offset)
        is_small = _arrays.size_of(dtype, shape) <= _COPIED_BYTES
        if is_small or self._copies or self.device_address != self.host_address:
            return _arrays.array_over(memory, dtype, shape).copy()
        return _arrays.array_over(self._held(memory), dtype, shape)

    def tensor(self, dtype: str, shape: Shape, offset: int) -> Any:
        torch = sys.modules.get("torch")
        if torch is None:
            return self.array(dtype, shape, offset)
        size = _arrays.size_of(dtype, shape)
        if self.device_address is None or size == 0:
            tensor = _arrays.tensor_over(
                Window.from_address(self.host_address + offset), dtype, shape
            )
            return tensor.to(self._gpu or "cpu", copy=True)
        address = self.device_address + offset
        if self._gpu is not None:
            # A side stream needs a copy, since record_stream protects only PyTorch's own memory.
            view = torch.as_tensor(_OnGpu(address, size), device=self._gpu)
            return view.view(getattr(torch, dtype)).view(shape).clone()
        memory = Window.from_address(address)
        if self._copies or size <= _COPIED_BYTES:
            return _arrays.tensor_over(memory, dtype, shape).clone()
        return _arrays.tensor_over(self._held(memory), dtype, shape)

    def _column(self, column: Any, is_label: bool, rows: slice) -> Any:
        values = column.values[0]
        dtype = _arrays.name_in(values.dtype)
        self.host_address = column.host_values or 0
        if self.device_address is not None:
            self.device_address = (values.data or 0) + values.byte_offset

        def field(shape: Shape, offset: int) -> Any:
            made = self.tensor(dtype, shape, offset)
            return made.long() if is_label and _arrays.is_tensor(made) else made

        if column.layout in (_abi.DENSE, _abi.PADDED):
            shape = tuple(values.shape[1 : values.ndim])
            return field(
                (rows.stop - rows.start, *shape), rows.start * _arrays.size_of(dtype, shape)
            )
        starts, axes = column.offsets, column.sample_ndim
        if column.layout == _abi.OPAQUE:
            return [
                ctypes.string_at(self.host_address + starts[row], starts[row + 1] - starts[row])
                for row in range(rows.start, rows.stop)
            ]
        return [
            field(
                tuple(column.shapes[row * axes : (row + 1) * axes]),
                _arrays.size_of(dtype, [starts[row]]),
            )
            for row in range(rows.start, rows.stop)
        ]

    def parts(self, batch: _abi.Batch, wanted: int, uses_device: bool = True) -> list[Part]:
        if batch.packed:
            packed = _abi.Packed.from_address(batch.packed)
            self.host_address = packed.host_data
            self.device_address = packed.data if uses_device else None
            parts: list[Part] = packing.unpack(
                ctypes.string_at(packed.layout, packed.layout_bytes), self
            )
            return parts
        self.device_address = 0 if uses_device else None
        parts = []
        outlines: list[bytes] = []
        if batch.outline_bytes:
            outlines = pickle.loads(ctypes.string_at(batch.outline, batch.outline_bytes))
        for part, rows in enumerate(shares(batch.rows, len(outlines) or wanted)):
            fields = {}
            for number in range(batch.column_count):
                column, declared = batch.columns[number][0], batch.set[0].fields[number][0]
                fields[os.fsdecode(column.name)] = self._column(column, declared.classes > 0, rows)
            outline = outlines[part] if outlines else None
            parts.append((rows.stop - rows.start, _arranged(fields, outline)))
        return parts


class Copies:
    """Returns copies of a batch's parts when it is called, until it is closed."""

    def __init__(self, batch: _abi.Batch, wanted: int) -> None:
        self._batch: _abi.Batch | None = batch
        self._wanted = wanted

    def close(self) -> None:
        self._batch = None

    def __call__(self) -> list[Any]:
        if self._batch is None:
            raise RuntimeError("this batch is gone; ask for its parts during after_batch")
        return [data for _, data in BatchViews(None, True).parts(self._batch, self._wanted, False)]


class SlotKeeper:
    """Keeps a ring slot from being reused while the model still holds a tensor that views it."""

    _MOST_KEPT = 3

    def __init__(self, gpu: Any, host: Host) -> None:
        self._gpu = gpu
        self._times_kept = 0
        self._kept: list[tuple[BatchViews, Any, ctypes.c_void_p]] = []
        self._streams = None
        if gpu is not None:
            from stoker._runtime.devices import StreamOrder

            device = host.extension(b"stoker.device/1", _abi.Device)
            self._streams = StreamOrder(gpu, device.stream)

    def begin_batch(self) -> BatchViews:
        if self._streams:
            self._streams.begin_batch()
        for entry in self._kept[:]:
            views, lender, lease = entry
            if not views.is_alive():
                self._kept.remove(entry)
                lender.release(lease)
        return BatchViews(self._gpu, self._times_kept >= self._MOST_KEPT)

    def end_batch(self, views: BatchViews, batch: _abi.Batch) -> None:
        if self._streams:
            self._streams.end_batch()
        if not views.is_alive():
            return
        lender, lease = _abi.Lender.from_address(batch.lender), ctypes.c_void_p()
        process.call(lender.keep, lender, lease)
        self._kept.append((views, lender, lease))
        self._times_kept += 1
        if self._times_kept == self._MOST_KEPT:
            process.info(
                "it keeps its batches' tensors after a step, so it gets copies from now on"
            )
