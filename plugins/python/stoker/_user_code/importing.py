"""This imports the class or function that a target names."""

import functools
import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from stoker._errors import BadInput, suggestion
from stoker._process import process
from stoker._user_code import kept_code


class ImportPaths:
    """Another process needs these in order to find the same modules."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self.renamed_files: dict[str, str] = {}


def add_folder(folder: str) -> None:
    if folder not in (folders := process.singleton(ImportPaths).folders):
        folders.append(folder)
        if folder not in sys.path:
            sys.path.insert(1, folder)
        importlib.invalidate_caches()


def _finds(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path.resolve())


def _import_renamed(path: Path) -> ModuleType:
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        process.singleton(ImportPaths).renamed_files[name] = str(path)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _import_file(path: Path, option: str | None) -> ModuleType:
    """Imports it under the name that its neighbours use, unless another module has that name."""
    if not kept_code.exists(str(path)):
        raise BadInput(f"there is no file {path}; a target's path starts at its config", option)
    names = [] if path.stem == "__init__" else [path.stem]
    top = path.parent
    while kept_code.exists(str(top / "__init__.py")) and top.name.isidentifier():
        names.insert(0, top.name)
        top = top.parent
    add_folder(str(top))
    name = ".".join(names)
    if "." not in path.stem and _finds(name, path):
        return importlib.import_module(name)
    add_folder(str(path.parent))
    return _import_renamed(path)


def find(target: str, option: str | None = None) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        module, dot, last = target.rpartition(".")
        example = f"{target}:Name" if last == "py" or not dot else f"{module}:{last}"
        raise BadInput(f'"{target}" must be a file or module and a name, as "{example}"', option)
    is_file = place.endswith(".py")
    found: Any = _import_file(Path(place), option) if is_file else importlib.import_module(place)
    for part in name.split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            advice = suggestion(part, dir(found)) or "name something that it defines"
            raise BadInput(f"{place} has no '{name}'; {advice}", option) from None
    return found


def target_of(kind: type) -> str | None:
    """Returns None if the class can't be found by its name."""
    module: Any = sys.modules.get(kind.__module__)
    found = functools.reduce(
        lambda at, name: getattr(at, name, None), kind.__qualname__.split("."), module
    )
    place = process.singleton(ImportPaths).renamed_files.get(kind.__module__, kind.__module__)
    return f"{place}:{kind.__qualname__}" if found is kind else None
