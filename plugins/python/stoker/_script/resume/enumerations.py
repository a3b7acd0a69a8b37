"""A loop may count its batches in the iterators that it wraps around a loader. This follows the
index of each `enumerate`, and notices the counts that can't be restored, such as `islice`'s.

Only the interpreter's stack refers to such an iterator, so it must be sought among all objects.
That takes a tenth of a second with PyTorch imported, so what has been found is remembered."""

import ctypes
import dataclasses
import gc
import itertools
import sys
from types import FrameType, GeneratorType
from typing import Any

from stoker._errors import BadInput
from stoker._process import process
from stoker._runtime.import_hooks import without_collections
from stoker._script.resume.passes import Iterator

_MOST_WRAPPERS = 6
# Not every type can be hashed or compared.
_SOUGHT_IDS = {id(each) for each in (enumerate, zip, itertools.islice, itertools.cycle)}
# Beside a loader in a `zip`, these would start over in a restart.
_COUNTERS = itertools.count, itertools.cycle, type(iter(range(0))), type(iter([0])), type(iter(()))


class _Index:
    """This is a weak reference to an enumerate, which Python doesn't offer. A strong one would keep
    workers and generators open after a `break`. So this holds the tuple that the enumerate keeps
    for its results, and whose other reference goes when the enumerate does."""

    def __init__(self, enumeration: object) -> None:
        self._address = id(enumeration)
        self._references = ctypes.c_uint32.from_address(self._address)
        # Python has no way to set the index, which is the first member of the object in C.
        self.member = ctypes.c_ssize_t.from_address(self._address + object.__basicsize__)
        _, self._result, *_ = gc.get_referents(enumeration)
        # The count can't rise, since an enumerate hands out its tuple only if nobody else holds it.
        self._count_while_alive = sys.getrefcount(self._result)

    def is_alive(self) -> bool:
        # A dying enumerate closes its generator first, which may ask for more batches.
        if self._result is not None and not (
            sys.getrefcount(self._result) == self._count_while_alive and self._references.value
        ):
            self._result = None
        return self._result is not None

    def enumeration(self) -> object:
        # A collection could free the object between the check and the cast.
        with without_collections():
            return ctypes.cast(self._address, ctypes.py_object).value if self.is_alive() else None


def _sources_of(thing: object) -> list[Any]:
    kind = type(thing)
    # These two also refer to their latest results.
    if kind in (enumerate, zip):
        return gc.get_referents(thing)[:1]
    is_wrapper = kind in (map, filter, tuple) or kind.__module__ == "itertools"
    return gc.get_referents(thing) if is_wrapper else []


def _distance(
    thing: object, iterator: Iterator, callers: list[FrameType], depth: int = 0
) -> tuple[int, int] | None:
    """Returns through how many callers and wrappers the thing draws from the iterator."""
    if thing is iterator:
        return -1, depth
    # A caller may be a generator, such as tqdm's, or the `__next__` of a class.
    own_frame = thing.gi_frame if type(thing) is GeneratorType else None
    own_code = getattr(getattr(type(thing), "__next__", None), "__code__", None)
    for at, frame in enumerate(callers):
        if frame is own_frame or frame.f_code is own_code:
            return at, depth
    sources = _sources_of(thing) if depth < _MOST_WRAPPERS else []
    distances = [_distance(each, iterator, callers, depth + 1) for each in sources]
    return min(filter(None, distances), default=None)


def _search(generation: int | None = None) -> set[object]:
    return {each for each in gc.get_objects(generation) if id(type(each)) in _SOUGHT_IDS}


def _asking(wrappers: set[object], iterator: Iterator, callers: list[FrameType]) -> list[object]:
    """The innermost comes first, so that a restart has the same order."""
    found = [(far, each) for each in wrappers if (far := _distance(each, iterator, callers))]
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


def _is_obstacle(wrapper: object) -> bool:
    if type(wrapper) is zip:
        (sources,) = _sources_of(wrapper)
        return any(type(each) in _COUNTERS for each in sources)
    return type(wrapper) is not enumerate


def _callers() -> list[FrameType]:
    found = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_globals.get("__package__") != __package__:
            found.append(frame)
    return found


@dataclasses.dataclass
class Site:
    """This is a call stack that asks for batches. It has the same kinds of wrapper every time."""

    enumerations: int
    obstacle: str  # It names a wrapper whose count can't be restored.
    latest_pass: object = None
    indices: list[_Index] = dataclasses.field(default_factory=list)

    def next_indices(self) -> list[int]:
        return [each.member.value for each in self.indices]

    def restore(self, values: list[int]) -> None:
        if self.obstacle:
            raise BadInput(
                f"the checkpoint lies inside a loop over {self.obstacle}, whose count can't be "
                "restored; count the batches with enumerate, and leave the loop with break"
            )
        if len(values) != len(self.indices):
            process.warn_once_on_rank_0(
                "the calls of enumerate around the loader have changed since the checkpoint, so "
                "their indices start over in this epoch"
            )
            return
        for index, value in zip(self.indices, values, strict=True):
            index.member.value = value


class Enumerations:
    def __init__(self) -> None:
        self._sites: dict[object, Site] = {}
        self._known: dict[int, _Index] = {}

    def around(self, iterator: Iterator) -> Site:
        """Describes the wrappers that are asking the iterator for a batch."""
        callers = _callers()
        key = tuple((id(each.f_code), each.f_lineno) for each in callers)
        if (site := self._sites.get(key)) is None:
            wrappers = _asking(_search(), iterator, callers)
            obstacle = next((type(x).__name__ for x in wrappers if _is_obstacle(x)), "")
            site = self._sites[key] = Site(0, obstacle)
            self._keep(site, iterator, [] if obstacle else wrappers)
        elif site.enumerations and not (
            site.latest_pass is iterator.current and all(x.is_alive() for x in site.indices)
        ):
            self._search_again(site, iterator, callers)
        return site

    def _search_again(self, site: Site, iterator: Iterator, callers: list[FrameType]) -> None:
        known = {each.enumeration() for each in self._known.values()}
        # A new enumerate is usually still in a young generation.
        wrappers = _asking(known | _search(0) | _search(1), iterator, callers)
        if sum(type(each) is enumerate for each in wrappers) < site.enumerations:
            wrappers = _asking(known | _search(), iterator, callers)
        self._keep(site, iterator, wrappers)

    def _keep(self, site: Site, iterator: Iterator, wrappers: list[object]) -> None:
        found = [each for each in wrappers if type(each) is enumerate]
        self._known = {key: each for key, each in self._known.items() if each.is_alive()}
        self._known |= {id(each): _Index(each) for each in found if id(each) not in self._known}
        site.enumerations = max(site.enumerations, len(found))
        site.latest_pass, site.indices = iterator.current, [self._known[id(x)] for x in found]
