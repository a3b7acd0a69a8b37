"""This converts objects that have been made during a run into values that `encoding` can store, and
back. An object is rebuilt from its class's name and its attributes, so that no constructor and no
pickle runs.

A plain value or a tuple stands for itself, and a list is a reference: `["at", path]` to an object
that the constructor makes, `["new", number]` to an entry of the table, and `["name", target]` to a
class or a function."""

import array
import collections
import contextlib
import copyreg
import enum
import importlib
import inspect
import random
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from stoker import _arrays
from stoker._state import encoding, graph, numeric
from stoker._state.numeric import UnstorableError
from stoker._user_code import importing

_JSON = frozenset({type(None), bool, int, float, str, bytes})
_BASES = {
    *(object, dict, list, set, frozenset, types.SimpleNamespace, types.CellType),
    *(collections.deque, collections.defaultdict, collections.OrderedDict),
}
_IMMUTABLE = (tuple, frozenset)
# Only classes written in C have Py_TPFLAGS_DISALLOW_INSTANTIATION or Py_TPFLAGS_IMMUTABLETYPE.
_NATIVE_FLAGS = 1 << 7 | 1 << 8
_LOCKS = {type(threading.Lock()): "threading:Lock", type(threading.RLock()): "threading:RLock"}
# A checkpoint names Stoker's own classes and functions too, as in a copy of the user's module.
_MOVED_MODULES = {
    "stoker._loans": "stoker._batches.views",
    "stoker._model.batchnorm": "stoker._model.parallel.batchnorm",
    "stoker._model.lent": "stoker._model.lightning.trainer",
    "stoker._model.terms": "stoker._model.loss.terms",
}
# Loading calls only these functions, all of which just make a value.
_MAKERS = {
    *(f"builtins:{name}" for name in ("complex", "range", "slice", "bytearray")),
    *(f"builtins:{name}" for name in ("iter", "zip", "enumerate", "reversed", "object")),
    *(f"itertools:{name}" for name in ("count", "cycle", "repeat", "chain", "islice")),
    *(f"datetime:{name}" for name in ("date", "time", "datetime", "timedelta", "timezone")),
    *("decimal:Decimal", "fractions:Fraction", "array:array", "functools:partial", "re:_compile"),
    *("pathlib:PosixPath", "pathlib:PurePosixPath", "logging:getLogger", "types:MethodType"),
    *("pathlib._local:PosixPath", "numpy:dtype", "torch:Size", "torch:device", "weakref:ref"),
    *_LOCKS.values(),
}


def _find_by_name(target: str) -> Any:
    module, _, name = target.rpartition(":")
    return importing.find(f"{_MOVED_MODULES.get(module, module)}:{name}")


def _native_base(kind: type) -> type:
    """Returns the class, written in C, that lays out the memory of its instances."""
    for base in kind.__mro__:
        if base.__flags__ & _NATIVE_FLAGS or inspect.isbuiltin(vars(base).get("__new__")):
            return base
    return object


def _target_of(thing: Any) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    with contextlib.suppress(AttributeError):
        if target := importing.target_of(thing):
            return target
        # PyTorch's operators have a qualified name under which they can't be found.
        module, name = thing.__module__, thing.__name__
        if getattr(sys.modules.get(module), name, None) is thing:
            return f"{module}:{name}"
    raise UnstorableError


def _inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from _inner_code(each)


def _inner_functions(outer: str, name: str) -> tuple[Any, list[types.CodeType]]:
    """Returns a function, and the functions of that name that it defines."""
    found = _find_by_name(outer)
    function = inspect.unwrap(getattr(found, "fget", found))
    return function, [each for each in _inner_code(function.__code__) if each.co_name == name]


def set_attribute(thing: Any, name: str, value: Any) -> None:
    """Bypasses `__setattr__`, which may refuse the value or put it elsewhere."""
    if isinstance(thing, type):
        type.__setattr__(thing, name, value)
    elif slot := graph.slots_of(type(thing)).get(name):
        slot.__set__(thing, value)
    else:
        graph.dict_of(thing)[name] = value


def delete_attribute(thing: Any, name: str) -> None:
    with contextlib.suppress(AttributeError, KeyError, ValueError):
        if isinstance(thing, type):
            type.__delattr__(thing, name)
        elif slot := graph.slots_of(type(thing)).get(name):
            slot.__delete__(thing)
        else:
            del graph.dict_of(thing)[name]


def set_items(thing: Any, items: Any) -> None:
    base = graph.container_of(type(thing))
    base.clear(thing)
    if issubclass(base, dict):
        for key, item in items.items():
            base.__setitem__(thing, key, item)
    else:
        (base.update if base is set else base.extend)(thing, items)


class Encoder:
    def __init__(
        self,
        known: Mapping[int, graph.Node],
        storages: Mapping[int, graph.Node],
        weights: Container[int],
    ) -> None:
        """`known` has the objects that the constructor makes, by id, and `storages` has its tensors
        by their memory. The numbers of `weights` are saved elsewhere."""
        self._known, self._storages, self._weights = known, storages, weights
        self._numbers: dict[int, int] = {}
        self._things: list[Any] = []
        self._table: list[dict[str, Any]] = []

    def whole(self, value: Any) -> Any:
        """Encodes the value with all that it refers to, or else raises and keeps nothing of it."""
        before = len(self._things)
        try:
            tree = self._reference(value)
            while len(self._table) < len(self._things):
                self._table.append(self._entry(self._things[len(self._table)]))
                encoding.note_progress(len(self._table))
        except Exception as error:
            for each in self._things[before:]:
                del self._numbers[id(each)]
            del self._things[before:], self._table[before:]
            raise UnstorableError from error
        return tree

    def key(self, key: Any) -> Any:
        """Takes an encoded key. A key such as `id(parameter)` differs after a restart."""
        if type(key) is int and key in self._known:
            return ["id", self._known[key].path]
        return key

    def table(self) -> list[dict[str, Any]]:
        """Tensors that share their memory will do so again."""
        sharing = collections.defaultdict(list)
        for thing, entry in zip(self._things, self._table, strict=True):
            if entry.get("is_pending"):
                sharing[numeric.storage_of(thing)].append((thing, entry))
        for count, (storage, group) in enumerate(sharing.items()):
            encoding.note_progress(count)
            base = self._base_of([thing for thing, _ in group], storage) if storage else None
            for thing, entry in group:
                del entry["is_pending"]
                if base:
                    entry.update(base=base, offset=thing.storage_offset(), strides=thing.stride())
                else:
                    entry |= numeric.describe_tensor(thing)
        return self._table

    def _base_of(self, tensors: list[Any], storage: int) -> Any:
        """A few small slices of a large tensor are stored without the rest of that tensor."""
        if storage in self._storages:
            return ["at", self._storages[storage].path]
        widest = max(tensors, key=lambda each: each.untyped_storage().size())
        used = sum(each.nbytes for each in tensors)
        if len(tensors) == 1 or widest.untyped_storage().size() > 2 * used:
            return None
        numbers = numeric.bytes_of_storage(widest)
        self._table.append({"kind": "storage", "bytes": numbers, "cuda": widest.is_cuda})
        return ["new", len(self._table) - 1]

    def _all(self, values: Any) -> list[Any]:
        is_plain = _JSON.issuperset(map(type, values))
        return list(values if is_plain else map(self._reference, values))

    def _reference(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON or (issubclass(kind, np.generic) and encoding.is_storable(value.dtype)):
            return value
        if id(value) in self._known:
            return ["at", self._known[id(value)].path]
        if kind is tuple:
            return tuple(self._all(value))
        if issubclass(kind, (type, types.ModuleType, np.ufunc)):
            return ["name", _target_of(value)]
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._things)
            self._things.append(value)
        return ["new", self._numbers[id(value)]]

    def _entry(self, thing: Any) -> dict[str, Any]:
        kind: type = type(thing)
        if issubclass(kind, enum.Enum):
            enum_class, value = self._reference(kind), self._reference(thing.value)
            return {"kind": "enum", "class": enum_class, "of": value}
        if _arrays.is_tensor(thing):
            return self._tensor(thing)
        if kind is np.ndarray and thing.dtype == object:
            return {"kind": "objects", "shape": thing.shape, "of": self._all(list(thing.flat))}
        if kind is np.ndarray or issubclass(kind, np.generic):
            if thing.dtype.hasobject:
                raise UnstorableError
            array = numeric.describe_array(np.asarray(thing))
            return {"kind": "array" if kind is np.ndarray else "scalar", **array}
        if graph.is_rng(thing):
            device = getattr(thing, "device", None)
            return {
                "kind": "generator",
                "class": "torch:Generator" if device else _target_of(kind),
                "cuda": bool(device and device.type == "cuda"),
                "state": graph.rng_state(thing),
            }
        if inspect.isroutine(thing) and kind is not types.MethodType:
            with contextlib.suppress(UnstorableError):
                return {"kind": "name", "target": _target_of(thing)}
            return self._closure(thing)
        if kind.__module__ == "torch" and kind.__name__ in ("dtype", "memory_format", "layout"):
            return {"kind": "name", "target": str(thing).replace(".", ":")}
        base = _native_base(kind)
        is_tuple = issubclass(kind, tuple) and kind.__name__ != "Size"
        is_data = base in _BASES or is_tuple
        is_ours = kind.__module__.startswith("stoker.")
        if is_data and kind is not object and (is_ours or not graph.is_opaque(thing)):
            return self._instance(thing, base)
        return self._made(thing)

    def _tensor(self, tensor: Any) -> dict[str, Any]:
        described = numeric.describe_tensor(tensor, with_numbers=False)
        is_pending = id(tensor) not in self._weights and "sparse" not in described
        entry = {"kind": "tensor", "class": self._reference(type(tensor)), **described}
        return entry | {"is_pending": True} if is_pending else entry

    def _instance(self, thing: Any, base: type) -> dict[str, Any]:
        entry: dict[str, Any] = {"kind": "instance"}
        if base is not types.CellType:
            entry["class"] = self._reference(type(thing))
        if attributes := graph.attributes_of(thing):
            entry["attributes"] = {name: self._reference(each) for name, each in attributes.items()}
        items = graph.items_of(thing)
        if isinstance(items, dict):
            entry["keys"] = list(map(self.key, self._all(items)))
            entry["items"] = self._all(items.values())
            entry["is_own_dict"] = graph.dict_of(thing) is thing
        elif items is not None:
            entry["items"] = self._all(items)
        if isinstance(thing, collections.defaultdict):
            entry["factory"] = self._reference(thing.default_factory)
        if isinstance(thing, collections.deque):
            entry["maxlen"] = thing.maxlen
        return entry

    def _closure(self, function: Any) -> dict[str, Any]:
        code = function.__code__
        # A decorator changes the function's names, but not its code's, which Python 3.10 lacks.
        qualified = getattr(code, "co_qualname", function.__qualname__)
        outer = f"{function.__globals__['__name__']}:{qualified.partition('.<locals>')[0]}"
        place = [each is code for each in _inner_functions(outer, code.co_name)[1]].index(True)
        members = (function.__defaults__, function.__closure__, function.__kwdefaults__)
        return {
            "kind": "closure",
            "place": (outer, code.co_name, place),
            "names": (function.__name__, function.__qualname__),
            "of": self._reference(members),
            "attributes": {name: self._reference(each) for name, each in vars(function).items()},
        }

    def _made(self, thing: Any) -> dict[str, Any]:
        kind: Any = type(thing)
        arguments: Any
        state = None
        if kind in _LOCKS:
            maker, arguments = _LOCKS[kind], ()
        elif kind is types.MethodType:
            maker, arguments = "types:MethodType", (thing.__func__, thing.__self__)
        elif kind is weakref.ref and thing() is not None:
            maker, arguments = "weakref:ref", (thing(),)
        elif kind is array.array:
            maker, arguments = "array:array", (thing.typecode, thing.tobytes())
        elif kind is object:
            maker, arguments = "builtins:object", ()
        else:
            # Python 3.12 warns that itertools will stop describing its iterators.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                reduce: Any = copyreg.dispatch_table.get(kind, kind.__reduce__)
                function, arguments, state = (*reduce(thing), None)[:3]
            maker = _target_of(function)
        if maker not in _MAKERS:
            raise UnstorableError
        return {"kind": "made", "maker": maker, "of": self._reference((arguments, state))}


class Decoder:
    def __init__(self, table: list[dict[str, Any]], find: Callable[[Any], Any]) -> None:
        """`find` gives the object at a path."""
        self._table, self._find = table, find
        self._built: dict[int, Any] = {}
        self._unfilled: list[tuple[Any, dict[str, Any]]] = []
        self._states: list[tuple[Any, Any]] = []

    def whole(self, tree: Any) -> Any:
        """Builds the value with all that it refers to, or else raises and keeps nothing of it."""
        built, states = len(self._built), len(self._states)
        self._unfilled = []
        try:
            value = self._value(tree)
            containers = []
            # The list grows during this loop. Items come last, since a key's hash may need its
            # attributes.
            for thing, entry in self._unfilled:
                for name, each in entry.get("attributes", {}).items():
                    set_attribute(thing, name, self._value(each))
                if "factory" in entry:
                    thing.default_factory = self._value(entry["factory"])
                if "items" in entry and not isinstance(thing, _IMMUTABLE):
                    containers.append(
                        (thing, self._all(entry.get("keys", [])), self._all(entry["items"]))
                    )
            for thing, keys, items in containers:
                set_items(
                    thing, dict(zip(keys, items, strict=True)) if isinstance(thing, dict) else items
                )
        except Exception:
            self._built = dict(list(self._built.items())[:built])
            del self._states[states:]
            raise
        return value

    def finish(self) -> None:
        """An iterator can take its position only once the list that it reads has been filled."""
        for thing, state in self._states:
            thing.__setstate__(state)

    def _all(self, trees: Any) -> list[Any]:
        return list(trees if _JSON.issuperset(map(type, trees)) else map(self._value, trees))

    def _value(self, tree: Any) -> Any:
        if type(tree) is tuple:
            return tuple(self._all(tree))
        if type(tree) is not list:
            return tree
        kind, place = tree
        if kind == "name":
            return _find_by_name(place) if ":" in place else importlib.import_module(place)
        if kind in ("at", "id"):
            return self._find(place) if kind == "at" else id(self._find(place))
        if place not in self._built:
            entry = self._table[place]
            encoding.note_progress(place)
            self._built[place] = getattr(self, f"_build_{entry['kind']}")(entry)
        return self._built[place]

    def _build_name(self, entry: dict[str, Any]) -> Any:
        return _find_by_name(entry["target"])

    def _build_enum(self, entry: dict[str, Any]) -> Any:
        return enum.EnumMeta.__call__(self._value(entry["class"]), self._value(entry["of"]))

    def _build_array(self, entry: dict[str, Any]) -> Any:
        return numeric.build_array(entry)

    def _build_scalar(self, entry: dict[str, Any]) -> Any:
        return numeric.build_array(entry)[()]

    def _build_objects(self, entry: dict[str, Any]) -> Any:
        return np.fromiter(self._all(entry["of"]), object).reshape(entry["shape"])

    def _build_storage(self, entry: dict[str, Any]) -> Any:
        import torch

        return numeric.on_its_device(torch.from_numpy(entry["bytes"]).clone(), entry)

    def _build_tensor(self, entry: dict[str, Any]) -> Any:
        import torch

        if "base" in entry:
            base = self._value(entry["base"])
            tensor = torch.empty(0, dtype=getattr(torch, entry["dtype"]), device=base.device)
            tensor.set_(base.untyped_storage(), entry["offset"], entry["shape"], entry["strides"])
        else:
            tensor = numeric.build_tensor(entry)
        kind = self._value(entry["class"])
        if kind is not torch.Tensor:
            tensor = tensor.as_subclass(kind)
        return numeric.with_gradient(tensor, entry)

    def _build_generator(self, entry: dict[str, Any]) -> Any:
        kind, state = importing.find(entry["class"]), entry["state"]
        if issubclass(kind, random.Random):
            generator = random.Random.__new__(kind)
        elif issubclass(kind, (np.random.Generator, np.random.RandomState)):
            generator = kind(vars(np.random)[state["bit_generator"]](0))
        elif issubclass(kind, np.random.BitGenerator):
            generator = kind(0)
        else:
            generator = sys.modules["torch"].Generator("cuda" if entry["cuda"] else "cpu")
        graph.set_rng_state(generator, state)
        return generator

    def _build_instance(self, entry: dict[str, Any]) -> Any:
        kind = self._value(entry["class"]) if "class" in entry else types.CellType
        base: Any = _native_base(kind)
        thing = base.__new__(
            kind, *([self._all(entry["items"])] if issubclass(kind, _IMMUTABLE) else [])
        )
        if "maxlen" in entry:
            collections.deque.__init__(thing, (), entry["maxlen"])
        if entry.get("is_own_dict"):
            object.__setattr__(thing, "__dict__", thing)
        self._unfilled.append((thing, entry))
        return thing

    def _build_closure(self, entry: dict[str, Any]) -> Any:
        outer, name, place = entry["place"]
        parent, codes = _inner_functions(outer, name)
        defaults, cells, keywords = self._value(entry["of"])
        function = types.FunctionType(codes[place], parent.__globals__, name, defaults, cells)
        function.__kwdefaults__ = keywords
        function.__name__, function.__qualname__ = entry["names"]
        self._unfilled.append((function, entry))
        return function

    def _build_made(self, entry: dict[str, Any]) -> Any:
        if entry["maker"] not in _MAKERS:
            raise UnstorableError
        arguments, state = self._value(entry["of"])
        thing = importing.find(entry["maker"])(*arguments)
        if state is not None:
            self._states.append((thing, state))
        return thing
