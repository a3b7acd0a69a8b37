"""This saves and restores the index of each `enumerate` that is asking a loader for a batch.

Only the interpreter's stack refers to such an object, so it must be sought among all objects. That
takes a tenth of a second with PyTorch imported, which is too long for every snapshot."""

import ctypes
import gc
import itertools
import sys
import traceback
from collections.abc import Iterable
from types import GeneratorType
from typing import Any

from stoker._runtime.import_hooks import without_collections

_WRAPPERS = (enumerate, zip, map, itertools.islice, itertools.chain, tuple)
_DEPTH = 6


class _WeakReference:
    """A strong reference would keep workers and generators open after a `break`, and an enumerate
    allows no weak one. So this holds the tuple that it keeps for its results, and counts the
    references to that. An enumerate never hands out a tuple that another object holds."""

    def __init__(self, enumeration: Any) -> None:
        self._address = id(enumeration)
        self._result = gc.get_referents(enumeration)[1]
        # If the loop holds the tuple too, the count can't tell the loop from the enumerate.
        self._is_usable = self._other_holders() == 1

    def _other_holders(self) -> int:
        return sys.getrefcount(self._result) - 2

    def __call__(self) -> Any:
        # A collection could free the object between the count and the cast.
        with without_collections():
            is_alive = self._is_usable and self._other_holders() == 1
            return ctypes.cast(self._address, ctypes.py_object).value if is_alive else None


def _distance(source: Any, askers: list[object], depth: int = 0) -> tuple[int, int] | None:
    """Returns which of the askers the source draws from, and through how many wrappers."""
    asker = source.gi_frame if type(source) is GeneratorType else source
    own = [(at, depth) for at, each in enumerate(askers) if each is asker]
    inner = gc.get_referents(source) if depth < _DEPTH and type(source) in _WRAPPERS else []
    found = own + [_distance(each, askers, depth + 1) for each in inner]
    return min(filter(None, found), default=None)


def _fed_by(askers: list[object], things: Iterable[Any]) -> list[Any]:
    """Returns the enumerate objects in an order that a restart will have too."""
    candidates = {id(each): each for each in things if type(each) is enumerate}.values()
    measured = [(_distance(each.__reduce__()[1][0], askers), each) for each in candidates]
    fed = [(distance, each) for distance, each in measured if distance]
    return [each for _, each in sorted(fed, key=lambda pair: pair[0])]


class Enumerations:
    def __init__(self) -> None:
        # The keys are call stacks. Each has as many enumerate objects every time that it asks.
        self._counts: dict[object, int] = {}
        self._known: dict[int, _WeakReference] = {}

    def _find(self, iterator: object) -> list[Any]:
        frames = traceback.walk_stack(sys._getframe(1))
        stack = [each for each in frames if each[0].f_globals.get("__package__") != __package__]
        site = tuple((frame.f_code, line) for frame, line in stack)
        # A generator that is running, such as tqdm's, is asking too.
        askers = [iterator, *(frame for frame, _ in stack)]
        self._known = {key: each for key, each in self._known.items() if each() is not None}
        found = _fed_by(askers, [each() for each in self._known.values()])
        if len(found) != self._counts.get(site):
            # One that is new since the last call is usually still in a young generation.
            found = _fed_by(askers, found + gc.get_objects(0) + gc.get_objects(1))
        if len(found) != self._counts.get(site):
            found = _fed_by(askers, gc.get_objects())
            self._counts[site] = len(found)
        self._known |= {id(x): _WeakReference(x) for x in found if id(x) not in self._known}
        return found

    def indices(self, iterator: object) -> list[int]:
        return [each.__reduce__()[1][1] for each in self._find(iterator)]

    def restore(self, iterator: object, indices: list[int]) -> None:
        """Python has no way to set the index, which is the first member of the object in C."""
        found = self._find(iterator)
        for each, index in zip(found, indices if len(found) == len(indices) else [], strict=False):
            member = ctypes.c_ssize_t.from_address(id(each) + object.__basicsize__)
            if member.value == each.__reduce__()[1][1]:
                member.value = index
