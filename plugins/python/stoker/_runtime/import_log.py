"""A run's processes list the libraries that they import, so that their spares can do the same.

The list lies in the supervisor's memory. Each line is a JSON list that begins with a kind of
process, such as "rank-0", and goes on in one of these ways:

    "import", MODULE, CHANGED_VARIABLES, SYS_PATH    "stop", MODULE    "loaders", COUNT
"""

import contextlib
import json
import os
import sys
import warnings
from typing import Any

from stoker._process import process
from stoker._user_code.installed import InstalledFolders

VARIABLE = "STOKER_IMPORTS"
# After a "stop" with this in place of a module, spares leave the user's own modules alone.
OWN_MODULES = "<own>"


class ImportLog:
    def __init__(self) -> None:
        self._path, _, self.kind = os.environ.pop(VARIABLE, "").partition(" ")

    def variable_for(self, child: str) -> str:
        return self.kind and f"{self._path} {self.kind}'s {child}"

    def add(self, *entry: object) -> None:
        """The file is opened anew each time, since a script may close all descriptors."""
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(json.dumps([self.kind, *entry], default=str).encode() + b"\n")

    def entries(self, action: str, kind: str | None = None) -> list[list[Any]]:
        with open(self._path, "rb") as file:
            lines = [json.loads(line) for line in file if line.endswith(b"\n")]
        return [line[2:] for line in lines if line[:2] == [kind or self.kind, action]]


def is_library(module: object) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and not process.singleton(InstalledFolders).is_users(file)


def _has_usual_dtype() -> bool:
    """A library may make tensors while it is imported."""
    torch = sys.modules.get("torch")
    # A checkout of PyTorch counts as the user's code, so this is also called during its import.
    if torch is None or getattr(torch.__spec__, "_initializing", False):
        return True
    return bool(torch.get_default_dtype() == torch.float32)


def _raising_filters() -> list[object]:
    """A library's own filters override those that were added before its import."""
    return [each for each in warnings.filters if each[0] == "error"]


class Recorder:
    """This finder finds nothing. It lists each library that no other library's import asks for."""

    def __init__(self) -> None:
        self._log = process.singleton(ImportLog)
        self._pid, self._variables = os.getpid(), dict(os.environ)
        self._asked: tuple[str, dict[str, str], list[str]] | None = None
        self._outermost: Any = None
        self._filters = _raising_filters()
        if self._log.kind:
            sys.meta_path.insert(0, self)

    def _is_inside_library(self) -> bool:
        return bool(getattr(self._outermost, "_initializing", False))

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        # Code may only ask whether a module exists. That shows by the time of the next call.
        asked, self._asked = self._asked, None
        if asked and is_library(module := sys.modules.get(asked[0])):
            self._outermost = getattr(module, "__spec__", None)
            now, before = asked[1], self._variables
            changed = {key: now.get(key) for key in now | before if now.get(key) != before.get(key)}
            self._log.add("import", asked[0], changed, asked[2])
        if self._is_inside_library() or os.getpid() != self._pid:
            return
        if _has_usual_dtype() and _raising_filters() == self._filters:
            self._asked = name, dict(os.environ), list(sys.path)

    def note_update(self) -> None:
        """An installed package may train while it is being imported, which no spare must do."""
        if self._is_inside_library():
            self._log.add("stop", self._outermost.name)
            self._outermost = None
