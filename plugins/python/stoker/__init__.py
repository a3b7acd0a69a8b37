"""Python code uses these functions to talk to the run that it is part of.

Outside a run, nothing is logged, no hook is called, and the rank is 0 of 1."""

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

if TYPE_CHECKING:
    from stoker._data_loader import DataLoader as DataLoader


def __getattr__(name: str) -> Any:
    if name != "DataLoader":
        raise AttributeError(f"module 'stoker' has no attribute '{name}'")
    from stoker._data_loader import DataLoader

    return DataLoader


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
