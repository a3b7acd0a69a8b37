"""This tells the labels and masks of a single row from a column of all rows. A loop over the rows
and a loop over a model's heads both make several terms, but only the heads' terms cover the
batch."""

import enum
from typing import Any

import torch

from stoker._model.loss.tape import found_in


class Origin(enum.Enum):
    ROW = enum.auto()
    COLUMN = enum.auto()


def _axis_taken_by(name: str, args: Any, kwargs: dict[str, Any]) -> int | None:
    """Returns the axis that the operation takes single entries of, if there is one."""
    if name == "unbind":
        return int(args[1] if len(args) > 1 else kwargs.get("dim", 0))
    index = args[1] if type(args[1]) is tuple else (args[1],)
    for axis, each in enumerate(index):
        is_one = type(each) is slice and type(each.start) is int and each.stop == each.start + 1
        if type(each) is int or is_one:
            return axis
    return None


class Origins:
    def __init__(self, rows: int) -> None:
        self._rows = rows
        # Keeping a tensor keeps its id from being used again.
        self._by_id: dict[int, tuple[Any, Origin]] = {}

    def of(self, tensor: Any) -> Origin | None:
        return self._by_id.get(id(tensor), (None, None))[1]

    def note(self, name: str, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        selects = name in ("__getitem__", "unbind")
        if not (selects or self._by_id) or name in ("stack", "cat"):
            return
        made = found_in((result,), {}, torch.Tensor)
        # Following floats would keep an evaluation's activations in memory.
        if not (made := [each for each in made if not each.is_floating_point()]):
            return
        origins = set(map(self.of, found_in(args, kwargs, torch.Tensor)))
        axis = _axis_taken_by(name, args, kwargs) if selects and args else None
        if axis is not None and args[0].shape[:1] == (self._rows,):
            origins.add(Origin.COLUMN if axis else Origin.ROW)
        if origin := next((each for each in Origin if each in origins), None):
            self._by_id |= {id(each): (each, origin) for each in made}
