"""A forked worker inherits all that the script has set, while a spawned one imports its modules
anew. This carries over what a dataset is likely to depend on."""

import argparse
import contextlib
import functools
import inspect
import operator
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

from stoker import _torch_private
from stoker._process import process
from stoker._runtime.import_hooks import after_import
from stoker._script.loading.memory import Sharing
from stoker._script.loading.pickling import Pickled, Pickler
from stoker._state import graph

_Path = tuple[str, ...]
_DEEPEST = 4
_LIBRARY_VARIABLES = {"PIL.Image": "MAX_IMAGE_PIXELS", "PIL.ImageFile": "LOAD_TRUNCATED_IMAGES"}


def _is_definition(name: str, value: Any) -> bool:
    is_code = inspect.isroutine(value) or isinstance(value, (type, property))
    is_patch = is_code and getattr(value, "__module__", None) == "__main__"
    is_as_named = is_code and getattr(value, "__name__", name) == name and not is_patch
    return name.startswith("__") or inspect.ismodule(value) or is_as_named


def _members_of(owner: Any) -> Any:
    return owner if isinstance(owner, dict) else vars(owner)


def _is_record(value: Any) -> bool:
    kinds = dict, argparse.Namespace, types.SimpleNamespace
    is_own = hasattr(value, "__dict__") and not graph.is_foreign(type(value).__module__)
    return isinstance(value, kinds) or is_own


def _variables_of(module: str) -> Iterator[tuple[_Path, Any]]:
    """Yields the module's variables and those of its classes."""
    for name, value in list(graph.dict_of(sys.modules.get(module)).items()):
        if not _is_definition(name, value):
            yield (name,), value
        elif isinstance(value, type) and value.__module__ == module:
            for key, each in vars(value).items():
                if not _is_definition(key, each):
                    yield (name, key), each


class Settings:
    def __init__(self, sharing: Sharing) -> None:
        connection = process.script
        self._place = os.getcwd(), list(sys.path), list(sys.argv), dict(os.environ)
        self._rank, self._ranks = connection.rank, connection.ranks if connection.group else 0
        self._dtype = torch.get_default_dtype()
        self._variables: dict[str, dict[_Path, Pickled]] = {}
        # PyTorch that was built from source doesn't lie among the installed packages.
        left_out = ("__main__", "__mp_main__", "torch")
        own = [
            each
            for each in graph.users_modules()
            if each.partition(".")[0] not in left_out
            and "__file__" in graph.dict_of(sys.modules[each])
        ]
        found = [(module, *each) for module in own for each in _variables_of(module)]
        for module, name in _LIBRARY_VARIABLES.items():
            if hasattr(sys.modules.get(module), name):
                found.append((module, (name,), getattr(sys.modules[module], name)))
        pickles: dict[int, Pickled] = {}
        for module, path, value in found:
            try:
                pickles[id(value)] = pickles.get(id(value)) or Pickler(sharing).pickled(value)
                self._variables.setdefault(module, {})[path] = pickles[id(value)]
            except Exception:
                # A loader makes locks and files for itself, and needs only what lies beside them.
                members = _members_of(value) if _is_record(value) and len(path) < _DEEPEST else {}
                found += [
                    (module, (*path, key), members[key]) for key in members if type(key) is str
                ]

    def apply(self) -> None:
        """A loader calls this before it imports the dataset's modules."""
        folder, sys.path[:], sys.argv[:], environment = self._place
        os.chdir(folder)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        torch.set_default_dtype(self._dtype)
        process.script.status.rank = self._rank
        # A stream asks the process group which share is its own.
        if self._ranks and not dist.is_initialized():
            store = _torch_private.fake_store()
            dist.init_process_group("fake", store=store, rank=self._rank, world_size=self._ranks)
        elif not self._ranks and dist.is_initialized():
            dist.destroy_process_group()

    def set_variables(self, buffers: list[memoryview]) -> None:
        """A loader calls this afterwards. A variable that is already equal keeps its identity."""
        loaded: dict[Pickled, Any] = {}

        def set_in(module: str) -> None:
            for (*owners, name), pickled in self._variables.get(module, {}).items():
                with contextlib.suppress(Exception):
                    owner = sys.modules[module]
                    for step in owners:
                        owner = _members_of(owner)[step]
                    if not _is_equal(_members_of(owner), name, pickled):
                        if pickled not in loaded:
                            loaded[pickled] = pickled.load(buffers)
                        assign: Any = operator.setitem if isinstance(owner, dict) else setattr
                        assign(owner, name, loaded[pickled])

        latest = process.singleton(_LatestSetter)
        latest.set_in = set_in
        for module in self._variables:
            if module in sys.modules or process.is_first_time((Settings, module)):
                after_import(module, functools.partial(latest, module))


class _LatestSetter:
    """A dataset may import a module only in some later pass."""

    set_in: Callable[[str], None]

    def __call__(self, module: str) -> None:
        self.set_in(module)


def _is_equal(variables: Any, name: str, pickled: Pickled) -> bool:
    if name not in variables or pickled.places:
        return False
    return Pickler(None).pickled(variables[name]).data == pickled.data
