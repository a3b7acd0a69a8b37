"""Python code uses these functions to talk to the run that it is part of. Outside a run, nothing
is logged, no hook is called, and the rank is 0 of 1. `launch` and `Run` start and read runs."""

import importlib
from typing import TYPE_CHECKING, Any

from stoker._api import (
    clock,
    device,
    epochs,
    finish_early,
    info,
    log,
    log_file,
    log_image,
    log_text,
    model,
    on_shutdown,
    on_signal,
    on_stop_request,
    prepared,
    progress,
    rank,
    ranks,
    register_state,
    role,
    warn,
)
from stoker._errors import BadInput, Refused, Retry
from stoker._records import Batch, Clock, Evaluation, Event, Pair, TrackedRun

__version__ = "2.0.0"

if TYPE_CHECKING:
    from stoker._data_loader import DataLoader as DataLoader
    from stoker._runs import Run as Run
    from stoker._runs import RunFailed as RunFailed
    from stoker._runs import Status as Status
    from stoker._runs import launch as launch
else:
    # Every process of a run imports this package, and few need these.
    _LAZY = {"DataLoader": "_data_loader"}
    _LAZY |= dict.fromkeys(("Run", "RunFailed", "Status", "launch"), "_runs")

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'stoker' has no attribute '{name}'")
        return getattr(importlib.import_module(f"stoker.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        # Whatever inspects the listed names would import PyTorch for DataLoader.
        return [*globals(), *_LAZY.keys() - {"DataLoader"}]


__all__ = [
    "BadInput",
    "Batch",
    "Clock",
    "Evaluation",
    "Event",
    "Pair",
    "Refused",
    "Retry",
    "TrackedRun",
    "clock",
    "device",
    "epochs",
    "finish_early",
    "info",
    "log",
    "log_file",
    "log_image",
    "log_text",
    "model",
    "on_shutdown",
    "on_signal",
    "on_stop_request",
    "prepared",
    "progress",
    "rank",
    "ranks",
    "register_state",
    "role",
    "warn",
]
