"""This makes a batch as PyTorch's default_collate does, which it can't use: it must work without
PyTorch, stack rows straight into the ring, and take PIL images and varying lengths."""

import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._batches.images import channels_first, is_pil
from stoker._batches.packing import Column, Stack
from stoker._errors import BadInput
from stoker._process import process
from stoker._records import Pair

_Path = tuple[Any, ...]
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_shape_of = operator.attrgetter("shape")
_dtype_of = operator.attrgetter("dtype")


def _is_numeric(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) or (_arrays.is_tensor(value) and not value.is_sparse)
    return is_array and _arrays.name_of(value.dtype) in _arrays.DTYPES


def _numbers(values: Sequence[Any]) -> Any:
    array = np.array(values)
    is_rounded = array.dtype.kind == "f" and all(isinstance(each, int) for each in values)
    return Stack.whole(array) if _is_numeric(array) and not is_rounded else list(values)


def _like(model: Any, fields: dict[Any, Any]) -> Any:
    try:
        return type(model)(fields)
    except TypeError:
        return fields


def _alone(value: Any) -> Any:
    """Converts one sample's field, which is not stacked with the fields of the others."""
    if type(value) is Column:
        raise BadInput(
            "a list that varies in its length holds both numbers and text, which a transform "
            "can't take; give the numbers as one array, and the text as a list of its own"
        )
    if is_pil(value):
        value = channels_first(value)
    if isinstance(value, np.ndarray) and _is_numeric(value):
        return Stack.whole(value)
    if type(value) is dict:
        return {key: _alone(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        if value and all(isinstance(item, _NUMBERS) for item in value):
            return _numbers(value)
        return type(value)(map(_alone, value))
    return value


def _tell_once(path: _Path, what: str) -> None:
    if process.is_first_time((path, what)):
        process.info(f"{_name_of(path)} varies in its {what}, so a batch has a list of them")


def _name_of(path: _Path) -> str:
    return "item" + "".join(f"[{key!r}]" for key in path)


def _stacked(values: Sequence[Any], path: _Path) -> Any:
    first = values[0]
    if len(set(map(_shape_of, values))) > 1:
        _tell_once(path, "shape")
        return [_alone(value) for value in values]
    shape = (len(values), *first.shape)
    is_array = isinstance(first, np.ndarray)
    dtype = _arrays.name_of(first.dtype)
    if len(set(map(_dtype_of, values))) > 1 or (dtype == "bfloat16" and not first.shape):
        return _alone(np.stack(values)) if is_array else sys.modules["torch"].stack(list(values))
    if first.shape:
        return Stack(values, dtype, shape)
    return Stack(np.array([value.item() for value in values], dtype), dtype, shape)


def _note_lengths(value: Any, path: _Path, lengths: dict[_Path, set[int]]) -> None:
    if isinstance(value, (list, tuple)):
        lengths.setdefault(path, set()).add(len(value))
    if isinstance(value, (list, tuple, Mapping)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if isinstance(item, (list, tuple, Mapping)):
                _note_lengths(item, (*path, key), lengths)


class Collator:
    """DataLoader transposes lists of one length. A list whose length varies stays with its sample,
    even in a batch whose lengths happen to agree. The samples from `survey` show which vary."""

    def __init__(self, survey: Callable[[], Iterable[Any]], stacks_lists: bool = False) -> None:
        self._survey = survey
        self._stacks_lists = stacks_lists  # It stacks lists of numbers, in a batch of one.
        self._lengths: dict[_Path, set[int]] | None = None

    def __call__(self, items: Sequence[Any]) -> Any:
        batch = self._collate(items, ())
        return Pair(batch) if type(batch) is _Fields and len(batch) == 2 else _plain(batch)

    def _varies(self, path: _Path) -> bool:
        if self._lengths is None:
            lengths: dict[_Path, set[int]] = {}
            for item in self._survey():
                _note_lengths(item, (), lengths)
            self._lengths = lengths
        return len(self._lengths.get(path, ())) > 1

    def _field(self, values: Sequence[Any], path: _Path) -> Any:
        return _plain(self._collate(values, path))

    def _collate(self, values: Sequence[Any], path: _Path) -> Any:
        first = values[0]
        kinds = set(map(type, values))
        if all(issubclass(kind, _NUMBERS) for kind in kinds):
            return _numbers(values)
        if is_pil(first) and all(map(is_pil, values)):
            return _stacked([channels_first(value) for value in values], path)
        if _is_numeric(first):
            base = np.ndarray if isinstance(first, np.ndarray) else sys.modules["torch"].Tensor
            if all(issubclass(kind, base) for kind in kinds):
                return _stacked(values, path)
        elif all(issubclass(kind, Mapping) for kind in kinds):
            if all(value.keys() == first.keys() for value in values):
                fields = {key: [value[key] for value in values] for key in first}
                return _like(
                    first, {key: self._field(each, (*path, key)) for key, each in fields.items()}
                )
            _tell_once(path, "keys")
        elif all(issubclass(kind, (list, tuple)) for kind in kinds):
            is_record = hasattr(first, "_fields") or (isinstance(first, tuple) and not path)
            if self._stacks_lists and path and all(isinstance(item, _NUMBERS) for item in first):
                return _numbers(values) if first else Stack.whole(np.zeros((1, 0), np.int64))
            if is_record or self._stacks_lists or not self._varies(path):
                if len(lengths := set(map(len, values))) > 1:
                    raise BadInput(
                        f"{_name_of(path)} has the lengths {min(lengths)} and {max(lengths)} in "
                        "one batch, but mostly one length, by which other batches are turned "
                        "inside out; make it an array, or name a `collate` function"
                    )
                columns = enumerate(zip(*values, strict=True))
                made = [self._field(column, (*path, at)) for at, column in columns]
                return type(first)(*made) if hasattr(first, "_fields") else _Fields(made)
        return [_alone(value) for value in values]


class _Fields(list[Any]):
    """Tells a list of fields from a list of samples."""


def _plain(batch: Any) -> Any:
    return list(batch) if type(batch) is _Fields else batch
