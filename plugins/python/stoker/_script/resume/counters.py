"""A loop keeps counts outside of its registered state: in `enumerate`, and in plain variables."""

import ctypes
import gc
import itertools
import sys
from types import GeneratorType
from typing import Any

from stoker._process import process
from stoker._user_code.installed import InstalledFolders

_WRAPPERS = (enumerate, zip, map, itertools.islice, itertools.chain, tuple)


def _is_fed_by(source: Any, iterator: object, depth: int = 6) -> bool:
    # A generator that is running, such as tqdm's, is among this function's callers.
    if source is iterator or (isinstance(source, GeneratorType) and source.gi_running):
        return True
    inner = gc.get_referents(source) if depth and type(source) in _WRAPPERS else []
    return any(_is_fed_by(each, iterator, depth - 1) for each in inner)


def _enumerations_of(iterator: object) -> list[Any]:
    candidates = [each for each in gc.get_objects() if type(each) is enumerate]
    return [each for each in candidates if _is_fed_by(each.__reduce__()[1][0], iterator)]


def indices_of(iterator: object) -> list[int]:
    """Returns the next index of each `enumerate` that is asking the iterator for a batch."""
    return [each.__reduce__()[1][1] for each in _enumerations_of(iterator)]


def restore_indices(iterator: object, indices: list[int]) -> None:
    """Python has no way to set the index, which is the first member of the object in C."""
    found = _enumerations_of(iterator)
    for each, index in zip(found, indices if len(found) == len(indices) else [], strict=False):
        member = ctypes.c_ssize_t.from_address(id(each) + object.__basicsize__)
        if member.value == each.__reduce__()[1][1]:
            member.value = index


def variables() -> dict[str, int]:
    """Returns the whole numbers among the variables of the script's running functions."""
    is_users = process.singleton(InstalledFolders).is_users
    found: dict[str, int] = {}
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if is_users(frame.f_code.co_filename):
            found = {key: each for key, each in frame.f_locals.items() if type(each) is int} | found
    return found


def warn_if_changed(before: dict[str, int]) -> None:
    now = variables()
    changed = [name for name in before if now.get(name, before[name]) != before[name]]
    if changed:
        shown = ", ".join(f"{name} was {before[name]} and is {now[name]}" for name in changed[:5])
        process.warn_once_on_rank_0(
            f"some of the loop's variables are not what they were at the checkpoint: {shown}. If "
            "training depends on them, keep them in a dict for stoker.register_state, and count "
            "epochs with stoker.epochs"
        )
