"""This counts a script's steps and batches, and tells its DataLoaders' workers from its ranks."""

import functools
import inspect
from collections.abc import Callable
from threading import get_ident
from time import perf_counter
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from stoker import _abi, _torch_private
from stoker._process import process
from stoker._runtime.import_log import Recorder
from stoker._script.connection import Connection


class StepCounter:
    """Counts the updates of one optimizer, so that a GAN's two don't count twice. Another takes
    over once it has made two updates in a row."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._leader = self._challenger = 0
        self._first_time = 0.0
        self._rate: float | None = None
        self._rate_step = 0

    def after_update(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if torch.compiler.is_compiling():
            return
        self._count(optimizer)
        if (session := self._connection.session) is not None:
            session.after_update(optimizer)

    def follow_next_optimizer(self) -> None:
        self._leader = 0

    def _count(self, optimizer: torch.optim.Optimizer) -> None:
        status = self._connection.status
        status.progress += 1
        if not self._leader:
            self._begin(optimizer)
        elif id(optimizer) in (self._leader, self._challenger):
            steps = 1 if id(optimizer) == self._leader else 2
            self._leader, self._challenger = id(optimizer), 0
            status.step += steps
            status.timed_steps += steps
            status.timed_seconds = perf_counter() - self._first_time
        else:
            self._challenger = id(optimizer)
            return
        if status.rank == 0:
            self._log_rate(optimizer.param_groups[0].get("lr"), status.step)

    def _begin(self, optimizer: torch.optim.Optimizer) -> None:
        """Most optimizers count their steps, so a script that has resumed continues its count."""
        self._connection.become_rank()
        process.singleton(Recorder).note_update()
        status = self._connection.status
        self._leader, self._first_time, status.data_seconds = id(optimizer), perf_counter(), 0
        status.timed_steps = 0
        if (session := self._connection.session) is not None and not session.registered.is_empty:
            status.step += 1
            return
        state = next(iter(optimizer.state.values()), None)
        count = state.get("step") if isinstance(state, dict) else None
        is_count = isinstance(count, int) or (
            isinstance(count, torch.Tensor) and count.numel() == 1
        )
        status.step = int(count) if is_count and count else status.step + 1
        if is_count and status.step > 1 and status.rank == 0:
            self._connection.send("resumed", status.step - 1)

    def _log_rate(self, rate: Any, step: int) -> None:
        """A rate that stays the same is logged only now and then, and before it changes."""
        # Reading a rate from a GPU would wait for the whole step.
        if not isinstance(rate, (int, float)) and not getattr(rate, "is_cpu", False):
            return
        if (rate := float(rate)) == self._rate and step % 100:
            return
        if self._rate not in (None, rate) and step - self._rate_step > 1:
            self._connection.deferred.append(("train/lr", self._rate or 0.0, step - 1))
        self._connection.deferred.append(("train/lr", rate, step))
        self._rate, self._rate_step = rate, step


def while_doing(connection: Connection, activity: int, plain: Callable[..., Any]) -> Any:
    """Shows the activity while the main thread is in the function, and times its batches."""

    @functools.wraps(plain)
    def shown(*args: Any, **kwargs: Any) -> Any:
        status = connection.status
        before = status.activity
        if status.role == _abi.SCRIPT_LOADER:
            return plain(*args, **kwargs)
        if not status.role:
            connection.become_rank()
        if get_ident() != connection.main_thread:
            status.progress += 1
            return plain(*args, **kwargs)
        status.activity, start = activity, perf_counter()
        try:
            return plain(*args, **kwargs)
        finally:
            status.activity = before
            if before == _abi.SCRIPT_RUNNING:
                status.progress += 1
                status.data_seconds += perf_counter() - start

    return shown


def _while_fetching(connection: Connection, plain: Callable[..., Any]) -> Any:
    @functools.wraps(plain)
    def shown(*args: Any) -> Any:
        status = connection.status
        # A dataset may iterate a DataLoader of its own.
        if status.activity != _abi.SCRIPT_IDLE:
            return plain(*args)
        status.activity = _abi.SCRIPT_READING
        try:
            return plain(*args)
        finally:
            status.activity = _abi.SCRIPT_IDLE
            status.progress += 1

    return shown


def _as_worker(connection: Connection, plain: Callable[..., Any]) -> Any:
    """The worker is known as one from its start, since worker_init_fn may hang too."""
    signature = inspect.signature(plain)

    @functools.wraps(plain)
    def shown(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)
        status, initialize = connection.status, given.arguments["init_fn"]
        status.role, status.worker = _abi.SCRIPT_LOADER, given.arguments["worker_id"]

        def initialize_and_rest(worker: int) -> None:
            if initialize is not None:
                initialize(worker)
            status.activity = _abi.SCRIPT_IDLE

        given.arguments["init_fn"] = initialize_and_rest
        return plain(*given.args, **given.kwargs)

    return shown


def install(connection: Connection) -> None:
    connection.steps = StepCounter(connection)
    register_optimizer_step_post_hook(connection.steps.after_update)
    _torch_private.wrap_data_loading(
        iterate=functools.partial(while_doing, connection, _abi.SCRIPT_READING),
        wait=functools.partial(while_doing, connection, _abi.SCRIPT_WAITING_FOR_DATA),
        work=functools.partial(_as_worker, connection),
        fetch=functools.partial(_while_fetching, connection),
    )
