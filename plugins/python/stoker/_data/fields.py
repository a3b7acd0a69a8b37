"""For a native model: a batch as dense fields, declared from one sample."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker import _abi, _arrays
from stoker._errors import BadInput
from stoker._host import encoded
from stoker._packing import Stack


def _leaves(batch: Any, name: str = "") -> dict[str, Stack]:
    """Text, and whatever else is no number, is left out."""
    if isinstance(batch, np.ndarray) or _arrays.is_tensor(batch):
        batch = Stack.whole(batch)
    if isinstance(batch, Stack):
        return {name or "x": batch} if batch.dtype in _arrays.DTYPES else {}
    items: Any = ()
    if isinstance(batch, Mapping):
        items = batch.items()
    elif isinstance(batch, (list, tuple)):
        items = zip("xy", batch, strict=True) if len(batch) == 2 and not name else enumerate(batch)
    found: dict[str, Stack] = {}
    for key, item in items:
        found |= _leaves(item, f"{name}.{key}" if name else str(key))
    return found


def _text(stack: Stack | None) -> str:
    return f"{stack.dtype} {list(stack.shape[1:])}" if stack else "missing, or of varying shape"


class Fields:
    def __init__(self, batch_of_one: Any, classes: Any) -> None:
        self._first = _leaves(batch_of_one)
        if not self._first:
            raise BadInput("its items hold no numbers, which is all that a native model takes")
        count = classes if isinstance(classes, int) else len(classes or ())
        self._declared = [
            _abi.Field(
                name=encoded(name),
                layout=_abi.DENSE,
                dtype=_abi.DLDataType(*_arrays.DTYPES[stack.dtype], 1),
                ndim=len(stack.shape[1:]),
                shape=(ctypes.c_int64 * len(stack.shape[1:]))(*stack.shape[1:]),
                classes=count if name == "y" and "int" in stack.dtype else 0,
            )
            for name, stack in self._first.items()
        ]

    def declare_in(self, info: _abi.DatasetInfo) -> None:
        info.field_count = count = len(self._declared)
        info.fields = (ctypes.POINTER(_abi.Field) * count)(*map(ctypes.pointer, self._declared))

    def checked(self, batch: Any, rows: int) -> list[Stack]:
        found = _leaves(batch)
        for name, first in self._first.items():
            stack = found.get(name)
            if not stack or (stack.dtype, stack.shape) != (first.dtype, (rows, *first.shape[1:])):
                raise BadInput(
                    f"the field '{name}' is {_text(stack)}, but in the first sample "
                    f"{_text(first)}; a native model needs all samples alike"
                )
        return [found[name] for name in self._first]
