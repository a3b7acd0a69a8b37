"""This turns samples into fields, for a native model or the host's transforms."""

import ctypes
from collections.abc import Sequence, Sized
from typing import Any

from stoker import _abi, _arrays
from stoker._batches.packing import Stack, named_items
from stoker._data.labels import class_names, numbered_names
from stoker._errors import BadInput
from stoker._host import encoded
from stoker._process import process


def _leaves(batch: Any, name: str = "") -> dict[str, Stack]:
    """Text, and whatever else is no number, is left out."""
    if _arrays.is_array(batch):
        batch = Stack.whole(batch)
    if isinstance(batch, Stack):
        return {name or "x": batch} if batch.dtype in _arrays.DTYPES else {}
    found: dict[str, Stack] = {}
    for key, item in named_items(batch, name).items():
        found |= _leaves(item, key)
    return found


def _text(stack: Stack | None) -> str:
    return f"{stack.dtype} {list(stack.shape[1:])}" if stack else "missing, or of varying shape"


def _declared(name: str, dtype: str, shape: Sequence[int], dataset: Any) -> _abi.Field:
    field = _abi.Field(
        name=encoded(name),
        layout=_abi.DENSE,
        dtype=_abi.DLDataType(*_arrays.DTYPES[dtype], 1),
        ndim=len(shape),
        shape=_arrays.to_extents(shape),
    )
    if name == "y" and "int" in dtype:
        classes = getattr(dataset, "classes", 0)
        field.classes = len(classes) if isinstance(classes, Sized) else int(classes or 0)
        if names := class_names(dataset):
            field.classes = field.name_count = len(names)
            field.names = (ctypes.c_char_p * len(names))(*map(encoded, names))
    return field


def packed_labels(dataset: Any) -> Any:
    return ctypes.pointer(_declared("y", "int64", (), dataset)) if class_names(dataset) else None


def _let_vary(field: _abi.Field, shapes: list[tuple[int, ...]], training: Any) -> None:
    """An axis varies if the samples show that. If none does, then the axes that vary in the
    training set may vary, or else the last two."""
    shape = [
        each[0] if len(set(each)) == 1 else _abi.VARYING for each in zip(*shapes, strict=False)
    ]
    if shape and _abi.VARYING not in shape and not field.name_count:
        field.usual_shape = _arrays.to_extents(shape)
        shape[-2:] = [_abi.VARYING] * len(shape[-2:])
        for trained in training:
            is_same_field = (trained.name, trained.ndim) == (field.name, field.ndim)
            if is_same_field and trained.layout == _abi.RAGGED:
                pairs = zip(shapes[0], trained.shape[: field.ndim], strict=True)
                shape = [
                    in_training if in_training == _abi.VARYING else own
                    for own, in_training in pairs
                ]
    elif len(shape) == 3 and _abi.VARYING in shape[1:]:
        shape[1:] = [_abi.VARYING] * 2  # An image's two sides vary together.
    if _abi.VARYING in shape:
        field.layout, field.shape = _abi.RAGGED, _arrays.to_extents(shape)


def _refuse_unclear_order(field: _abi.Field, dataset: Any, training: Any) -> None:
    """A list such as `table.label.unique()` may or may not be in the order of the numbers, so the
    host must not renumber by it."""
    if not field.name_count or numbered_names(dataset) or not hasattr(dataset, "classes"):
        return
    names = field.names[: field.name_count]
    for trained in (each for each in training if each.name == field.name):
        in_training = trained.names[: trained.name_count] if trained.name_count else []
        shared = set(names) & set(in_training)
        if [x for x in names if x in shared] != [x for x in in_training if x in shared]:
            raise BadInput(
                "its `classes` are in another order than the training set's, so it is unclear what "
                "its labels mean; give each set a `class_to_idx` with the numbers that it uses"
            )


class Fields:
    """Declares fields from a few batches of one sample. With `may_vary`, samples are written one by
    one, in any shape."""

    def __init__(self, batches: Sequence[Any], dataset: Any, may_vary: bool, training: Any) -> None:
        seen = [_leaves(batch) for batch in batches]
        # An empty list looks like numbers, but other samples may show that it is a list of text.
        self._first = {
            name: stack
            for name, stack in seen[0].items()
            if 0 not in stack.shape
            or all(name in each for each in seen)
            or any(key.startswith(f"{name}.") for each in seen for key in each)
        }
        self.names = self._first.keys()
        if not self._first:
            raise BadInput(
                "its items hold no numbers, which is all that a native model or a transform takes"
            )
        self._declared = [
            _declared(name, stack.dtype, stack.shape[1:], dataset)
            for name, stack in self._first.items()
        ]
        for field in self._declared:
            _refuse_unclear_order(field, dataset, training)
        for field, name in zip(self._declared, self._first if may_vary else (), strict=False):
            stacks = [each[name] for each in seen if name in each]
            shapes = [each.shape[1:] for each in stacks if len(each.shape) == field.ndim + 1]
            _let_vary(field, shapes, training)

    def declare_in(self, info: _abi.DatasetInfo) -> None:
        info.field_count = count = len(self._declared)
        info.fields = (ctypes.POINTER(_abi.Field) * count)(*map(ctypes.pointer, self._declared))

    def checked(self, batch: Any, rows: int) -> list[Stack]:
        found = _leaves(batch)
        for field, (name, first) in zip(self._declared, self._first.items(), strict=True):
            stack = found.get(name)
            is_alike = stack and (stack.dtype, len(stack.shape)) == (first.dtype, len(first.shape))
            if stack and is_alike and field.layout == _abi.DENSE:
                is_alike = stack.shape == (rows, *first.shape[1:])
            if not is_alike:
                raise BadInput(
                    f"the field '{name}' is {_text(stack)}, but in the first sample "
                    f"{_text(first)}; a native model or a transform needs all samples alike"
                )
        return [found[name] for name in self._first]

    def write_parts(self, parts: Sequence[tuple[int, Any]], order: _abi.Order) -> None:
        first = 0
        for rows, batch in parts:
            for number, stack in enumerate(self.checked(batch, rows)):
                row_bytes = _arrays.size_of(stack.dtype, stack.shape[1:])
                stack.write((order.dense[number] or 0) + first * row_bytes)
            first += rows

    def write(self, batch_of_one: Any, sample: _abi.Sample) -> None:
        for number, stack in enumerate(self.checked(batch_of_one, 1)):
            place = ctypes.c_void_p(sample.dense[number])
            if self._declared[number].layout == _abi.RAGGED:
                process.call(
                    sample.allocate, sample, number, _arrays.to_extents(stack.shape[1:]), place
                )
            stack.write(place.value or 0)
