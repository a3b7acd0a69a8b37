"""Callbacks and modules keep state in plain attributes, which no framework saves."""

import collections
from typing import Any

import torch

from stoker._errors import BadInput
from stoker._script.resume.generators import KINDS
from stoker._state import encoding
from stoker._state.registry import access_to

_CONTAINERS = (dict, list, set, collections.deque)


def _is_storable(value: object) -> bool:
    # A lazy mapping, such as a config with a missing value, may raise anything.
    try:
        encoding.check(value, "")
    except Exception:
        return False
    return True


def of(thing: object, model: Any, unless_in: object = None) -> dict[str, Any]:
    """`unless_in` is an instance of the framework's base class, whose attributes are left out."""
    theirs = getattr(unless_in, "__dict__", {})
    own = {name: each for name, each in vars(thing).items() if name not in theirs}
    parts = set(map(id, model.modules()))
    return {
        "values": {name: each for name, each in own.items() if _is_storable(each)},
        # These are generators, and copies of the model, such as a moving average.
        "objects": {
            name: access_to(name, each).get()
            for name, each in own.items()
            if isinstance(each, KINDS)
            or (isinstance(each, torch.nn.Module) and parts.isdisjoint(map(id, each.modules())))
        },
    }


def restore(thing: object, stored: dict[str, Any]) -> None:
    """A container is refilled, since it may be shared, and a checkpoint doesn't hold its class."""
    present = vars(thing)
    for name, value in stored["values"].items():
        old = present.get(name)
        if name in present and _is_storable(old) and encoding.is_same(old, value):
            continue
        if any(isinstance(old, kind) and isinstance(value, kind) for kind in _CONTAINERS):
            access_to(name, old).put(value)
        else:
            present[name] = value
    for name, state in stored["objects"].items():
        if present.get(name) is None:
            raise BadInput(
                f"{type(thing).__name__}.{name} is in the checkpoint, but has not been made yet; "
                "make it before the first step, and resume"
            )
        access_to(name, present[name]).put(state)


def by_class(things: list[Any]) -> dict[str, Any]:
    """Returns the things under names that stay the same if others are added, as on rank 0."""
    names = [type(each).__qualname__ for each in things]
    return {f"{name}.{names[:at].count(name)}": things[at] for at, name in enumerate(names)}


def restore_each(things: dict[str, Any], stored: dict[str, Any]) -> None:
    for name in things.keys() & stored.keys():
        restore(things[name], stored[name])
