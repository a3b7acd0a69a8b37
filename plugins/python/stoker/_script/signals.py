"""Python keeps one handler for each signal, so a library can displace the script's own.

Until the supervisor stops the script, the latest handler runs, as it always does. On that stop, the
script's handler runs at once, and those of libraries wait for its exit."""

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from stoker._process import process
from stoker._script.connection import Connection
from stoker._user_code.installed import InstalledFolders

STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_plumbing(frame: FrameType) -> bool:
    return _package_of(frame) in sys.stdlib_module_names or _package_of(frame) == "stoker"


def _identity_of(frame: FrameType) -> tuple[int, int]:
    """The frame itself would keep its variables alive."""
    return id(frame), id(frame.f_code)


class _Action:
    """Other owners get this in place of the handler, so that chaining can't run it twice."""

    def __init__(self, connection: Connection, handler: Any, caller: FrameType) -> None:
        self._connection = connection
        self.handler = handler
        self.has_run = False
        self.pid = os.getpid()
        callers = [each for each in _outwards(caller) if not _is_plumbing(each)] or [caller]
        self.package = _package_of(callers[0])
        files = [callers[0].f_code, getattr(handler, "__code__", callers[0].f_code)]
        is_users = process.singleton(InstalledFolders).is_users
        self.is_own = self.package == "__main__" or any(
            is_users(each.co_filename) for each in files
        )
        self.owner = "" if self.is_own else self.package
        calls = [each for each in callers if _package_of(each) == self.package]
        self._outermost_call = _identity_of(calls[-1])

    @property
    def is_handler(self) -> bool:
        return callable(self.handler) and self.handler is not signal.default_int_handler

    def is_scripts(self, frame: FrameType | None) -> bool:
        """A library that runs the loop, as Lightning's `fit` does, saves for the script."""
        return self.is_own or self._outermost_call in map(_identity_of, _outwards(frame))

    def __call__(self, number: int, frame: FrameType | None) -> Any:
        if self.has_run:
            return None
        self.has_run = self._connection.status.stop_signal == number
        return self.handler(number, frame)


class Signals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._install, self._look_up = signal.signal, signal.getsignal
        # The latest action comes last.
        self._actions: dict[int, list[_Action]] = {number: [] for number in STOP_SIGNALS}
        self._is_exiting = False
        module: Any = signal
        module.signal = functools.wraps(self._install)(
            lambda signalnum, handler: self._set(signalnum, handler)
        )
        module.getsignal = functools.wraps(self._look_up)(lambda signalnum: self._get(signalnum))

    def _get(self, number: int) -> Any:
        if not self._actions.get(number):
            return self._look_up(number)
        latest = self._actions[number][-1]
        asker = _Action(self._connection, None, sys._getframe(2))
        return latest if latest.is_handler and latest.owner != asker.owner else latest.handler

    def _set(self, number: int, handler: Any) -> Any:
        if number not in self._actions or not (
            callable(handler) or handler in tuple(signal.Handlers)
        ):
            return self._install(number, handler)
        new = _Action(self._connection, handler, sys._getframe(2))
        latest = self._actions[number][-1] if self._actions[number] else None
        actions = [
            each
            for each in self._actions[number]
            if each.owner != new.owner and each is not handler
        ]
        actions.append(handler if isinstance(handler, _Action) else new)
        is_library_ignoring = handler == signal.SIG_IGN and not new.is_own
        needs_dispatch = is_library_ignoring or any(each.is_handler for each in actions)
        before = self._install(number, self._dispatch if needs_dispatch else handler)
        self._actions[number] = actions
        self.show_own_handlers()
        if (
            actions[-1] is new
            and new.package != "__main__"
            and (new.is_handler or is_library_ignoring)
        ):
            kind = "ignores" if is_library_ignoring else "handles"
            if new.package not in sys.stdlib_module_names:
                self._connection.send("notice", kind, int(number), new.package)
        if latest is None:
            return before
        return latest if latest.is_handler and latest.owner != new.owner else latest.handler

    def show_own_handlers(self) -> None:
        installers = {
            number: each.pid
            for number, actions in self._actions.items()
            for each in actions
            if each.is_own and each.is_handler
        }
        status = self._connection.status
        status.own_handlers = sum(1 << number for number in installers)
        saver = installers.get(signal.SIGTERM) or next(iter(installers.values()), os.getpid())
        status.inherits_handlers = saver != os.getpid()

    def _dispatch(self, number: int, frame: FrameType | None) -> None:
        actions = self._actions[number][::-1]
        if self._connection.status.stop_signal != number:
            self._act(actions[0].handler, number, frame)
            return
        scripts = [each for each in actions if each.is_scripts(frame)]
        saving = [each for each in scripts if each.is_handler]
        handlers = saving or [each for each in actions if each.is_handler]
        for each in handlers:
            each(number, frame)
        if not handlers:
            usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
            self._act(scripts[0].handler if scripts else usual, number, frame)
        elif not saving and actions[0].handler == signal.SIG_DFL:
            self._act(signal.SIG_DFL, number, frame)

    def _act(self, handler: Any, number: int, frame: FrameType | None) -> None:
        if callable(handler):
            handler(number, frame)
        elif handler == signal.SIG_DFL and not self._is_exiting:
            self._install(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def run_deferred_handlers(self) -> None:
        """Many handlers end by raising an exception, but the script has ended already."""
        self._is_exiting = True
        number = self._connection.status.stop_signal
        actions = self._actions.get(number, [])[::-1]
        if any(each.has_run for each in actions):
            for each in actions:
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    if each.is_handler:
                        each(number, None)
