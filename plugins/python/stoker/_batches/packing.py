"""This passes a batch from a loader to a rank. Its arrays lie in the ring, and a pickle of the rest
says where. The pickle never leaves the run's own memory."""

import functools
import importlib.util
import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._arrays import Shape, Window
from stoker._errors import BadInput
from stoker._process import process
from stoker._runtime import randomness
from stoker._user_code import importing

_ALIGNMENT = 64


class Stack:
    """Stands for a tensor that is yet to be made, from equal rows or from one array of all rows."""

    def __init__(self, rows: Any, dtype: str, shape: Shape) -> None:
        self.rows, self.dtype, self.shape = rows, dtype, shape

    @classmethod
    def whole(cls, values: Any) -> "Stack":
        return cls(values, _arrays.name_of(values.dtype), tuple(values.shape))

    def write(self, address: int) -> None:
        rows, memory = self.rows, Window.from_address(address)
        if 0 in self.shape:
            return
        if isinstance(rows, np.ndarray):
            np.copyto(_arrays.array_over(memory, self.dtype, self.shape), rows)
        elif _arrays.is_tensor(rows):
            _arrays.tensor_over(memory, self.dtype, self.shape).copy_(rows.detach())
        else:
            # Joining is quicker than stacking, which first gives every row a new axis.
            joined = (self.shape[0] * self.shape[1], *self.shape[2:])
            if isinstance(rows[0], np.ndarray):
                np.concatenate(rows, out=_arrays.array_over(memory, self.dtype, joined))
            else:
                torch = sys.modules["torch"]
                place = _arrays.tensor_over(memory, self.dtype, joined)
                with torch.no_grad():
                    torch.cat(rows, out=place) if rows[0].is_cpu else place.copy_(torch.cat(rows))


class Column:
    """Stands for a field in an outline. Unpickling takes the field out of a dict of columns."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _column, (self.name,)


def named_items(value: Any, name: str = "") -> dict[str, Any]:
    """Returns a container's items under their names as fields, such as "x", "2" or "y.boxes"."""
    items: Any = ()
    if isinstance(value, Mapping):
        items = value.items()
    elif isinstance(value, (list, tuple)):
        items = zip("xy", value, strict=True) if len(value) == 2 and not name else enumerate(value)
    return {f"{name}.{key}" if name else str(key): item for key, item in items}


def _tensor(dtype: str, shape: Shape, offset: int) -> Any:
    return process.batch_source.tensor(dtype, shape, offset)


def _array(dtype: str, shape: Shape, offset: int) -> Any:
    return process.batch_source.array(dtype, shape, offset)


def _column(name: str) -> Any:
    return process.batch_source.pop(name)


def _subclass(tensor: Any, kind: type, attributes: dict[str, Any]) -> Any:
    made = tensor.as_subclass(kind)
    vars(made).update(attributes)
    return made


def _packed_sequence(kind: Any, data: Any, batch_sizes: list[int], *indices: Any) -> Any:
    """A PackedSequence's batch sizes must stay in host memory."""
    return kind(data, sys.modules["torch"].tensor(batch_sizes, device="cpu"), *indices)


@functools.cache
def _users_class(target: str, folders: Sequence[str]) -> Any:
    for folder in folders:
        importing.add_folder(folder)
    with randomness.preserved():
        return importing.find(target)


class Packer(pickle.Pickler):
    """Holds the layout and size of a value; `write` then copies its arrays."""

    def __init__(self, value: object) -> None:
        file = io.BytesIO()
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._places: list[tuple[Stack, int]] = []
        self.size = 0
        try:
            self.dump(value)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise BadInput(
                f"a batch holds something that can't pass between processes ({error}); "
                "leave it out, or turn it into arrays, numbers or text"
            ) from error
        self.layout = file.getvalue()

    def write(self, address: int) -> None:
        for stack, offset in self._places:
            stack.write(address + offset)

    def _place(self, remake: Any, stack: Stack) -> Any:
        offset = -(-self.size // _ALIGNMENT) * _ALIGNMENT
        self._places.append((stack, offset))
        self.size = offset + _arrays.size_of(stack.dtype, stack.shape)
        return remake, (stack.dtype, stack.shape, offset)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is Stack:
            return self._place(_tensor, value)
        if isinstance(value, type):
            return _reduce_class(value)
        if kind in (np.ndarray, np.memmap) and _arrays.name_of(value.dtype) in _arrays.DTYPES:
            return self._place(_array, Stack.whole(value))
        if _arrays.is_tensor(value):
            torch = sys.modules["torch"]
            is_dense = value.layout == torch.strided and not value.is_nested
            if not is_dense or _arrays.name_of(value.dtype) not in _arrays.DTYPES:
                return NotImplemented
            if kind is torch.Tensor:
                return self._place(_tensor, Stack.whole(value))
            return _subclass, (value.as_subclass(torch.Tensor), kind, vars(value))
        if kind.__name__ == "PackedSequence" and kind.__module__.startswith("torch."):
            return _packed_sequence, (kind, value[0], value[1].tolist(), *value[2:])
        return NotImplemented


def _reduce_class(kind: type) -> Any:
    package = kind.__module__.partition(".")[0]
    if package in ("stoker", "torch", "numpy") or package in sys.stdlib_module_names:
        return NotImplemented
    if target := importing.target_of(kind):
        return _users_class, (target, tuple(process.singleton(importing.ImportPaths).folders))
    if importlib.util.find_spec("cloudpickle") is None:
        raise BadInput(
            f"a batch holds a {kind.__qualname__}, which another process can't find by its name; "
            "define the class at the top of its module, or install cloudpickle"
        )
    return pickle.loads, (importlib.import_module("cloudpickle").dumps(kind),)


def unpack(layout: bytes, source: Any) -> Any:
    """The source is a BatchViews, or a dict of columns for an outline. Passing it through an
    Unpickler's subclass instead of the process would cost each batch 1 to 3 microseconds more."""
    process.batch_source = source
    try:
        return pickle.loads(layout)
    finally:
        process.batch_source = None
