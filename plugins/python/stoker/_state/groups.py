"""These classes write and read the groups of a checkpoint, through the host."""

import ctypes
import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stoker import _abi, _arrays
from stoker._errors import BadInput
from stoker._host import encoded
from stoker._process import process
from stoker._state import encoding, shards

_TREE = "json"


def _names_of_shards() -> Iterator[str]:
    """Sharded blocks are counted apart, since the number of other blocks may differ by rank."""
    return (f"sharded-{number}" for number in itertools.count())


class Writer:
    def __init__(self, address: int) -> None:
        self._raw = _abi.StateWriter.from_address(address)
        self._per_rank: set[str] = set()

    def put(self, group: str, name: str, values: Any) -> None:
        """Copies an array or a tensor once, whatever its device and strides. All ranks must put a
        sharded tensor."""
        where = self._raw, encoded(group), encoded(name)
        if _arrays.is_sharded(values):
            if part := shards.own_part_of(values):
                box = map(_arrays.to_extents, (part[1], values.shape))
                self._copy(self._raw.allocate_shard, where, part[0], *box)
        elif not _arrays.is_tensor(values) or (values.is_cpu and values.is_contiguous()):
            block = encoding.Block.of(values)
            process.call(self._raw.put, *where, _arrays.describe(*block[:3]))
        else:
            self._copy(self._raw.allocate, where, values)

    @staticmethod
    def _copy(allocate: Any, where: tuple[Any, ...], tensor: Any, *box: Any) -> None:
        dtype, shape, place = _arrays.name_of(tensor.dtype), tuple(tensor.shape), ctypes.c_void_p()
        process.call(allocate, *where, _arrays.describe(0, dtype, shape), *box, place)
        if place.value and tensor.numel():
            memory = _arrays.Window.from_address(place.value)
            _arrays.tensor_over(memory, dtype, shape).copy_(tensor.detach())

    def set_per_rank(self, group: str) -> None:
        """Each rank then saves its own state in this group, and gets it back."""
        self._per_rank.add(group)
        self._raw.set_per_rank(ctypes.addressof(self._raw), encoded(group))

    def allow_non_finite(self, name: str) -> None:
        self._raw.allow_non_finite(ctypes.addressof(self._raw), encoded(name))

    def put_state(self, group: str, state: Any) -> None:
        blocks: list[Any] = []
        tree = json.dumps(encoding.encode(state, f"the {group}'s state", blocks)).encode()
        self.put(group, _TREE, np.frombuffer(tree, np.uint8))
        names = _names_of_shards()
        for number, block in enumerate(blocks):
            if _arrays.is_sharded(block) and group not in self._per_rank:
                self.put(group, next(names), block)
            else:
                self.put(group, str(number), _arrays.local_of(block))


@dataclasses.dataclass
class Stored:
    """This is a tensor that has not been read yet. It can be read until `load` returns."""

    dtype: str
    shape: _arrays.Shape
    read: shards.ReadSlice
    layout: dict[str, Any] | None = None

    def with_layout(self, layout: dict[str, Any]) -> "Stored":
        return dataclasses.replace(self, layout=layout)

    def like(self, template: Any) -> Any:
        """Returns the tensor, sharded as `template` is, if at all."""
        if not _arrays.is_sharded(template) or self.shape == template.shape:
            return shards.sharded_like(template, self.shape, self.read)
        if self.layout is None:
            return self.like(None)
        # An optimizer's state may have a shape of its own, such as one number for each row.
        last = self.layout["placements"][-1]
        described = [None] * (template.device_mesh.ndim - 1) + [
            last if type(last) is list else None
        ]
        placements = shards.placements_in({"placements": described})
        return shards.sharded_like(template, self.shape, self.read, placements)


def fitted(value: Any, template: Any) -> Any:
    """Returns a value of the stored state, sharded as `template` is now."""
    if _arrays.is_sharded(template) and _arrays.is_tensor(value) and value.shape == template.shape:
        return shards.sharded_like(template, value.shape, shards.slices_of(value))
    return value.like(template) if isinstance(value, Stored) else value


class Reader:
    def __init__(self, address: int) -> None:
        self._address = address
        self._raw = _abi.StateReader.from_address(address)

    def tensors(self, group: str) -> dict[str, Stored]:
        found: dict[str, Stored] = {}
        while (name := self._raw.name_at(self._address, encoded(group), len(found))) is not None:
            found[name.decode()] = self._stored(encoded(group), name)
        return found

    def _stored(self, group: bytes, name: bytes) -> Stored:
        raw = _abi.DLTensor.from_address(self._raw.describe(self._address, group, name))
        dtype = _arrays.name_in(raw.dtype)

        def read(offsets: Sequence[int], shape: Sequence[int]) -> Any:
            import torch

            tensor = torch.empty(tuple(shape), dtype=getattr(torch, dtype), device="cpu")
            into = _arrays.describe(tensor.data_ptr(), dtype, shape)
            process.call(self._raw.read, self._raw, group, name, _arrays.to_extents(offsets), into)
            if tensor.numel() > 1 << 20:
                process.progress()
            return tensor

        return Stored(dtype, tuple(raw.shape[: raw.ndim]), read)

    def _block(self, group: str, name: str) -> encoding.Block:
        raw = _abi.DLTensor.from_address(
            self._raw.get(self._address, encoded(group), encoded(name))
        )
        shape = tuple(raw.shape[: raw.ndim])
        return encoding.Block(raw.data, _arrays.name_in(raw.dtype), shape, None)

    def has(self, group: str) -> bool:
        return self._raw.name_at(self._address, encoded(group), 0) is not None

    def state(self, group: str) -> Any:
        """A sharded tensor comes as a Shard in a rank's own state, and else as a Stored."""
        stored, names = self.tensors(group), _names_of_shards()
        if stored.pop(_TREE, None) is None:
            raise BadInput(f"the checkpoint has no {group} state; resume with the run's own plugin")
        blocks = [
            self._block(group, name) if name in stored else stored[next(names)]
            for name in map(str, range(len(stored)))
        ]
        return encoding.decode(json.loads(self._block(group, _TREE).copy()), blocks)
