"""A Host gives one plugin instance its options, its clock and the host's functions."""

import contextlib
import ctypes
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, Literal

from stoker import _abi
from stoker._errors import BadInput

# Each callback is listed with the arguments that it gets.
CALLBACKS = {"on_signal": ("signum",), "on_stop_request": ("signum",), "on_shutdown": ()}


def encoded(text: object) -> bytes:
    return str(text).replace("\0", "\\0").encode(errors="backslashreplace")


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
    def __init__(self, address: int) -> None:
        context = _abi.Context.from_address(address)
        self.raw = _abi.Host.from_address(context.host)
        self.options: dict[str, Any] = value_at(context.options)
        self.run: Any = context.run[0] if context.run else None
        # This reader is valid only while the instance is made.
        self.weights: int | None = context.weights
        self.trains: bool = context.task == _abi.TASK_TRAIN
        self.predicts: bool = context.task == _abi.TASK_PREDICT
        self.exports: bool = context.task == _abi.TASK_EXPORT
        self.will_load = bool(context.will_load)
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
        # This holds the step, the epoch and the set. It is None while a stream is read.
        self.position: tuple[int, int, bytes | None] | None = 0, 0, None
        self.registry: Any = None
        self.callbacks: dict[str, list[Callable[..., object]]] = {name: [] for name in CALLBACKS}
        self._pid: int | None = os.getpid()
        # Users' threads may outlive the instance, and with it the memory of `raw`.
        self._lock = threading.RLock()

    def enter(self, clock: _abi.Clock, set_name: bytes | None) -> None:
        self.position = clock.step, clock.epoch, set_name

    def clock(self) -> dict[str, Any]:
        """Returns the members of a Clock."""
        if self.position is None:
            raise BadInput(
                "an iterable is read ahead and replayed, so it has no clock; give it a set_epoch"
            )
        step, epoch, name = self.position
        length = zip(("total_steps", "total_epochs", "steps_per_epoch"), self.length, strict=True)
        return {"step": step, "epoch": epoch, "set": name and os.fsdecode(name), **dict(length)}

    def extension(self, name: bytes, table: Any) -> Any:
        address = self.raw.extension(ctypes.addressof(self.raw), name)
        return table.from_address(address) if address else None

    def tell(self, member: str, *arguments: Any) -> Any:
        """Any thread may call this. It does nothing in a forked child, or after `close`."""
        if self._pid != os.getpid():
            return None
        with self._lock:
            return self._pid and getattr(self.raw, member)(ctypes.addressof(self.raw), *arguments)

    def prepared(self, table: str) -> bytes | None:
        """A forked child may ask too."""
        if self._pid is None:
            return None
        text: bytes | None = self.raw.prepared(ctypes.addressof(self.raw), encoded(table))
        return text

    def add_callback(self, name: str, callback: Callable[..., object]) -> None:
        """A wrong signature would otherwise show only at the run's end, when it is too late."""
        try:
            # Some functions that are written in C have no signature.
            with contextlib.suppress(ValueError):
                inspect.signature(callback, follow_wrapped=False).bind(*CALLBACKS[name])
        except TypeError as error:
            call = f"{name}({', '.join(CALLBACKS[name])})"
            raise BadInput(f"Stoker calls {call}; change its parameters to fit ({error})") from None
        self.callbacks[name].append(callback)

    def add_callbacks(self, owner: object) -> None:
        for name in CALLBACKS:
            if callable(method := getattr(owner, name, None)):
                self.add_callback(name, method)

    def close(self) -> None:
        with self._lock:
            self._pid = None
