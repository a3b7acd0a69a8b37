"""This stores nested state, such as an optimizer's, as JSON beside raw tensors, without pickle."""

import base64
import collections
import ctypes
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from stoker import _abi, _arrays
from stoker._errors import BadInput
from stoker._host import encoded
from stoker._process import process

_PLAIN = {type(None), bool, int, float, str}
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS = {"counter": collections.Counter, "ordered": collections.OrderedDict, "dict": dict}
_TREE = "json"


class Block(NamedTuple):
    """A block is contiguous numbers in host memory, which `owner` keeps alive."""

    address: int
    dtype: str
    shape: _arrays.Shape
    owner: object

    @classmethod
    def of(cls, value: Any) -> "Block":
        if _arrays.is_tensor(value):
            value = value.detach().resolve_conj().cpu().contiguous()
            address = value.data_ptr()
        else:
            value = np.asarray(value, value.dtype.newbyteorder("="), order="C")
            address = value.ctypes.data
        return cls(address, _arrays.name_of(value.dtype), tuple(value.shape), value)

    def copy(self) -> bytearray:
        size = _arrays.size_of(self.dtype, self.shape)
        window = _arrays.Window.from_address(self.address or 0)
        return bytearray(memoryview(window)[:size]) if size else bytearray()


class Packed(NamedTuple):
    """This is a copy of some state, whose many small blocks are stored as one. Its texts stay in
    the tree, where the host looks for secrets."""

    tree: Any
    kinds: list[Any]
    numbers: bytes


def note_progress(count: int) -> None:
    """A replay buffer of a million small tensors takes longer than a save's deadline allows."""
    if count % 1000 == 0:
        process.progress()


def is_storable(dtype: Any) -> bool:
    """Returns whether a safetensors file can hold the type."""
    return _arrays.name_of(dtype) in _arrays.DTYPES.keys() - {"complex128"}


def _encode(value: Any, path: str, blocks: list[Any]) -> Any:
    """Plain values stand for themselves, and all else is [kind, ...]. Arrays and tensors are
    appended to `blocks`, without a copy."""

    def all_of(items: Any) -> list[Any]:
        if _PLAIN.issuperset(map(type, items)):
            return list(items)
        return [_encode(item, f"{path}[{at}]", blocks) for at, item in enumerate(items)]

    def held(kind: str, numbers: Any) -> list[Any]:
        blocks.append(numbers)
        note_progress(len(blocks))
        return [kind, len(blocks) - 1]

    if type(value) in _PLAIN:
        return value
    if type(value) is Packed:
        return ["packed", value.tree, value.kinds, _encode(value.numbers, path, blocks)]
    if isinstance(value, (bytes, bytearray)):
        return held("bytes", np.frombuffer(value, np.uint8))
    if isinstance(value, (np.ndarray, np.generic)):
        if is_storable(value.dtype):
            return held("array" if isinstance(value, np.ndarray) else "scalar", value)
        if value.dtype.kind == "U":
            return ["texts", value.tolist()]
    if _arrays.is_tensor(value) and is_storable(value.dtype):
        if value.is_sparse:
            from stoker._torch_private import sparse_parts_of

            return ["sparse", all_of([*sparse_parts_of(value), tuple(value.shape)])]
        return held("cuda" if value.is_cuda else "tensor", value)
    if isinstance(value, PurePath):
        return ["path", os.fspath(value)]
    if isinstance(value, collections.deque):
        return ["deque", all_of(value), value.maxlen]
    if isinstance(value, Mapping):
        kind = next((name for name, each in _MAPPINGS.items() if type(value) is each), "dict")
        values = [_encode(item, f"{path}[{key!r}]", blocks) for key, item in value.items()]
        return [kind, all_of(value), values]
    for kind, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            return [kind, all_of(value)]
    raise BadInput(
        f"{path} is a {getattr(value, 'dtype', type(value).__name__)}, which a checkpoint can't "
        "hold; use numbers, text, bytes, arrays and tensors, in lists and dicts"
    )


def _decode(tree: Any, blocks: list[Block]) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, content = tree[:2]

    def all_of(items: list[Any]) -> list[Any]:
        return [_decode(item, blocks) for item in items]

    if kind in _SEQUENCES:
        return _SEQUENCES[kind](all_of(content))
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(zip(all_of(content), all_of(tree[2]), strict=True)))
    if kind == "deque":
        return collections.deque(all_of(content), tree[2])
    if kind == "packed":
        return Packed(content, tree[2], _decode(tree[3], blocks))
    if kind == "path":
        return Path(content)
    if kind == "texts":
        return np.array(content)[()]
    if kind == "sparse":
        return sys.modules["torch"].sparse_coo_tensor(*all_of(content))
    if kind not in ("bytes", "tensor", "cuda", "array", "scalar"):
        raise BadInput(f"the stored state has a value of the kind {kind}; use a newer Stoker")
    block = blocks[content]
    if kind == "bytes":
        return bytes(block.copy())
    if kind in ("tensor", "cuda"):
        tensor = tensor_of(block)
        is_for_gpu = kind == "cuda" and sys.modules["torch"].cuda.is_initialized()
        return tensor.cuda() if is_for_gpu else tensor
    array = _arrays.array_over(block.copy(), block.dtype, block.shape)
    return array if kind == "array" else array[()]


def tensor_of(block: Block) -> Any:
    import torch

    tensor = torch.empty(block.shape, dtype=getattr(torch, block.dtype), device="cpu")
    ctypes.memmove(tensor.data_ptr(), block.address, _arrays.size_of(block.dtype, block.shape))
    return tensor


def check(state: Any, name: str) -> None:
    """Refuses early what would later make a checkpoint fail."""
    _encode(state, name, [])


def is_same(one: Any, other: Any) -> bool:
    return to_bytes(one, "the state") == to_bytes(other, "the state")


def _encode_on_host(state: Any, name: str) -> tuple[Any, list[Block]]:
    arrays: list[Any] = []
    return _encode(state, name, arrays), [Block.of(each) for each in arrays]


def to_text(state: Any, name: str) -> str:
    tree, blocks = _encode_on_host(state, name)
    described = [
        (each.dtype, each.shape, base64.b64encode(each.copy()).decode()) for each in blocks
    ]
    return json.dumps([tree, described])


def from_text(text: bytes) -> Any:
    tree, described = json.loads(text)
    blocks = []
    for dtype, shape, digits in described:
        numbers = np.frombuffer(base64.b64decode(digits), np.uint8)
        blocks.append(Block(numbers.ctypes.data, dtype, tuple(shape), numbers))
    return _decode(tree, blocks)


def pack(state: Any, name: str) -> Packed:
    tree, blocks = _encode_on_host(state, name)
    kinds = [(block.dtype, block.shape) for block in blocks]
    return Packed(tree, kinds, b"".join(block.copy() for block in blocks))


def unpack(packed: Packed) -> Any:
    address = np.frombuffer(packed.numbers, np.uint8).ctypes.data
    blocks = []
    for dtype, shape in packed.kinds:
        blocks.append(Block(address, dtype, tuple(shape), packed))
        address += _arrays.size_of(dtype, shape)
    return _decode(packed.tree, blocks)


def to_bytes(state: Any, name: str) -> bytes:
    """Returns a line of JSON, and then the blocks end to end."""
    tree, kinds, numbers = pack(state, name)
    return b"".join([json.dumps([tree, kinds]).encode(), b"\n", numbers])


def from_bytes(stored: bytes) -> Any:
    head, _, numbers = stored.partition(b"\n")
    tree, kinds = json.loads(head)
    return unpack(Packed(tree, kinds, numbers))


def copy_of(state: Any, name: str) -> Any:
    return from_bytes(to_bytes(state, name))


def own_in_format_1(states: dict[int, Any], rank: int) -> Any:
    """Release 1.0.0 kept the states of all ranks in one file, without those that equal rank 0's."""
    return states.get(rank, states[0])


class Writer:
    def __init__(self, address: int) -> None:
        self._raw = _abi.StateWriter.from_address(address)

    def put(self, group: str, name: str, values: Any) -> None:
        """Copies an array or a tensor once, whatever its device and strides."""
        where = self._raw, encoded(group), encoded(name)
        if not _arrays.is_tensor(values) or (values.is_cpu and values.is_contiguous()):
            block = Block.of(values)
            process.call(self._raw.put, *where, _arrays.describe(*block[:3]))
            return
        dtype, shape, place = _arrays.name_of(values.dtype), tuple(values.shape), ctypes.c_void_p()
        process.call(self._raw.allocate, *where, _arrays.describe(0, dtype, shape), place)
        if place.value and values.numel():
            memory = _arrays.Window.from_address(place.value)
            _arrays.tensor_over(memory, dtype, shape).copy_(values.detach())

    def set_per_rank(self, group: str) -> None:
        """Each rank then saves its own state in this group, and gets it back."""
        self._raw.set_per_rank(ctypes.addressof(self._raw), encoded(group))

    def allow_non_finite(self, name: str) -> None:
        self._raw.allow_non_finite(ctypes.addressof(self._raw), encoded(name))

    def put_state(self, group: str, state: Any) -> None:
        blocks: list[Any] = []
        tree = json.dumps(_encode(state, f"the {group}'s state", blocks)).encode()
        self.put(group, _TREE, np.frombuffer(tree, np.uint8))
        for number, block in enumerate(blocks):
            self.put(group, str(number), block)


class Reader:
    def __init__(self, address: int) -> None:
        self._address = address
        self._raw = _abi.StateReader.from_address(address)

    def blocks(self, group: str) -> dict[str, Block]:
        """The blocks are valid until `load` returns."""
        found: dict[str, Block] = {}
        while (name := self._raw.name_at(self._address, encoded(group), len(found))) is not None:
            raw = _abi.DLTensor.from_address(self._raw.get(self._address, encoded(group), name))
            shape = tuple(raw.shape[: raw.ndim])
            found[name.decode()] = Block(raw.data, _arrays.name_in(raw.dtype), shape, None)
        return found

    def has(self, group: str) -> bool:
        return self._raw.name_at(self._address, encoded(group), 0) is not None

    def state(self, group: str) -> Any:
        blocks = self.blocks(group)
        if _TREE not in blocks:
            raise BadInput(f"the checkpoint has no {group} state; resume with the run's own plugin")
        tree = json.loads(blocks.pop(_TREE).copy())
        return _decode(tree, [blocks[str(number)] for number in range(len(blocks))])
