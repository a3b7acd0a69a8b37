"""This seeds the random number generators that a dataset, a collate function or a transform may
draw from: the global generators, and those that its attributes and the user's modules hold."""

import contextlib
import random
import re
import sys
import types
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stoker._host import encoded
from stoker._process import process
from stoker._runtime import randomness
from stoker._runtime.randomness import Generator, States
from stoker._state import encoding, graph

_Result = TypeVar("_Result")
_MOST_OBJECTS = 20_000
_MOST_ITEMS = 1000


def _seeds_in(value: Any, name: str = "") -> list[str]:
    if isinstance(value, dict):
        return [seed for key, each in value.items() for seed in _seeds_in(each, key)]
    if isinstance(value, list):
        return [seed for each in value for seed in _seeds_in(each, name)]
    return [repr(value)] if type(value) is int and re.search("seed|random_state", name) else []


def _may_hold_generators(thing: Any) -> bool:
    """A long container holds samples, and searching it would be slow."""
    container = graph.container_of(type(thing))
    return container is None or container.__len__(thing) <= _MOST_ITEMS


def _module_of(thing: Any) -> str:
    kind = type(thing)
    if kind is types.ModuleType:
        return str(vars(thing).get("__name__"))
    return str((thing if issubclass(kind, (type, types.FunctionType)) else kind).__module__)


def _search(root: Any, module: str) -> dict[str, Any]:
    """Finds generator objects, and names them by their paths. The modules that the root uses come
    first, so that a name doesn't depend on what else this process has imported."""
    found: dict[int, tuple[str, Any]] = {}
    modules = [module]
    entered: dict[int, Any] = {}

    def enters(thing: Any) -> bool:
        is_new = id(thing) not in entered
        entered[id(thing)] = thing
        return is_new and _may_hold_generators(thing)

    def visit(roots: dict[str, Any]) -> None:
        for node in graph.walk(roots, _MOST_OBJECTS, enters):
            if graph.is_rng(node.thing):
                found.setdefault(id(node.thing), (node.name, node.thing))
            elif (name := _module_of(node.thing)) not in modules and not graph.is_foreign(name):
                modules.append(name)

    visit({"self": root})
    for name in modules:
        members = graph.dict_of(sys.modules.get(name))
        visit({f"{name}:{key}": each for key, each in members.items() if key[:2] != "__"})
        if name == modules[-1]:
            modules.extend(other for other in graph.users_modules() if other not in modules)

    shared: list[Any] = [random.random, np.random.random]
    globals_ = [method.__self__ for method in shared]
    globals_.append(getattr(sys.modules.get("torch"), "default_generator", None))
    return dict(each for address, each in found.items() if address not in map(id, globals_))


def _get(rng: Any) -> Any:
    state = graph.rng_state(rng)
    return state if type(state) is tuple else encoding.to_bytes(state, "a generator's state")


def _set(rng: Any, state: Any) -> None:
    graph.set_rng_state(rng, state if type(state) is tuple else encoding.from_bytes(state))


def _seed(rng: Any, label: int, key: int) -> None:
    key = randomness.derive(key, label)
    if isinstance(rng, random.Random):
        rng.seed(key)
    elif isinstance(rng, np.random.RandomState):
        try:
            rng.seed([key >> 32, key & 0xFFFFFFFF])
        except TypeError:  # NumPy can seed a RandomState only if it runs on MT19937.
            state: Any = rng.get_state(legacy=False)
            rng.set_state(getattr(np.random, state["bit_generator"])(key).state)
    elif isinstance(rng, (np.random.Generator, np.random.BitGenerator)):
        bits: Any = getattr(rng, "bit_generator", rng)
        bits.state = type(bits)(key).state
    else:
        rng.manual_seed(key)


def seed_webdataset(dataset: Any, seed: int) -> None:
    """WebDataset seeds its shuffling and its resampling from the clock by default."""
    if not (library := sys.modules.get("webdataset")):
        return
    for node in graph.walk({"self": dataset}, _MOST_OBJECTS, _may_hold_generators):
        stage = node.thing
        if isinstance(stage, library.filters.FilterFunction) and stage.f is library.shuffle.f:
            if len(stage.args) < 3 and stage.kw.get("seed") is None and not stage.kw.get("rng"):
                stage.kw["rng"] = random
        elif isinstance(stage, library.ResampledShards) and not stage.deterministic:
            stage.deterministic, stage.seed = True, seed


class Generators:
    def __init__(self) -> None:
        self._global = randomness.global_generators()
        self.own: list[Generator] = []
        self._root: Any = None
        self._module = ""
        self._labels: dict[str, int] = {}
        self._kept: list[tuple[Generator, Any]] = []
        self._reads = 0
        self._is_search_due = False
        # A seed among the arguments must matter. A generator's own state can't serve for that,
        # since it may come from the clock.
        self._seeds = _seeds_in(process.host.options if process.host else {})

    @property
    def all(self) -> list[Generator]:
        return self._global.all + self.own

    def follow(self, root: Any, module: str | None = None) -> None:
        """Uses the generators of `root`, whose code is in `module`, from now on."""
        self._root, self._module = root, module or self._module
        self._labels.clear()
        self._find()

    def _find_more(self) -> bool:
        """Returns whether there is a generator that wasn't there at the last search."""
        known = {each.name for each in self.own}
        self._find()
        new = [(each, each.get()) for each in self.own if each.name not in known]
        self._kept += new
        return bool(new)

    def _find(self) -> None:
        found = _search(self._root, self._module)
        # Generators that begin alike stay alike, since one may crop an image and one its mask.
        first_with: dict[Any, str] = {}
        for name in (name for name in found if name not in self._labels):
            first = first_with.setdefault(_get(found[name]), name)
            self._labels[name] = zlib.crc32(encoded(f"{first} {self._seeds}"))
        self.own = [
            Generator(
                name,
                partial(_seed, each, self._labels[name]),
                partial(_get, each),
                partial(_set, each),
            )
            for name, each in found.items()
        ]

    def expect_changes(self) -> None:
        """Code has run that may have made generators, or left that to the next read."""
        self._find_more()
        self._is_search_due = True

    def repeatably(self, read: Callable[[], _Result]) -> _Result:
        """Reads again if the read has made a generator on first use, which was not seeded. The
        search for those gets ever rarer."""
        result = read()
        self._reads += 1
        if self._is_search_due or self._reads.bit_count() == 1:
            self._is_search_due = False
            if self._find_more():
                return read()
        return result

    def seed(self, key: int) -> None:
        self._global.latest_key = key
        for each in self.all:
            each.seed(key)

    def own_states(self) -> States:
        return {each.name: each.get() for each in self.own}

    def states(self) -> States:
        return randomness.states(self.all)

    def restore(self, states: States) -> None:
        randomness.restore(states, self.all)

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        """Undoes all draws that others could notice. Other sets may share a module's generators,
        and in a rank the model shares the global ones too."""
        outer = self._kept
        self._kept = [(x, x.get()) for x in (self.all if process.role == "rank" else self.own)]
        try:
            with self._global.new_seeds:
                yield
        finally:
            for each, state in self._kept:
                each.set(state)
            self._kept = outer
