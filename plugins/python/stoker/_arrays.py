"""These functions view the host's memory as arrays and tensors, and describe those to the host."""

import ctypes
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.random  # Importing it now fixes when its generator is first seeded.
from numpy.typing import NDArray

from stoker import _abi

Array = NDArray[Any]
Shape = tuple[int, ...]

# The keys are the names that NumPy and PyTorch share, and the values are DLPack's code and bits.
DTYPES = {
    "bool": (6, 8),
    "bfloat16": (4, 16),
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
}
# Checkpoints can hold these too, but batches can't.
STORED_DTYPES = DTYPES | {"float8_e4m3fn": (10, 8), "float8_e5m2": (12, 8)}
_NAMES = {code: name for name, code in STORED_DTYPES.items()}


class Window(ctypes.Array[ctypes.c_char]):
    """This type fits any length. A type for each length would cost more than a small batch."""

    _type_ = ctypes.c_char
    _length_ = 1 << 46


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_sharded(value: object) -> bool:
    """FSDP2 and tensor parallelism keep their tensors as DTensors."""
    return isinstance(value, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def local_of(tensor: Any) -> Any:
    """Returns this rank's shard without a copy, or else the tensor itself."""
    if not is_sharded(tensor):
        return tensor
    with sys.modules["torch"].no_grad():
        return tensor.to_local()


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


@functools.cache
def name_of(dtype: Any) -> str:
    return str(dtype.name) if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


def name_in(raw: _abi.DLDataType) -> str:
    return _NAMES[raw.code, raw.bits]


def size_of(dtype: str, shape: Sequence[int]) -> int:
    return math.prod(shape) * STORED_DTYPES[dtype][1] // 8


def array_over(memory: Any, dtype: str, shape: Shape) -> Array:
    array: Array = np.ndarray(shape, dtype, memory)
    return array


def tensor_over(memory: Any, dtype: str, shape: Shape) -> Any:
    torch = sys.modules["torch"]
    if count := math.prod(shape):
        flat = torch.frombuffer(memory, dtype=getattr(torch, dtype), count=count)
        return flat if len(shape) == 1 else flat.view(shape)
    return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")


def to_extents(shape: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(shape))(*shape)


def describe(address: int, dtype: str, shape: Sequence[int]) -> _abi.DLTensor:
    return _abi.DLTensor(
        data=address,
        device=_abi.DLDevice(_abi.CPU, 0),
        ndim=len(shape),
        dtype=_abi.DLDataType(*STORED_DTYPES[dtype], 1),
        shape=to_extents(shape),
    )
