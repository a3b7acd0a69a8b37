"""Callbacks and modules keep state in plain attributes, which no framework saves."""

from typing import Any

from stoker._errors import BadInput
from stoker._state import encoding


def _is_storable(value: object) -> bool:
    try:
        encoding.check(value, "")
    except (BadInput, RecursionError):
        return False
    return True


def of(thing: object, unless_in: object = None) -> dict[str, Any]:
    """`unless_in` is an instance of the framework's base class, whose attributes are left out."""
    theirs = getattr(unless_in, "__dict__", {})
    own = {name: each for name, each in vars(thing).items() if name not in theirs}
    return {name: each for name, each in own.items() if _is_storable(each)}


def restore(thing: object, stored: dict[str, Any]) -> None:
    """What has not changed stays, since a checkpoint doesn't hold a container's class."""
    present = vars(thing)
    for name, value in stored.items():
        if name not in present or (
            _is_storable(present[name]) and not encoding.is_same(present[name], value)
        ):
            present[name] = value


def by_class(things: list[Any]) -> dict[str, Any]:
    """Returns the things under names that stay the same if others are added, as on rank 0."""
    names = [type(each).__qualname__ for each in things]
    return {f"{name}.{names[:at].count(name)}": things[at] for at, name in enumerate(names)}
