"""This notices when the top level of one of the user's own modules does more than define things.
Such a module must be imported in its turn, and not early by a spare."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker._process import process
from stoker._runtime.import_hooks import after_import
from stoker._user_code.installed import InstalledFolders

_WRITING = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset(
    [
        "os.mkdir",
        "os.remove",
        "os.rename",
        "os.rmdir",
        "os.link",
        "os.symlink",
        "os.truncate",
        "os.chdir",
        "os.fork",
        "os.system",
        "os.posix_spawn",
        "subprocess.Popen",
        "socket.connect",
        "socket.bind",
        "sqlite3.connect",
    ]
)


def _may_make(path: Any, _mode: Any, flags: int) -> bool:
    return bool(flags & _WRITING) or not (isinstance(path, int) or os.access(path, os.F_OK))


def is_from_own_module() -> bool:
    """Returns whether the innermost import that is under way is of one of the user's modules."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        # The import system writes .pyc files.
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return False
        frame = frame.f_back
    return bool(frame and process.singleton(InstalledFolders).is_users(frame.f_code.co_filename))


class Effects:
    """`on_effect` is called before a write, a connection or a new process, until it is None."""

    def __init__(self, on_effect: Callable[[], None]) -> None:
        self.on_effect: Callable[[], None] | None = on_effect

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if self.on_effect and (event in _EVENTS or (event == "open" and _may_make(*arguments))):
                self.note()

        sys.addaudithook(audit)
        # Native code writes unseen, as a rule after the module has found that a file is missing.
        for owner, names in ((os.path, "exists isfile isdir"), (Path, "exists is_file is_dir")):
            for name in names.split():
                setattr(owner, name, self._noting_absence(getattr(owner, name)))
        after_import("torch", self._watch_torch_save)

    def _noting_absence(self, plain: Callable[..., bool]) -> Callable[..., bool]:
        @functools.wraps(plain)
        def look(*args: Any, **kwargs: Any) -> bool:
            if not (is_there := plain(*args, **kwargs)):
                self.note()
            return is_there

        return look

    def _watch_torch_save(self) -> None:
        torch: Any = sys.modules["torch"]
        plain = torch.save

        @functools.wraps(plain)
        def save(*args: Any, **kwargs: Any) -> None:
            self.note()
            plain(*args, **kwargs)

        torch.save = save

    def note(self) -> None:
        if self.on_effect and is_from_own_module():
            on_effect, self.on_effect = self.on_effect, None
            on_effect()
