"""Calls from Python to the host."""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any, Literal

from stoker import _abi
from stoker._errors import BadInput, HostError

role: str | None = None
# That of the plugin which the host has called last.
current: "Host | None" = None

_said = threading.local()
_sink = _abi.Error(set=lambda _, text, option: setattr(_said, "text", text))


def encoded(text: object) -> bytes:
    return str(text).replace("\0", "\\0").encode(errors="backslashreplace")


def call(function: Any, owner: ctypes.Structure, *arguments: Any) -> None:
    """Calls a member of `owner` that ends with a stoker_error."""
    if status := function(ctypes.addressof(owner), *arguments, ctypes.addressof(_sink)):
        raise HostError(status, os.fsdecode(_said.text))


def value_at(address: int) -> Any:
    value = _abi.Value.from_address(address)
    if value.type == _abi.TEXT:
        return os.fsdecode(value.text)
    if value.type == _abi.REAL:
        return value.real
    if value.type in (_abi.BOOLEAN, _abi.INTEGER):
        return bool(value.integer) if value.type == _abi.BOOLEAN else value.integer
    items = value.items[: value.item_count]
    if value.type == _abi.LIST:
        return [value_at(item) for item in items]
    return {os.fsdecode(_abi.Value.from_address(item).key): value_at(item) for item in items}


def length_of(run: _abi.Run | None) -> tuple[int | None, int | None, int | None]:
    def known(name: str) -> int | None:
        count: int = getattr(run, name, _abi.UNKNOWN_COUNT)
        return None if count == _abi.UNKNOWN_COUNT else count

    return known("total_steps"), known("total_epochs"), known("steps_per_epoch")


class Host:
    """What one instance is made from."""

    def __init__(self, address: int) -> None:
        context = _abi.Context.from_address(address)
        self.raw = _abi.Host.from_address(context.host)
        self.options: dict[str, Any] = value_at(context.options)
        self.run: Any = context.run[0] if context.run else None
        self.weights: int | None = context.weights  # a reader, while the instance is made
        self.trains: bool = context.task == _abi.TASK_TRAIN
        self.predicts: bool = context.task == _abi.TASK_PREDICT
        self.requested_form: Literal["rows", "dense", "packed"] = (
            "rows" if context.wants_samples else "packed" if context.may_pack else "dense"
        )
        training = _abi.Set.from_address(context.training) if context.training else _abi.Set()
        self.training_fields = [training.fields[at][0] for at in range(training.field_count)]
        self.rank: int = self.raw.rank
        self.ranks: int = self.raw.ranks
        self.seed: int = self.raw.seed
        self.table = os.fsdecode(self.raw.table)
        self.device: tuple[int, int] = self.raw.device.device_type, self.raw.device.device_id
        self.is_deterministic = bool(self.raw.deterministic)
        self.length = length_of(self.run)
        # Step, epoch and set; None while a stream is read.
        self.moment: tuple[int, int, bytes | None] | None = 0, 0, None
        self.registry: Any = None
        self.callbacks: dict[str, list[Callable[..., object]]] = {
            "on_signal": [],
            "on_stop_request": [],
            "on_shutdown": [],
        }
        self._pid: int | None = os.getpid()
        # Users' threads may outlive the instance, and with it the memory of `raw`.
        self._lock = threading.RLock()

    def enter(self, clock: _abi.Clock, set_name: bytes | None) -> None:
        self.moment = clock.step, clock.epoch, set_name

    def clock(self) -> dict[str, Any]:
        """The members of a Clock."""
        if self.moment is None:
            raise BadInput(
                "an iterable is read ahead and replayed, so it has no clock; give it a set_epoch"
            )
        step, epoch, name = self.moment
        length = zip(("total_steps", "total_epochs", "steps_per_epoch"), self.length, strict=True)
        return {"step": step, "epoch": epoch, "set": name and os.fsdecode(name), **dict(length)}

    def extension(self, name: bytes, table: Any) -> Any:
        address = self.raw.extension(ctypes.addressof(self.raw), name)
        return table.from_address(address) if address else None

    def tell(self, member: str, *arguments: Any, may_fail: bool = False) -> None:
        """Any thread. It does nothing in a forked child, or after `close`."""
        if self._pid != os.getpid():
            return
        with self._lock:
            if self._pid is None:
                return
            if may_fail:
                call(getattr(self.raw, member), self.raw, *arguments)
            else:
                getattr(self.raw, member)(ctypes.addressof(self.raw), *arguments)

    def prepared(self, table: str) -> bytes | None:
        """A forked child may ask too."""
        if self._pid is None:
            return None
        text: bytes | None = self.raw.prepared(ctypes.addressof(self.raw), encoded(table))
        return text

    def adopt_callbacks(self, owner: object) -> None:
        for name, callbacks in self.callbacks.items():
            if callable(method := getattr(owner, name, None)):
                callbacks.append(method)

    def close(self) -> None:
        with self._lock:
            self._pid = None
