"""This acts when a module has been imported, so that a process only pays for what it uses."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stoker._process import process


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Collecting garbage again and again would take a third of PyTorch's import."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Watcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[], None]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (finder.find_spec(name, path, target) for finder in later)
        spec = next(filter(None, found), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            with without_collections():
                execute(module)
            for action in self.waiting.pop(module.__name__, []):
                action()

        loader.exec_module = execute_and_act
        return spec


def after_import(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
        return
    watcher = process.singleton(_Watcher)
    watcher.waiting.setdefault(name, []).append(action)
    if watcher not in sys.meta_path:
        sys.meta_path.insert(0, watcher)
