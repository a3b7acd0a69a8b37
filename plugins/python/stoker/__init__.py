"""Python code uses these functions to talk to the run that it is part of.

Outside a run, nothing is logged, no hook is called, and the rank is 0 of 1."""

from stoker._api import (
    clock,
    device,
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
