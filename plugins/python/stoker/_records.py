"""Models, hooks and trackers are given these records. Checkpoints store this module's name."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stoker import _abi
from stoker._host import encoded


class Pair(list[Any]):
    """A batch of pairs is a list, as DataLoader's is, whose two fields are also "x" and "y"."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__({"x": 0, "y": 1}[key] if isinstance(key, str) else key)


@dataclass(frozen=True, kw_only=True)
class Clock:
    """Step and epoch count from 1. In an evaluation they are those of the latest update, and in a
    constructor 0, after a restart too."""

    step: int
    epoch: int
    set: str | None  # This is "train", or the set that is being evaluated.
    # These are None where a stream decides them, and in a dataset's constructor.
    total_steps: int | None
    total_epochs: int | None
    steps_per_epoch: int | None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Clock):
    set: str
    metrics: dict[str, float]  # The keys are full names, such as "valid/loss".


def metrics_in(evaluation: _abi.Evaluation) -> dict[str, float]:
    listed = evaluation.metrics[: evaluation.metric_count]
    return {os.fsdecode(each[0].name): each[0].value for each in listed}


@dataclass(frozen=True, kw_only=True)
class Batch(Clock):
    """A batch holds this rank's rows, which may be none."""

    set: str
    indices: list[int]
    _copy: Callable[[], list[Any]] = field(repr=False)

    @cached_property
    def parts(self) -> list[Any]:
        """Returns the micro-batches in host memory. They are copied when they are first asked for,
        which must be during after_batch."""
        return self._copy()


@dataclass(frozen=True, kw_only=True)
class Event:
    """An event may come twice; `seq` and `name` identify it. What its kind doesn't use is empty."""

    seq: int
    time: float
    step: int
    name: str
    value: float
    is_repeat: bool
    text: str
    path: str
    width: int
    height: int
    settings: dict[str, Any]


class TrackedRun:
    """Only the tracker that was opened with this run may call its methods, during its own calls."""

    def __init__(self, raw: _abi.TrackedRun) -> None:
        self.id = os.fsdecode(raw.id)
        self.name = os.fsdecode(raw.name)
        self.group = os.fsdecode(raw.group)
        self.folder = os.fsdecode(raw.folder)
        self.host = os.fsdecode(raw.host)
        self.git_commit = os.fsdecode(raw.git_commit)
        self.started: float = raw.started
        self._raw: _abi.TrackedRun | None = raw

    def _ask(self, member: str, *texts: str) -> Any:
        if self._raw is None:
            raise RuntimeError("the tracker that was opened with this run has been replaced")
        return getattr(self._raw, member)(ctypes.addressof(self._raw), *map(encoded, texts))

    def recall(self, key: str) -> str:
        """Returns the text that was remembered, or ""."""
        return os.fsdecode(self._ask("recall", key))

    def remember(self, key: str, text: str) -> None:
        """Stores a note with the tracker's place, if the present call succeeds."""
        self._ask("remember", key, text)

    def show_url(self, url: str) -> None:
        self._ask("show_url", url)

    def request_stop(self, reason: str) -> None:
        """Makes a live run save and stop."""
        self._ask("request_stop", reason)
