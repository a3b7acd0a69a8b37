"""A loop may count its batches in the iterators that it wraps around a loader. This follows the
index of each `enumerate`, and notices the counts that can't be restored, such as `islice`'s.

Only the interpreter's stack refers to such an iterator, so it must be sought among all objects.
That takes a tenth of a second with PyTorch imported, so what has been found is remembered."""

import ctypes
import dataclasses
import gc
import itertools
import sys
import weakref
from types import FrameType, GeneratorType
from typing import Any

from stoker._runtime.import_hooks import without_collections
from stoker._script.resume import nesting
from stoker._script.resume.passes import Iterator

_MOST_WRAPPERS = 6
# Not every type can be hashed or compared.
_SOUGHT_IDS = {id(each) for each in (enumerate, zip, itertools.islice, itertools.cycle)}
_SOURCE_IDS = {id(GeneratorType), id(Iterator)}
# Beside a loader in a `zip`, these would start over in a restart.
_COUNTERS = (
    itertools.count,
    itertools.cycle,
    itertools.islice,
    *(type(iter(each)) for each in (range(0), [0], ())),
)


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
        self.is_older = False  # It existed when the script came back to its checkpoint.
        self.is_restored = False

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
        is_own_call = frame.f_code is own_code and frame.f_locals.get("self", thing) is thing
        if frame is own_frame or is_own_call:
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


def _obstacle_in(wrappers: list[object]) -> str:
    names = [type(each).__name__ for each in wrappers if _is_obstacle(each)]
    # A cycle is named first, since it can make Stoker refuse the script.
    return "cycle" if "cycle" in names else next(iter(names), "")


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

    iterator: weakref.ref[Iterator]
    obstacle: str  # It names a wrapper whose count can't be restored.
    is_plain: bool  # It has no wrapper.
    loop: nesting.Lines  # This is the header of the `for` whose body calls `next`, if any.
    enumerations: int = 0
    indices: list[_Index] = dataclasses.field(default_factory=list)

    def next_indices(self) -> list[int | None]:
        return [each.member.value if each.is_alive() else None for each in self.indices]


class Enumerations:
    def __init__(self) -> None:
        # A call stack has a site for each iterator that it asks at the same time, as `zip` does.
        self._sites: dict[object, list[Site]] = {}
        self._latest: weakref.WeakKeyDictionary[Iterator, Site] = weakref.WeakKeyDictionary()
        self._known: dict[int, _Index] = {}
        self._older_sources: weakref.WeakSet[Any] = weakref.WeakSet()

    def around(self, iterator: Iterator) -> Site:
        """Describes the wrappers that are asking the iterator for a batch. At a resumed pass's
        first batch, this restores their indices."""
        callers = _callers()
        sites = self._sites.setdefault(tuple((id(x.f_code), x.f_lineno) for x in callers), [])
        site = next((each for each in sites if each.iterator() is iterator), None)
        if site is None or not all(each.is_alive() for each in site.indices):
            if site := site or next((each for each in sites if each.iterator() is None), None):
                wrappers = self._search_again(site, iterator, callers)
            else:
                # A line that asks many plain iterators in turn needs no search for each.
                is_plain = bool(sites) and sites[0].is_plain
                wrappers = [] if is_plain else _asking(_search(), iterator, callers)
                loop = sites[0].loop if sites else nesting.loop_around_next(callers)
                site = Site(weakref.ref(iterator), _obstacle_in(wrappers), not wrappers, loop)
                sites.append(site)
            site.iterator, site.indices = weakref.ref(iterator), self._indices_of(wrappers)
            site.enumerations = max(site.enumerations, len(site.indices))
        if iterator not in self._latest and len(iterator.current.indices) == len(site.indices) > 0:
            self._restore(site, iterator, callers)
        self._latest[iterator] = site
        return site

    def note_indices_in_passes(self) -> None:
        for iterator, site in self._latest.items():
            iterator.current.indices = site.next_indices()

    def note_what_exists(self) -> None:
        """Call this when the script has come back to its checkpoint."""
        self._latest.clear()
        self._older_sources.update(x for x in gc.get_objects() if id(type(x)) in _SOURCE_IDS)
        for index in self._indices_of(list(_search())):
            index.is_older = True

    def _restore(self, site: Site, iterator: Iterator, callers: list[FrameType]) -> None:
        older = list(filter(None, (_distance(x, iterator, callers) for x in self._older_sources)))
        for index, value in zip(site.indices, iterator.current.indices, strict=True):
            # If a new enumerate wraps an older iterator or generator, it isn't the saved one.
            distance = _distance(index.enumeration(), iterator, callers) or (-1, 0)
            is_other = not index.is_older and any(each < distance for each in older)
            # One enumerate may be around several loaders.
            if value is not None and not (is_other or index.is_restored):
                index.member.value, index.is_restored = value, True

    def _search_again(self, site: Site, iterator: Iterator, callers: list[FrameType]) -> list[Any]:
        if not site.enumerations:
            return []
        known = {each.enumeration() for each in self._known.values()}
        # A new enumerate is usually still in a young generation.
        wrappers = _asking(known | _search(0) | _search(1), iterator, callers)
        if sum(type(each) is enumerate for each in wrappers) < site.enumerations:
            return _asking(known | _search(), iterator, callers)
        return wrappers

    def _indices_of(self, things: list[Any]) -> list[_Index]:
        found = [each for each in things if type(each) is enumerate]
        self._known = {key: each for key, each in self._known.items() if each.is_alive()}
        self._known |= {id(each): _Index(each) for each in found if id(each) not in self._known}
        return [self._known[id(each)] for each in found]
