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

from stoker import _arrays
from stoker._errors import BadInput
from stoker._process import process
from stoker._state import shards

_PLAIN = {type(None), bool, int, float, str}
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS = {"counter": collections.Counter, "ordered": collections.OrderedDict, "dict": dict}


class Block(NamedTuple):
    """A block is contiguous numbers in host memory, which `owner` keeps alive."""

    address: int
    dtype: str
    shape: _arrays.Shape
    owner: object

    @classmethod
    def of(cls, value: Any) -> "Block":
        if _arrays.is_tensor(value):
            value = _arrays.local_of(value).detach().resolve_conj().cpu().contiguous()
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
    return _arrays.name_of(dtype) in _arrays.STORED_DTYPES.keys() - {"complex128"}


def encode(value: Any, path: str, blocks: list[Any]) -> Any:
    """Plain values stand for themselves, and all else is [kind, ...]. Arrays and tensors are
    appended to `blocks`, without a copy."""

    def all_of(items: Any) -> list[Any]:
        if _PLAIN.issuperset(map(type, items)):
            return list(items)
        return [encode(item, f"{path}[{at}]", blocks) for at, item in enumerate(items)]

    def held(kind: str, numbers: Any) -> list[Any]:
        blocks.append(numbers)
        note_progress(len(blocks))
        return [kind, len(blocks) - 1]

    if type(value) in _PLAIN:
        return value
    if type(value) is Packed:
        return ["packed", value.tree, value.kinds, encode(value.numbers, path, blocks)]
    if isinstance(value, (bytes, bytearray)):
        return held("bytes", np.frombuffer(value, np.uint8))
    if isinstance(value, (np.ndarray, np.generic)):
        if is_storable(value.dtype):
            return held("array" if isinstance(value, np.ndarray) else "scalar", value)
        if value.dtype.kind == "U":
            return ["texts", value.tolist()]
    if type(value) is shards.Shard:
        return [*held("sharded", value.local), value.layout]
    if _arrays.is_tensor(value) and is_storable(value.dtype):
        if _arrays.is_sharded(value):
            return [*held("sharded", value), shards.layout_of(value)]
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
        values = [encode(item, f"{path}[{key!r}]", blocks) for key, item in value.items()]
        return [kind, all_of(value), values]
    for kind, sequence in _SEQUENCES.items():
        if isinstance(value, sequence):
            return [kind, all_of(value)]
    raise BadInput(
        f"{path} is a {getattr(value, 'dtype', type(value).__name__)}, which a checkpoint can't "
        "hold; use numbers, text, bytes, arrays and tensors, in lists and dicts"
    )


def decode(tree: Any, blocks: list[Any]) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, content = tree[:2]

    def all_of(items: list[Any]) -> list[Any]:
        return [decode(item, blocks) for item in items]

    if kind in _SEQUENCES:
        return _SEQUENCES[kind](all_of(content))
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(zip(all_of(content), all_of(tree[2]), strict=True)))
    if kind == "deque":
        return collections.deque(all_of(content), tree[2])
    if kind == "packed":
        return Packed(content, tree[2], decode(tree[3], blocks))
    if kind == "path":
        return Path(content)
    if kind == "texts":
        return np.array(content)[()]
    if kind == "sparse":
        return sys.modules["torch"].sparse_coo_tensor(*all_of(content))
    if kind == "sharded":
        stored = blocks[content]
        if isinstance(stored, Block):
            return shards.Shard(tensor_of(stored), tree[2])
        return stored.with_layout(tree[2])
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
    encode(state, name, [])


def is_same(one: Any, other: Any) -> bool:
    return to_bytes(one, "the state") == to_bytes(other, "the state")


def _encode_on_host(state: Any, name: str) -> tuple[Any, list[Block]]:
    arrays: list[Any] = []
    return encode(state, name, arrays), [Block.of(each) for each in arrays]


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
    return decode(tree, blocks)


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
    return decode(packed.tree, blocks)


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
