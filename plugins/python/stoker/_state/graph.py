"""This searches the objects that an object refers to, within bounds, and calls no property."""

import collections
import contextlib
import enum
import functools
import heapq
import itertools
import random
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

# A step is an attribute's name, `(key,)` for an item, or `(None, position)` for an item whose key
# would differ in another process.
Step = str | tuple[Any, ...]

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
SEQUENCES = (list, tuple, collections.deque, set, frozenset)
# Only this many items of one container are looked at.
MOST_ITEMS = 1_000_000
_SHORT = 1000
_RESOURCE_PACKAGES = {
    *("_io", "_thread", "threading", "queue", "concurrent", "asyncio"),
    *("multiprocessing", "subprocess", "socket", "sqlite3"),
}
# The standard library's other classes, such as queues and loggers, belong to one process.
_DATA_MODULES = {"builtins", "types", "collections", "argparse", "functools", "copy"}
_READ_ONLY = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    types.BuiltinMethodType: ("__self__",),
}
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))

_Found = TypeVar("_Found")


def _by_class(function: Callable[[type], _Found]) -> Callable[[type], _Found]:
    """It hides `functools.cache` from mypy, which doesn't accept a class as hashable."""
    return functools.cache(function)


class Node:
    """A node is an object, with shallow copies of what the object held when it was found."""

    __slots__ = (
        "attributes",
        "is_entered",
        "is_sampled",
        "is_shared",
        "items",
        "length",
        "parent",
        "step",
        "thing",
    )

    def __init__(self, thing: Any, parent: "Node | None", step: Step) -> None:
        self.thing, self.parent, self.step = thing, parent, step
        self.attributes: dict[str, Any] = {}
        self.items: Any = None
        self.length = 0
        self.is_entered = False
        # This is true if the search has left out some of the items.
        self.is_sampled = False
        # This is true if a second path leads to the object.
        self.is_shared = False

    @property
    def path(self) -> tuple[Step, ...]:
        steps = []
        node: Node | None = self
        while node:
            steps.append(node.step)
            node = node.parent
        return tuple(reversed(steps))

    @property
    def name(self) -> str:
        return name_of(self.path)

    def children(self) -> Iterator[tuple[Step, Any]]:
        yield from self.attributes.items()
        if isinstance(self.items, dict):
            for position, (key, item) in enumerate(self.items.items()):
                yield (key,) if _is_stable_key(key) else (None, position), item
        # A set's order differs between processes, so its members have no path.
        elif self.items and not issubclass(type(self.thing), (set, frozenset)):
            yield from zip(zip(itertools.count()), self.items, strict=False)
        for name in _READ_ONLY.get(type(self.thing), ()):
            yield name, getattr(self.thing, name)
        if type(self.thing) is types.FunctionType:
            cells = self.thing.__closure__ or ()
            yield from zip(self.thing.__code__.co_freevars, cells, strict=True)
            yield "__defaults__", self.thing.__defaults__
        elif issubclass(type(self.thing), type):
            yield "__bases__", self.thing.__bases__
        elif not is_foreign(type(self.thing).__module__):
            yield "__class__", type(self.thing)


def name_of(path: Iterable[Step]) -> str:
    return "".join(f".{s}" if isinstance(s, str) else f"[{s[-1]!r}]" for s in path).lstrip(".")


def _is_stable_key(key: Any) -> bool:
    """A large number may be an object's address."""
    if type(key) is tuple:
        return all(map(_is_stable_key, key))
    return type(key) in (str, bool) or (type(key) is int and abs(key) < 2**32)


def is_plain(thing: Any) -> bool:
    return type(thing) in PLAIN or (type(thing) is tuple and PLAIN.issuperset(map(type, thing)))


@functools.cache
def _is_library(module_name: str | None) -> bool:
    package = str(module_name).partition(".")[0]
    # The submodules of an extension, such as PyTorch's, have no files.
    files = (
        getattr(sys.modules.get(each), "__file__", None) for each in (str(module_name), package)
    )
    file = next(filter(None, files), "")
    return (
        (package in sys.stdlib_module_names and not file)
        or file.startswith(_LIBRARY_FOLDERS)
        or "/site-packages/" in file
        or "/dist-packages/" in file
    )


def is_foreign(module_name: str | None) -> bool:
    """Returns whether the module is a library's or Stoker's, and not the user's."""
    return _is_library(module_name) or str(module_name).partition(".")[0] == "stoker"


def users_modules() -> list[str]:
    return sorted(name for name in list(sys.modules) if not is_foreign(name))


@_by_class
def _is_resource(kind: type) -> bool:
    return any(
        str(base.__module__).partition(".")[0] in _RESOURCE_PACKAGES for base in kind.__mro__
    )


@_by_class
def is_live_iterator(kind: type) -> bool:
    """Returns whether it is a Python generator or a library's iterator, such as a DataLoader's.
    Only running such an object again could bring it to its position."""
    is_written_in_python = kind.__module__ not in ("builtins", "itertools")
    is_iterator = hasattr(kind, "__next__") and is_written_in_python and not _is_resource(kind)
    return kind is types.GeneratorType or (is_iterator and _is_library(kind.__module__))


@_by_class
def _is_opaque_class(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    if package == "stoker" or str(kind.__module__).startswith("torch.distributed.fsdp"):
        # A layer of Stoker's or FSDP's, such as SyncBatchNorm, stands in for one of the user's.
        return not hasattr(kind, "register_buffer")
    is_standard = package in sys.stdlib_module_names and _is_library(kind.__module__)
    return (is_standard and package not in _DATA_MODULES) or (
        issubclass(kind, (types.ModuleType, enum.Enum))
        or _is_resource(kind)
        or is_live_iterator(kind)
    )


def is_opaque(thing: Any) -> bool:
    """Returns whether its attributes are no state of the user's. That holds for Stoker's objects,
    and for a library's object that manages a file, a thread or a lock."""
    kind: type = type(thing)
    if issubclass(kind, type):
        return is_foreign(thing.__module__)
    if _is_opaque_class(kind):
        return True
    if kind is types.FunctionType:
        return is_foreign(thing.__globals__.get("__name__"))
    return (
        _is_library(kind.__module__)
        and kind.__module__.partition(".")[0] not in _DATA_MODULES
        and any(_is_resource(type(each)) for each in dict_of(thing).values())
    )


@_by_class
def slots_of(kind: type) -> dict[str, Any]:
    if kind is types.CellType:
        return {"cell_contents": vars(kind)["cell_contents"]}
    return {
        name: member
        for base in reversed(kind.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    }


def dict_of(thing: Any) -> dict[str, Any]:
    """Returns the object's own `__dict__`, or else an empty dict."""
    if not type(thing).__dictoffset__:
        return {}
    try:
        found = object.__getattribute__(thing, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}


def attributes_of(thing: Any) -> dict[str, Any]:
    kind: type = type(thing)
    if issubclass(kind, type):
        # Python and its standard library keep their own notes in a class.
        return {
            name: each
            for name, each in vars(thing).items()
            if not name.startswith("__") and not hasattr(type(each), "__get__")
        }
    found = dict_of(thing)
    # PyTorch's compiler writes its notes into tensors' private attributes.
    if issubclass(kind, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ()))):
        return {name: each for name, each in found.items() if not name.startswith("_")}
    # A dict whose keys serve as attributes may be its own `__dict__`.
    attributes = {} if found is thing else dict(dict.items(found))
    for name, slot in slots_of(kind).items():
        with contextlib.suppress(AttributeError, ValueError):  # The slot or the cell is empty.
            attributes[name] = slot.__get__(thing)
    return attributes


@_by_class
def container_of(kind: type) -> Any:
    """Returns the class's built-in container base, whose methods no user has overridden."""
    bases = (collections.OrderedDict, dict, *SEQUENCES)
    return next((base for base in bases if issubclass(kind, base)), None)


def items_of(thing: Any, most: int | None = None) -> Any:
    """Returns a dict for a dict, a list for another container, and otherwise None."""
    base = container_of(type(thing))
    if base is None:
        return None
    if issubclass(base, dict):
        return dict(itertools.islice(base.items(thing), most))
    return list(itertools.islice(base.__iter__(thing), most))


def walk(
    roots: Mapping[str, Any],
    limit: int = 100_000,
    enters: Callable[[Any], bool] = lambda _: True,
    attributes: Callable[[Any], dict[str, Any]] = attributes_of,
) -> Iterator[Node]:
    """Returns each object once, in an order that all processes share. Long containers come last,
    shortest first, so that a large dataset doesn't use up the `limit` on objects."""
    seen: dict[int, Node] = {}
    waiting: collections.deque[Node] = collections.deque()
    long: list[tuple[int, int, Node]] = []
    turns = itertools.count()

    def add(parent: Node | None, children: Iterable[tuple[Step, Any]]) -> None:
        for step, thing in children:
            if id(thing) in seen:
                seen[id(thing)].is_shared = True
            else:
                seen[id(thing)] = node = Node(thing, parent, step)
                waiting.append(node)

    def add_children(node: Node) -> None:
        children = [pair for pair in node.children() if not is_plain(pair[1])]
        # A long container gets half of the room that is left, since its items have children too.
        room = (limit - len(seen)) // 2 if node.length > _SHORT else 2 * limit - len(seen)
        if children and len(children) > room:
            node.is_sampled = True
            children = children[:: len(children) // min(room, _SHORT) + 1] if room > 0 else []
        add(node, children)

    add(None, roots.items())
    while waiting or long:
        if not waiting:
            node = heapq.heappop(long)[2]
            values = node.items.values() if isinstance(node.items, dict) else node.items
            if node.attributes or not PLAIN.issuperset(map(type, values)):
                add_children(node)
            continue
        node = waiting.popleft()
        if enters(node.thing) and not is_rng(node.thing) and not is_opaque(node.thing):
            node.is_entered = True
            node.attributes, node.items = attributes(node.thing), items_of(node.thing, MOST_ITEMS)
            if node.items is not None:
                node.length = container_of(type(node.thing)).__len__(node.thing)
                node.is_sampled = node.length > MOST_ITEMS
            if node.length > _SHORT:
                heapq.heappush(long, (node.length, next(turns), node))
            else:
                add_children(node)
        yield node


def is_rng(thing: Any) -> bool:
    """Returns whether it is a random number generator that has a state."""
    kind: type = type(thing)
    if issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    return issubclass(
        kind, (np.random.RandomState, np.random.Generator, np.random.BitGenerator)
    ) or ("torch" in sys.modules and issubclass(kind, sys.modules["torch"].Generator))


def rng_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return (
        generator.state if isinstance(generator, np.random.BitGenerator) else generator.get_state()
    )


def set_rng_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        generator.set_state(state)
