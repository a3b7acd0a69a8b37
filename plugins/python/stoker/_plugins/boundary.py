"""These wrappers let the host call Python, and keep any exception from crossing back."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any

from stoker import _abi
from stoker._errors import BadInput, describe, status_of
from stoker._host import CALLBACKS, Host, encoded
from stoker._process import process
from stoker._runtime.distributed import Distributed


class Instance:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._returned = b""

    def return_text(self, out: Any, text: object) -> None:
        """The text stays valid until the next text is returned."""
        self._returned = encoded(text)
        out[0] = self._returned

    def close(self) -> None:
        self.host.close()


def _report(thrown: BaseException, error: int) -> int:
    if os.getpid() != process.pid and isinstance(thrown, SystemExit):
        # A forked child must not unwind into the host.
        os._exit(thrown.code if isinstance(thrown.code, int) else int(thrown.code is not None))
    thrown = process.singleton(Distributed).diagnosed(thrown)
    option = encoded(thrown.option) if isinstance(thrown, BadInput) and thrown.option else None
    _abi.Error.from_address(error).set(error, encoded(describe(thrown)), option)
    return status_of(thrown)


def guarded(function: Callable[..., object]) -> Callable[..., int]:
    """Wraps a function for a C signature that ends with a stoker_error."""

    def answer(*arguments: Any) -> int:
        try:
            function(*arguments[:-1])
        except BaseException as thrown:
            return _report(thrown, arguments[-1])
        return _abi.OK

    return answer


def method(function: Callable[..., object]) -> Callable[..., int]:
    """Wraps a method for a C signature that begins with an instance and ends with an error."""

    def answer(handle: int, *arguments: Any) -> int:
        try:
            instance = process.instances[handle]
            process.host = instance.host
            function(instance, *arguments[:-1])
        except BaseException as thrown:
            return _report(thrown, arguments[-1])
        return _abi.OK

    return answer


def _enter(context: int) -> Host:
    from stoker._state.registry import Registry

    process.host = host = Host(context)
    host.registry = Registry()
    process.singleton(Distributed).set_up(host)
    return host


def methods(kind: type, *names: str) -> dict[str, Any]:
    return {name: method(getattr(kind, name)) for name in names}


def check(function: Callable[..., object], passed: int = 0) -> Callable[..., int]:
    """Wraps a function that takes a Host, and the first `passed` arguments after the context."""

    def checking(context: int, *rest: Any) -> None:
        host = _enter(context)
        try:
            function(host, *rest[:passed])
        finally:
            host.close()

    return guarded(checking)


def warn_of_unknown_callbacks(kind: object, known: Sequence[str]) -> None:
    """A misspelt method would otherwise never be called, in silence."""
    known = [*known, *CALLBACKS]
    for name in dir(kind):
        if name.startswith(("on_", "after_", "before_")) and name not in known:
            process.warn(f"{name} is never called; these are: {', '.join(known)}")


def _call_back(name: str) -> Callable[..., int]:
    def call_all(handle: int, *arguments: int) -> None:
        host = process.instances[handle].host
        callbacks = host.callbacks[name]
        for callback in callbacks[:: -1 if name == "on_shutdown" else 1]:
            try:
                callback(*arguments)
            except BaseException as thrown:
                host.tell("log", _abi.WARNING, encoded(f"{name} failed: {describe(thrown)}"))

    return guarded(call_all)


def plugin(
    make: Callable[[Host], Instance], api: Any, extensions: dict[bytes, Any] | None = None
) -> Any:
    # At the top of the file, a missing NumPy could not be reported yet.
    from stoker._plugins.preparing import Preparer

    shared = process.singleton(Preparer)
    preparer = _abi.Preparer(lock_name=check(shared.name_lock, 1), prepare=check(shared.prepare, 1))
    lifecycle = _abi.Lifecycle(
        on_signal=_call_back("on_signal"),
        on_stop_request=_call_back("on_stop_request"),
        shutdown=_call_back("on_shutdown"),
    )

    def create(context: int, out: Any) -> None:
        host = _enter(context)
        try:
            instance = make(host)
        except BaseException:
            host.close()
            raise
        out[0] = handle = id(instance)
        process.instances[handle] = instance

    def extension(name: bytes) -> int | None:
        table = {b"stoker.preparer/1": preparer, **(extensions or {})}.get(name)
        return None if table is None else ctypes.addressof(table)

    made = _abi.Plugin(
        create=guarded(create),
        destroy=lambda handle: process.instances.pop(handle).close(),
        api=ctypes.addressof(api),
        extension=extension,
        lifecycle=ctypes.pointer(lifecycle),
    )
    made.kept_alive = api
    return made
