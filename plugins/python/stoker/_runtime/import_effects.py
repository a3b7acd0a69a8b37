"""This notices when the top level of one of the user's own modules does more than define things.
Such a module must be imported in its turn, and not early by a spare."""

import os
import sys
from collections.abc import Callable
from typing import Any

from stoker._process import process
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
            if self.on_effect and (
                event in _EVENTS or (event == "open" and arguments[2] & _WRITING)
            ):
                self.note()

        sys.addaudithook(audit)

    def note(self) -> None:
        if self.on_effect and is_from_own_module():
            on_effect, self.on_effect = self.on_effect, None
            on_effect()
