"""Calls from the host to Python. No exception crosses back."""

import ctypes
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from stoker import _abi, _api, _distributed, _host
from stoker._errors import BadInput, describe, status_of
from stoker._host import Host, encoded


class Instance:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._lent = b""

    def lend(self, out: Any, text: object) -> None:
        """Hands text back, which stays valid until the next is."""
        self._lent = encoded(text)
        out[0] = self._lent

    def close(self) -> None:
        self.host.close()


_instances: dict[int, Instance] = {}
_handles = itertools.count(1)
_pid = os.getpid()


def _report(thrown: BaseException, error: int) -> int:
    if os.getpid() != _pid and isinstance(thrown, SystemExit):
        # A forked child must not unwind into the host.
        os._exit(thrown.code if isinstance(thrown.code, int) else int(thrown.code is not None))
    thrown = _distributed.blamed(thrown)
    option = encoded(thrown.option) if isinstance(thrown, BadInput) and thrown.option else None
    _abi.Error.from_address(error).set(error, encoded(describe(thrown)), option)
    return status_of(thrown)


def guarded(function: Callable[..., object]) -> Callable[..., int]:
    """For a C function that ends with a stoker_error."""

    def answer(*arguments: Any) -> int:
        try:
            function(*arguments[:-1])
        except BaseException as thrown:
            return _report(thrown, arguments[-1])
        return _abi.OK

    return answer


def method(function: Callable[..., object]) -> Callable[..., int]:
    """Likewise, for one that begins with an instance."""

    def answer(handle: int, *arguments: Any) -> int:
        try:
            instance = _instances[handle]
            _host.current = instance.host
            function(instance, *arguments[:-1])
        except BaseException as thrown:
            return _report(thrown, arguments[-1])
        return _abi.OK

    return answer


def _enter(context: int) -> Host:
    from stoker._registry import Registry

    _host.current = Host(context)
    _host.current.registry = Registry()
    _distributed.introduce(_host.current)
    return _host.current


def check(function: Callable[..., object], passed: int = 0) -> Callable[..., int]:
    """Likewise, for one that begins with a context. So many other arguments are `passed`."""

    def checking(context: int, *rest: Any) -> None:
        host = _enter(context)
        try:
            function(host, *rest[:passed])
        finally:
            host.close()

    return guarded(checking)


def warn_of_strays(kind: object, known: Sequence[str]) -> None:
    """A misspelt method would otherwise never be called, in silence."""
    known = [*known, "on_signal", "on_stop_request", "on_shutdown"]
    for name in dir(kind):
        if name.startswith(("on_", "after_", "before_")) and name not in known:
            _api.warn(f"{name} is never called; these are: {', '.join(known)}")


def _call_back(name: str) -> Callable[..., int]:
    def call_all(handle: int, *arguments: int) -> None:
        host = _instances[handle].host
        callbacks = host.callbacks[name]
        for callback in callbacks[:: -1 if name == "on_shutdown" else 1]:
            try:
                callback(*arguments)
            except BaseException as thrown:
                host.tell("log", _abi.WARNING, encoded(f"{name} failed: {describe(thrown)}"))

    return guarded(call_all)


_lifecycle = _abi.Lifecycle(
    on_signal=_call_back("on_signal"),
    on_stop_request=_call_back("on_stop_request"),
    shutdown=_call_back("on_shutdown"),
)


def instance_of(handle: int) -> Any:
    return _instances[handle]


def plugin(
    make: Callable[[Host], Instance], api: Any, extensions: dict[bytes, Any] | None = None
) -> Any:
    # Not at the top, where a missing NumPy could not be reported yet.
    from stoker._preparing import name_lock, prepare

    preparer = _abi.Preparer(lock_name=check(name_lock, 1), prepare=check(prepare, 1))

    def create(context: int, out: Any) -> None:
        host = _enter(context)
        try:
            instance = make(host)
        except BaseException:
            host.close()
            raise
        out[0] = handle = next(_handles)
        _instances[handle] = instance

    def extension(name: bytes) -> int | None:
        table = {b"stoker.preparer/1": preparer, **(extensions or {})}.get(name)
        return None if table is None else ctypes.addressof(table)

    made = _abi.Plugin(
        create=guarded(create),
        destroy=lambda handle: _instances.pop(handle).close(),
        api=ctypes.addressof(api),
        extension=extension,
        lifecycle=ctypes.pointer(_lifecycle),
    )
    made.kept_alive = api
    return made
