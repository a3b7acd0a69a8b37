"""This carries text past the host, whose fields hold only numbers. An outline is an item or a batch
that has its text, and a Column in place of each field."""

import contextlib
import pickle
from collections.abc import Container, Mapping, Sequence
from numbers import Number
from typing import Any

from stoker import _arrays
from stoker._batches.packing import Column, Packer, named_items
from stoker._batches.views import shares
from stoker._data.collate import Collator
from stoker._errors import BadInput


def has_text(value: Any) -> bool:
    return isinstance(value, (str, bytes)) or any(map(has_text, named_items(value).values()))


def _outline_of(value: Any, fields: Container[str], name: str = "", is_batch: bool = False) -> Any:
    if name in fields:
        return Column(name)
    # A user's collate may return plain numbers, which DataLoader passes on as they are.
    if isinstance(value, (str, bytes)) or (is_batch and isinstance(value, Number)):
        return value
    if isinstance(value, Number) or _arrays.is_array(value):
        raise BadInput(
            f"it has numbers at '{name}', where the first sample has none; "
            "a transform needs all samples alike"
        )
    if not isinstance(value, (Mapping, list, tuple)):
        return None
    items = [_outline_of(x, fields, key, is_batch) for key, x in named_items(value, name).items()]
    if isinstance(value, Mapping):
        return dict(zip(value, items, strict=True))
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


class _OutlineCollator(Collator):
    def _collate(self, values: Sequence[Any], path: tuple[Any, ...]) -> Any:
        if type(values[0]) is Column:
            return values[0]
        if all(type(value) is dict for value in values):
            # The columns need one dict for the whole batch, even if some samples lack a key.
            missing = {key: None for value in values for key in value}
            values = [missing | value for value in values]
        return super()._collate(values, path)


class Outliner:
    """Collects the outlines of one batch at a time."""

    def __init__(self, fields: Container[str], surveyed: Sequence[Any]) -> None:
        self._fields = fields
        outlines = []
        for item in surveyed:
            # A sample that doesn't fit is reported when its turn comes.
            with contextlib.suppress(BadInput):
                outlines.append(_outline_of(item, fields))
        self._collate = _OutlineCollator(lambda: outlines)
        # The host also reads samples outside any batch, and their text must not pile up.
        self._is_collecting = False
        self._items: dict[int, Any] = {}
        self._parts: list[Any] = []

    def begin(self) -> None:
        self._is_collecting, self._items, self._parts = True, {}, []

    def note_item(self, index: int, item: Any) -> None:
        if self._is_collecting:
            self._items[index] = _outline_of(item, self._fields)

    def note_parts(self, parts: Sequence[tuple[int, Any]]) -> None:
        if self._is_collecting:
            self._parts = [_outline_of(batch, self._fields, "", True) for _, batch in parts]

    def finish(self, indices: Sequence[int], micro_batches: int) -> bytes:
        self._is_collecting = False
        items = [self._items[index] for index in indices]
        parts = self._parts or [self._collate(items[x]) for x in shares(len(items), micro_batches)]
        return pickle.dumps([Packer(part).layout for part in parts])
