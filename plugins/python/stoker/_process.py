"""The package's only global object holds all state of which a process has exactly one."""

import ctypes
import os
import sys
import threading
from typing import Any, TypeVar

from stoker import _abi
from stoker._errors import HostError
from stoker._host import Host, encoded

_Part = TypeVar("_Part")


class Process:
    """Public functions and calls from C get no context as an argument, so they find it here."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.role: str | None = None
        # This belongs to the plugin instance that the host has called last.
        self.host: Host | None = None
        # In a script, this takes the host's place for logging.
        self.script: Any = None
        # The keys are the handles that the host knows the plugin instances by.
        self.instances: dict[int, Any] = {}
        # The model sets these. Hooks, the module's methods and copies of its layers read them.
        self.gpu: Any = None
        self.module: Any = None
        self.module_attributes: Any = None
        self.trainer: Any = None
        self.is_in_placeholder = self.step_has_placeholders = False
        # While a batch is unpickled, its arrays come from this.
        self.batch_source: Any = None
        self._singletons: dict[type, Any] = {}
        self._seen: set[object] = set()
        self._failure = failure = threading.local()
        self._error = _abi.Error(set=lambda _, text, option: setattr(failure, "text", text))

    def singleton(self, kind: type[_Part]) -> _Part:
        """Returns the process's instance of a class, which is made on first use. That way a part
        that patches the interpreter or needs NumPy is loaded only where it is used."""
        if kind not in self._singletons:
            self._singletons[kind] = kind()
        part: _Part = self._singletons[kind]
        return part

    def is_first_time(self, event: object) -> bool:
        is_first = event not in self._seen
        self._seen.add(event)
        return is_first

    @property
    def rank(self) -> int:
        return int(getattr(self.host or self.script, "rank", 0))

    @property
    def ranks(self) -> int:
        return int(getattr(self.host or self.script, "ranks", 1))

    def call(self, function: Any, owner: ctypes.Structure, *arguments: Any) -> None:
        """Calls a member of `owner` whose last argument is a stoker_error."""
        if status := function(ctypes.addressof(owner), *arguments, ctypes.addressof(self._error)):
            raise HostError(status, os.fsdecode(self._failure.text))

    def tell(self, member: str, *arguments: Any) -> None:
        """Calls a member of stoker_host, and does nothing outside a run."""
        if receiver := self.host or self.script:
            receiver.tell(member, *arguments)

    def tell_or_raise(self, member: str, *arguments: Any) -> None:
        error = ctypes.addressof(self._error)
        if self.script:
            self.script.tell(member, *arguments)
        elif self.host and (status := self.host.tell(member, *arguments, error)):
            raise HostError(status, os.fsdecode(self._failure.text))

    def info(self, text: object) -> None:
        self.tell("log", _abi.INFO, encoded(text))

    def warn(self, text: object) -> None:
        self.tell("log", _abi.WARNING, encoded(text))

    def warn_once_on_rank_0(self, text: str) -> None:
        if self.is_first_time(text) and self.rank == 0:
            self.warn(text)

    def log(self, name: str, value: Any) -> None:
        if receiver := self.host or self.script:
            number = float(value.item() if hasattr(value, "item") else value)
            receiver.tell("log_scalar", encoded(name), number)

    def progress(self) -> None:
        self.tell("progress")

    def pass_over_breakpoints(self) -> None:
        def warn_once(*_: Any, **__: Any) -> None:
            caller = sys._getframe(1)
            self.warn(
                f"breakpoint() at {caller.f_code.co_filename}:{caller.f_lineno} is ignored; "
                "add --debug to stop there, in rank 0"
            )
            sys.breakpointhook = lambda *_, **__: None

        if "PYTHONBREAKPOINT" not in os.environ:
            sys.breakpointhook = warn_once


process = Process()
