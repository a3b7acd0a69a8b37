"""This finds the program `stoker` that was installed with this package."""

import functools
import importlib.metadata
import os
import sys
from pathlib import Path


@functools.cache
def program() -> Path:
    # Every install has a copy of the package in lib/stoker/python, and pip adds one of its own.
    package = Path(__file__).parent
    if package.parent.parts[-3:] == ("lib", "stoker", "python"):
        return package.parents[3] / "bin/stoker"
    files = importlib.metadata.files("stoker") or []
    return next(Path(each.locate()).resolve() for each in files if each.match("bin/stoker"))


def environment() -> dict[str, str]:
    """Makes this Python the run's default. A notebook's kernel may not have activated it."""
    path, own = os.get_exec_path(), os.path.dirname(sys.executable)
    path = path if own in path else [own, *path]
    return {**os.environ, "PATH": os.pathsep.join(path), "STOKER_PYTHON": sys.executable}
